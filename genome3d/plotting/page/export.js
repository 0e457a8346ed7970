// The view as a PNG file, and as the command that draws it.
"use strict";

const PRINT_DPI = 600;
// The CSS pixels per inch of a printed figure, at which the fonts have 7 and 7.6 points.
const PRINT_PIXELS_PER_INCH = 123;

function formatFigureCommand(stage, chromosomeCount) {
  const quoteArgument = (argument) =>
    /^[\w.,:/=+-]+$/.test(argument) ? argument : `'${argument.replaceAll("'", "'\\''")}'`;
  const names = stage.mergesHomologs ? baseNames : data.chromosomes;
  const color = stage.scale?.name ?? "chromosome";
  const commandLine = [...data.command, ...stage.model.options, "--color", color];
  if (stage.codes.size < chromosomeCount) {
    commandLine.push(...[...stage.codes].flatMap((code) => ["--chrom", names[code]]));
  }
  for (const { name, bead } of stage.getLabeledBeads()) {
    commandLine.push("--mark", `${name}=${names[data.chrom[bead]]}:${data.start[bead]}`);
  }
  return [...commandLine, `--camera=${stage.serializeCamera()}`, "-o", "figure.pdf"]
    .map(quoteArgument)
    .join(" ");
}

// Download the screen, or with `millimeters` > 0, a figure of that width.
function downloadPng(stage, millimeters) {
  const canvas = createElement("canvas");
  const width = (millimeters / 25.4) * PRINT_PIXELS_PER_INCH;
  if (width) stage.paintFigure(canvas, width, PRINT_DPI / PRINT_PIXELS_PER_INCH);
  else stage.paintScreen(canvas);
  stage.draw(); // This restores the viewport, and frees the large buffers.
  canvas.toBlob((png) => {
    const href = URL.createObjectURL(width ? setPngResolution(png, PRINT_DPI) : png);
    createElement("a", { href, download: `${document.title.replace(/\.\w+$/, "")}.png` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });
}

// Insert a pHYs chunk after the PNG header, so that the image has a physical size in print.
function setPngResolution(png, dotsPerInch) {
  const chunk = new Uint8Array(21);
  const fields = new DataView(chunk.buffer);
  chunk.set([0, 0, 0, 9, ...new TextEncoder().encode("pHYs")]);
  for (const offset of [8, 12]) fields.setUint32(offset, Math.round(dotsPerInch / 0.0254));
  chunk[16] = 1;
  let crc = -1;
  for (const byte of chunk.subarray(4, 17)) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  }
  fields.setInt32(17, ~crc);
  return new Blob([png.slice(0, 33), chunk, png.slice(33)], { type: "image/png" });
}
