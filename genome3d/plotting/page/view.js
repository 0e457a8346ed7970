// The controls.
"use strict";

const stage = new Stage(getElement("plot"));
const placedCodes = new Set(data.chrom);
// The checkbox of each chromosome. Homologs share one.
const checkboxes = new Map();
const genes = [...data.genes];

const getSelectedModel = () => data.models[getElement("model").selectedIndex];

// The checked chromosomes, on the selected homolog. One without a homolog belongs to each.
function getSelectedCodes() {
  const mergesHomologs = data.poolsHomologs && getSelectedModel().isEmbedding;
  const homolog = mergesHomologs ? "1" : getElement("homolog").value;
  const isSelected = (code) =>
    checkboxes.get(code).checked && (!homolog || ["", homolog].includes(data.homologs[code]));
  return new Set([...checkboxes.keys()].filter(isSelected));
}

function resetView() {
  stage.zoom = 1;
  stage.showChromosomes(getSelectedModel(), getSelectedCodes());
  stage.draw();
}

function addChromosome(name, codes) {
  const checkbox = createElement("input", {
    type: "checkbox",
    autocomplete: "off",
    checked: codes.some((code) => data.visibleCodes.includes(code)),
    onchange: resetView,
  });
  checkbox.style.accentColor = data.palette[codes[0]];
  for (const code of codes) checkboxes.set(code, checkbox);
  const label = createElement("label", {}, checkbox, " ", name);
  const properties = { className: "link", onclick: () => checkOnly(checkbox) };
  const only = createElement("button", properties, "only");
  getElement("chromosomes").append(createElement("div", {}, label, only));
}

// Check only `checkbox`, or all if it is undefined.
function checkOnly(checkbox) {
  for (const other of checkboxes.values()) other.checked = !checkbox || other === checkbox;
  resetView();
}

function updateModelControls() {
  const { name, semiAxes } = stage.model;
  getElement("subject").textContent = name;
  getElement("nucleus").hidden = !semiAxes;
  getElement("homolog").disabled = stage.mergesHomologs;
}

function stepModel(step) {
  const menu = getElement("model");
  menu.selectedIndex = (menu.selectedIndex + step + menu.length) % menu.length;
  stage.switchModel(getSelectedModel(), getSelectedCodes());
  updateModelControls();
  if (stage.pins.length) updateDistance(stage);
  stage.scheduleDraw();
}

// Run an action on the marks, and display its result or its error message.
async function runMarkAction(action) {
  try {
    getElement("message").textContent = (await action()) ?? "";
  } catch (error) {
    getElement("message").textContent = error.message;
  }
  updateMarkList();
  stage.draw();
}

// Mark a locus on each of its homologs, and return their beads.
function addMark(locus) {
  const beads = findCentralBeads(locus);
  for (const bead of beads) {
    const isMarked = stage.marks.some((mark) => mark.name === locus.name && mark.bead === bead);
    if (!isMarked) stage.marks.push({ name: locus.name, bead });
  }
  return beads;
}

function setPins(pins) {
  stage.pins = pins;
  stage.measuredPairs = pairPins(pins);
  updatePinPanel(stage, (beads) => {
    pinLocus({ name: formatLocus(beads[0], data.poolsHomologs), beads });
    stage.draw();
  });
}

// A first locus is pinned, and each further one is measured from it.
function pinLocus(pin) {
  const [first] = stage.pins;
  const isFirst = !first || String(first.beads) === String(pin.beads);
  setPins(isFirst ? [pin] : [first, pin]);
}

// A click pins one bead, and a click on the background clears the pins.
function pinPicked(picked) {
  if (picked) {
    const { bead, name = formatLocus(bead, stage.mergesHomologs) } = picked;
    const beads = stage.mergesHomologs ? getCopies(bead) : [bead];
    pinLocus({ name, beads, namesHomolog: !stage.mergesHomologs });
  } else {
    setPins([]);
  }
  stage.draw();
}

// Center the view on the first of `beads` that is shown, after showing one if necessary.
function centerOnBeads(beads) {
  if (!beads.some((bead) => stage.isShown(bead))) {
    checkboxes.get(data.chrom[beads[0]]).checked = true;
    if (!getSelectedCodes().has(data.chrom[beads[0]])) getElement("homolog").value = "";
    resetView();
  }
  const bead = beads.find((candidate) => stage.isShown(candidate));
  if (bead !== undefined) stage.center = stage.getCoords(bead);
}

function findLocus(text) {
  const locus = parseLocus(text, genes);
  const beads = addMark(locus);
  if (!beads.length) throw new Error(`${text} is outside the structure, or was excluded from it.`);
  const namesHomolog = Boolean(data.homologs[matchChromosome(locus.chrom, data.chromosomes)]);
  centerOnBeads(beads);
  pinLocus({ name: locus.name, beads, namesHomolog });
  getElement("find").value = "";
}

