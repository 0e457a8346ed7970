// Legends and labels, in CSS pixels. Names are rendered only as canvas text.
"use strict";

const FONT = "13px Helvetica, Arial, sans-serif";
const CAPTION_FONT = "12px Helvetica, Arial, sans-serif";
const LINE_HEIGHT = 19;
const SWATCH_WIDTH = 14;
const DOT_RADIUS = 4.5;

function drawText(context, text, x, y, align = "left", font = FONT) {
  Object.assign(context, { font, textAlign: align, textBaseline: "middle", lineJoin: "round" });
  Object.assign(context, { fillStyle: "#111", strokeStyle: "#fff", lineWidth: 3.5 });
  context.strokeText(text, x, y);
  context.fillText(text, x, y);
}

// A swatch has one stripe for each of `colors`.
function drawSwatch(context, colors, name, x, y) {
  colors.forEach((color, k) => {
    const left = (SWATCH_WIDTH * k) / colors.length;
    context.fillStyle = color;
    context.fillRect(x + left, y - 6, SWATCH_WIDTH - left, 12);
  });
  drawText(context, name, x + SWATCH_WIDTH + 4, y);
}

// A legend is an object with `height` and `draw(top)`.
function makeChromosomeLegend(context, entries, width) {
  context.font = FONT;
  const columnWidth =
    SWATCH_WIDTH + 14 + Math.max(0, ...entries.map(({ name }) => context.measureText(name).width));
  const rows = Math.ceil(entries.length / Math.max(Math.floor((width - 12) / columnWidth), 1));
  const columns = Math.ceil(entries.length / rows),
    left = (width - columns * columnWidth + 12) / 2;
  const draw = (top) =>
    entries.forEach(({ colors, name }, k) => {
      drawSwatch(
        context,
        colors,
        name,
        left + (k % columns) * columnWidth,
        top + LINE_HEIGHT * (0.7 + Math.floor(k / columns)),
      );
    });
  return { height: LINE_HEIGHT * (rows + 0.6), draw };
}

function makeScaleLegend(context, scale, missingColor, width) {
  const swatchWidth = missingColor ? 100 : 0;
  const length = Math.min(260, width - swatchWidth - 80);
  const left = (width - swatchWidth - length) / 2,
    right = left + length;
  function draw(top) {
    const y = top + 1.6 * LINE_HEIGHT,
      gradient = context.createLinearGradient(left, 0, right, 0);
    scale.colors.forEach((color, k) => gradient.addColorStop(k / (scale.colors.length - 1), color));
    const [below, above] = scale.clipped.map((clips) => 9 * clips);
    const outline = [
      [left - below, 0],
      [left, -6],
      [right, -6],
      [right + above, 0],
      [right, 6],
      [left, 6],
    ];
    context.fillStyle = gradient;
    context.beginPath();
    for (const [x, offsetY] of outline) context.lineTo(x, y + offsetY);
    context.fill();
    drawText(context, scale.label, (left + right) / 2, y - LINE_HEIGHT, "center");
    for (const [value, text] of scale.ticks) {
      const x = left + (length * (value - scale.low)) / (scale.high - scale.low);
      context.fillRect(x - 0.5, y + 6, 1, 4);
      drawText(context, text, x, y + LINE_HEIGHT, "center");
    }
    if (missingColor) drawSwatch(context, [missingColor], "no value", right + 30, y);
  }
  return { height: 3.4 * LINE_HEIGHT, draw };
}

function drawScaleBar(context, pixelsPerUnit, units, width, bottom) {
  const maxLength = width / 6 / pixelsPerUnit;
  const magnitude = 10 ** Math.floor(Math.log10(maxLength));
  const length = [5, 2, 1].find((digit) => digit * magnitude <= maxLength) * magnitude;
  const isMicrometers = units === "nm" && length >= 1000;
  const number = +(isMicrometers ? length / 1000 : length).toPrecision(1);
  drawText(context, `${number} ${isMicrometers ? "µm" : units}`, 8, bottom - 20);
  context.fillRect(8, bottom - 10, length * pixelsPerUnit, 3);
}

function drawLine(context, [x, y], [endX, endY], isDashed = false) {
  context.setLineDash(isDashed ? [5, 4] : []);
  context.beginPath();
  context.moveTo(x, y);
  context.lineTo(endX, endY);
  for (const [strokeStyle, lineWidth] of [
    ["#fff", 4],
    ["#111", 1.5],
  ]) {
    Object.assign(context, { strokeStyle, lineWidth }).stroke();
  }
  context.setLineDash([]);
}

// A box is left, top, right and bottom.
const boxesOverlap = (a, b) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];

// Return the box nearest a dot that lies in the viewport and overlaps none of `occupied`. If there
// is none, return the first candidate.
function findLabelBox([x, y], textWidth, [width, height], occupied) {
  const HALF_HEIGHT = 8;
  const DIRECTION_COUNT = 12;
  let firstBox;
  for (let distance = 14; distance < Math.max(width, height); distance += 12) {
    for (let k = 0; k < DIRECTION_COUNT; k++) {
      const angle = (2 * Math.PI * (k - 1)) / DIRECTION_COUNT;
      const anchorX = x + distance * Math.cos(angle);
      const anchorY = y + distance * Math.sin(angle);
      const left = anchorX < x ? anchorX - textWidth : anchorX;
      const box = [left, anchorY - HALF_HEIGHT, left + textWidth, anchorY + HALF_HEIGHT];
      const isInside = box[0] >= 0 && box[1] >= 0 && box[2] <= width && box[3] <= height;
      if (isInside && !occupied.some((other) => boxesOverlap(box, other))) return box;
      firstBox ??= box;
    }
  }
  return firstBox;
}

// Draw a dot and a label for each mark, over the tubes. Return the marks with their label boxes.
function drawMarks(context, marks, size) {
  const PADDING = 3;
  const clearance = DOT_RADIUS + 2;
  const font = (context.font = `bold ${FONT}`);
  const occupied = marks.map(({ position: [x, y] }) => [
    x - clearance,
    y - clearance,
    x + clearance,
    y + clearance,
  ]);
  const labels = marks.map((mark) => {
    const textWidth = context.measureText(mark.name).width + 2 * PADDING;
    const box = findLabelBox(mark.position, textWidth, size, occupied);
    occupied.push(box);
    return { ...mark, box };
  });
  for (const { position, box } of labels) {
    drawLine(context, position, [box[0] < position[0] ? box[2] : box[0], (box[1] + box[3]) / 2]);
  }
  for (const { position, name, box } of labels) {
    context.beginPath();
    context.arc(...position, DOT_RADIUS, 0, 2 * Math.PI);
    Object.assign(context, { fillStyle: "#111", strokeStyle: "#fff", lineWidth: 3.5 }).stroke();
    context.fill();
    context.beginPath();
    context.roundRect(box[0], box[1], box[2] - box[0], box[3] - box[1], PADDING);
    Object.assign(context, { fillStyle: "#fffe" }).fill();
    drawText(context, name, box[0] + PADDING, (box[1] + box[3]) / 2 + 0.5, "left", font);
  }
  return labels;
}
