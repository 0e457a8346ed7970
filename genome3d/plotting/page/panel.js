// The panel with the pinned loci, their distance and their neighbors.
"use strict";

const NEIGHBOR_COUNT = 8;
const SKIPPED_NEIGHBOR_COUNT = 10;

const getElement = (id) => document.getElementById(id);
// Names are inserted into the DOM only as text nodes.
function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const formatLength = (...lengths) => `${lengths.map(formatRounded).join(" to ")} ${source.units}`;

function describeBead(bead, omitsHomolog) {
  const tracks = data.scales.slice(1).map((s) => `${s.name}: ${s.values[bead] ?? "no value"}`);
  return [formatLocus(bead, omitsHomolog), ...tracks].join("\n");
}

// A pin is a locus with `name`, its `beads`, and `namesHomolog` if it is bound to one homolog.
const formatPin = ({ name, beads }) =>
  [...new Set([name, formatLocus(beads[0], beads.length > 1)])].join("\n");

const formatChromosomePair = (pair) =>
  pair.map((bead) => data.chromosomes[data.chrom[bead]]).join(" to ");

const pairPins = ([first, second]) =>
  second ? pairBeads(first.beads, second.beads, first.namesHomolog || second.namesHomolog) : [];

// The lines for one row of `genome3d measure --distance`.
function describeDistance(a, b) {
  const message = describeUndefinedDistance(a, b);
  if (message) return [message];
  const distance = computeRmsDistance(a, b);
  if (isNaN(distance)) return ["A locus was excluded from the fit, or from a conformation."];
  const quantiles = computeQuantiles(a, b);
  const isPooled = !joinsHomologs(a, b) && getCopies(a).length * getCopies(b).length > 1;
  const basis = isPooled ? `${source.basis} and the homologs` : source.basis;
  const lines = [
    createElement("b", {}, formatLength(distance)),
    quantiles || isPooled ? `Root mean square over ${basis}` : "Distance in this one structure",
  ];
  if (quantiles) {
    const [low, median, high] = quantiles;
    lines.push(`Median ${formatRounded(median)}; 90% of the values: ${formatLength(low, high)}`);
  }
  const interval = confidence && computeConfidenceInterval(a, b);
  if (interval?.every(Number.isFinite)) {
    lines.push(`Interval: ${formatLength(...interval)} (${confidence.description})`);
  }
  return lines;
}

// The lines on the length of the drawn lines.
function describeDrawnDistances(model, pairs) {
  const definedPairs = pairs.filter((pair) => !describeUndefinedDistance(...pair));
  if (!definedPairs.length || data.models.length === 1) return [];
  if (model.isEmbedding) return ["The dashed line in the consensus embedding is not to scale."];
  const lines = definedPairs.map((pair) => {
    const length = formatLength(Math.sqrt(computeSquaredDistance(model.coords, ...pair)));
    return pairs.length > 1 ? `${formatChromosomePair(pair)}: ${length}` : length;
  });
  const heading = "In this conformation:";
  return pairs.length > 1 ? [heading, ...lines] : [`${heading} ${lines[0]}`];
}

function updateDistance(stage) {
  const pairs = stage.measuredPairs;
  const lines = [];
  if (stage.pins.length === 1) {
    lines.push(source.refusal ?? "Click or find a second locus to measure the distance.");
  } else {
    lines.push(`To ${formatPin(stage.pins[1])}`);
    // A nucleus has one row for all homologs. Any other structure has one for each pair of them.
    const rows = data.poolsHomologs ? pairs.slice(0, 1) : pairs;
    for (const pair of rows) {
      if (rows.length > 1) lines.push(`${formatChromosomePair(pair)}:`);
      lines.push(...describeDistance(...pair));
    }
    if (!rows.length) lines.push("The two loci share no homolog.");
    lines.push(...describeDrawnDistances(stage.model, pairs));
  }
  getElement("distance").replaceChildren(...lines.map((line) => createElement("div", {}, line)));
}

// `onSelect` receives the beads of a neighbor that is clicked.
function updateNeighbors([bead], onSelect) {
  const skippedCount = getElement("skip").checked ? SKIPPED_NEIGHBOR_COUNT : 0;
  const nearest = findNearestBeads(bead, NEIGHBOR_COUNT, skippedCount);
  getElement("nearest").hidden = !nearest.length;
  getElement("basis").textContent =
    `Nearest to ${formatLocus(bead, data.poolsHomologs)}, in ${source.units}`;
  getElement("neighbors").replaceChildren(
    ...nearest.map(({ other, distance }) => {
      const properties = { className: "link", onclick: () => onSelect(getCopies(other)) };
      const button = createElement("button", properties, formatLocus(other, data.poolsHomologs));
      return createElement("div", {}, button, createElement("span", {}, formatRounded(distance)));
    }),
  );
}

function updatePinPanel(stage, onSelect) {
  const [first] = stage.pins;
  getElement("pinned").hidden = !first;
  if (!first) return;
  const [, ...trackLines] = describeBead(first.beads[0]).split("\n");
  getElement("pin").textContent = [formatPin(first), ...trackLines].join("\n");
  getElement("notes").textContent = source.notes?.join(" ") ?? "";
  updateDistance(stage);
  updateNeighbors(first.beads, onSelect);
}