// Add the genes of a BED file to those that the page already has.
async function loadGenes(file) {
  const isGzipped = file.name.toLowerCase().endsWith(".gz");
  const stream = isGzipped
    ? file.stream().pipeThrough(new DecompressionStream("gzip"))
    : file.stream();
  const loadedGenes = parseBed(await new Response(stream).text());
  for (const gene of loadedGenes) genes.push(gene);
  if (loadedGenes.length > data.maxMarks) {
    return `${formatInteger(loadedGenes.length)} genes added. Type a name to mark it.`;
  }
  const placed = loadedGenes.map(addMark).filter((beads) => beads.length);
  if (placed.length === 1) centerOnBeads(placed[0]);
  return `${placed.length} of ${loadedGenes.length} have a position in the structure.`;
}

// List one chip for each name and position, which stands for all its homologs.
function updateMarkList() {
  const groups = new Map();
  for (const mark of stage.marks) {
    const key = `${mark.name}=${formatLocus(mark.bead, true)}`;
    groups.set(key, [...(groups.get(key) ?? []), mark]);
  }
  const chips = [...groups.values()].map((marks) => {
    const [{ name }] = marks;
    const beads = marks.map(({ bead }) => bead);
    function selectMark() {
      centerOnBeads(beads);
      pinLocus({ name, beads, namesHomolog: beads.length === 1 });
    }
    function removeMark() {
      stage.marks = stage.marks.filter((mark) => !marks.includes(mark));
      setPins(stage.pins.filter((pin) => pin.name !== name));
    }
    const removal = { ariaLabel: `Remove ${name}`, onclick: () => runMarkAction(removeMark) };
    return createElement(
      "span",
      { className: "chip" },
      createElement("button", { onclick: () => runMarkAction(selectMark) }, name),
      createElement("button", removal, "×"),
    );
  });
  getElement("marks").replaceChildren(...chips);
}

function describeHovered(picked) {
  if (!picked) return "";
  const description = describeBead(picked.bead, stage.mergesHomologs);
  const hasOwnName = picked.name && !description.startsWith(picked.name);
  return hasOwnName ? `${picked.name}\n${description}` : description;
}

for (const [name, codes] of data.homologGroups) {
  const placed = codes.filter((code) => placedCodes.has(code));
  if (placed.length) addChromosome(name, placed);
}
const listHomologs = (codes) => [...new Set([...codes].map((code) => data.homologs[code]))];
const homologs = listHomologs(placedCodes).filter(Boolean);
for (const homolog of homologs) getElement("homolog").add(new Option(`only ${homolog}`, homolog));
const visibleHomologs = listHomologs(data.visibleCodes).filter(Boolean);
if (homologs.length > 1 && visibleHomologs.length === 1) {
  getElement("homolog").value = visibleHomologs[0];
}
for (const name of ["chromosome", ...data.scales.map((scale) => scale.name)]) {
  getElement("color").add(new Option(name));
}
for (const { name } of data.models) getElement("model").add(new Option(name));
getElement("color").selectedIndex = data.initialScale + 1;
getElement("model").selectedIndex = data.initialModel;
getElement("models").hidden = data.models.length === 1;
getElement("homologs").hidden = homologs.length < 2;
getElement("selection").hidden = new Set(checkboxes.values()).size === 1;
getElement("summary").textContent =
  `${formatInteger(data.placedBinCount)} of ${formatInteger(data.binCount)} bins placed`;

getElement("color").onchange = () => {
  stage.setColorScale(data.scales[getElement("color").selectedIndex - 1]);
  stage.draw();
};
getElement("thickness").oninput = ({ target }) => {
  stage.thickness = 2 ** target.value;
  stage.scheduleDraw();
};
getElement("cut").oninput = ({ target }) => {
  stage.cut = Number(target.value);
  stage.scheduleDraw();
};
getElement("envelope").onchange = ({ target }) => {
  stage.showsEnvelope = target.checked;
  stepModel(0);
};
getElement("search").onsubmit = (event) => {
  event.preventDefault();
  runMarkAction(() => findLocus(getElement("find").value.trim()));
};
getElement("genes").onchange = ({ target }) => {
  const [file] = target.files;
  target.value = "";
  if (file) runMarkAction(() => loadGenes(file));
};
getElement("load").onclick = () => getElement("genes").click();
getElement("model").onchange = () => stepModel(0);
getElement("homolog").onchange = () => stepModel(0);
getElement("previous").onclick = () => stepModel(-1);
getElement("next").onclick = () => stepModel(1);
getElement("all").onclick = () => checkOnly();
getElement("unpin").onclick = () => pinPicked(undefined);
getElement("skip").onchange = () => setPins(stage.pins);
getElement("fit").onclick = resetView;
getElement("download").onclick = () => downloadPng(stage, Number(getElement("size").value));
getElement("command").onfocus = ({ target }) => target.select();

stage.onDrawn = () => (getElement("command").value = formatFigureCommand(stage, placedCodes.size));
stage.setColorScale(data.scales[data.initialScale]);
stage.showChromosomes(getSelectedModel(), getSelectedCodes());
updateModelControls();
data.marks.forEach(addMark);
updateMarkList();
stage.draw();
addGestureListeners(stage, {
  onHover: (picked) => (getElement("locus").textContent = describeHovered(picked)),
  onTap: pinPicked,
});
