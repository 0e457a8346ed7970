// The page's data: beads, their loci and their homologs.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const formatInteger = (number) => number.toLocaleString("en-US");
const formatRounded = (number) => number.toLocaleString("en-US", { maximumSignificantDigits: 3 });
const dot = (a, b) => a.reduce((sum, component, k) => sum + component * b[k], 0);

function decodeFloats(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let k = 0; k < text.length; k++) bytes[k] = text.charCodeAt(k);
  return new Float32Array(bytes.buffer);
}

// Beads are in genomic order, and each homolog is a chromosome of its own. The beads that a model
// lacks have NaN coordinates.
const allBeads = [...data.chrom.keys()];
for (const model of data.models) model.coords = decodeFloats(model.coords);

// The beads of each bin. Only a nucleus has several, one for each homolog.
const beadsByBin = new Map(data.bin.map((bin) => [bin, []]));
data.bin.forEach((bin, bead) => beadsByBin.get(bin).push(bead));
const getCopies = (bead) => beadsByBin.get(data.bin[bead]);

// The name of each chromosome without its homolog.
const baseNames = [];
for (const [name, codes] of data.homologGroups) for (const code of codes) baseNames[code] = name;

function formatLocus(bead, omitsHomolog = false) {
  const name = (omitsHomolog ? baseNames : data.chromosomes)[data.chrom[bead]];
  return data.hasPositions
    ? `${name}:${formatInteger(data.start[bead])}-${formatInteger(data.end[bead])}`
    : `${name}, bin ${formatInteger(data.end[bead])}`;
}
