// The viewport: its content and its camera.
"use strict";

const parseHexColor = (hex) =>
  [1, 3, 5].map((offset) => parseInt(hex.slice(offset, offset + 2), 16));

// The rows are right, up and towards the viewer. Quaternions are x, y, z, w, as in SciPy.
const quaternionToAxes = ([x, y, z, w]) => [
  [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)],
  [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)],
  [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)],
];

class Stage {
  static MAX_LEGEND_ENTRIES = 60;
  static MAX_PIXELS = 4e6;
  // The milliseconds for a preview. Its resolution adapts to them, down to half of the screen's.
  static FRAME_BUDGET = 33;

  rotation = data.rotation;
  zoom = 1;
  thickness = 1;
  cut = 0;
  showsEnvelope = true;
  marks = [];
  // Up to two loci, each with `name` and `beads`, and the pairs of beads that are measured.
  pins = [];
  measuredPairs = [];
  renderedState = [];
  previewRatio = 1;
  renderer = new TubeRenderer();
  colors = new Uint8Array(3 * allBeads.length);

  constructor(canvas) {
    this.canvas = canvas;
  }

  get axes() {
    return quaternionToAxes(this.rotation);
  }

  get envelopeShape() {
    return this.model.semiAxes && projectEnvelope(this.model.semiAxes, this.axes);
  }

  // The consensus embedding of a nucleus has one bead for all homologs of a bin.
  get mergesHomologs() {
    return data.poolsHomologs && this.model.isEmbedding;
  }

  getDrawnBead(bead) {
    return this.mergesHomologs ? getCopies(bead)[0] : bead;
  }

  getCoords(bead) {
    const offset = 3 * this.getDrawnBead(bead);
    return [...this.model.coords.subarray(offset, offset + 3)];
  }

  isShown(bead) {
    return this.codes.has(data.chrom[this.getDrawnBead(bead)]) && !isNaN(this.getCoords(bead)[0]);
  }

  // The lower and upper bounds of the shown beads and the envelope along each of the view's axes.
  computeBounds() {
    const { coords, radius } = this.model;
    const shape = this.showsEnvelope && this.envelopeShape;
    return this.axes.map(([x, y, z], k) => {
      if (shape) return [-1, 1].map((sign) => sign * (Math.sqrt(shape[k][k]) + radius));
      const projected = this.beads.map(
        (b) => x * coords[3 * b] + y * coords[3 * b + 1] + z * coords[3 * b + 2],
      );
      const low = projected.reduce((a, b) => Math.min(a, b), projected[0] ?? 0);
      const high = projected.reduce((a, b) => Math.max(a, b), projected[0] ?? 0);
      return [low - radius, high + radius];
    });
  }

  // Show some chromosomes of a model, centered in the view. The zoom is kept.
  showChromosomes(model, codes) {
    Object.assign(this, { model, codes });
    this.beads = allBeads.filter(
      (bead) => codes.has(data.chrom[bead]) && !isNaN(model.coords[3 * bead]),
    );
    const bounds = this.computeBounds();
    const middle = bounds.map(([low, high]) => (low + high) / 2);
    this.center = [0, 1, 2].map((k) => dot(this.axes.map((axis) => axis[k]), middle));
    this.fittedCenter = this.center;
    this.halfExtent = bounds.slice(0, 2).map(([low, high]) => (data.margin * (high - low)) / 2);
  }

  // Show another model. If the view was zoomed or moved, a bead keeps its position on the screen.
  switchModel(model, codes) {
    const isFitted = this.zoom <= 1 && this.center === this.fittedCenter;
    const anchor = isFitted ? undefined : this.findAnchor();
    const position = anchor === undefined ? undefined : this.projectToScreen(anchor);
    this.showChromosomes(model, codes);
    if (anchor === undefined || !this.isShown(anchor)) return;
    this.setViewportSize(this.size);
    this.center = this.getCoords(anchor);
    this.pan(position[0] - this.size[0] / 2, position[1] - this.size[1] / 2);
  }

  // The labeled bead nearest the middle of the viewport, or else the bead nearest its center.
  findAnchor() {
    const labeledBeads = this.getVisibleLabels().map(({ bead }) => bead);
    const axes = this.axes.slice(0, labeledBeads.length ? 2 : 3);
    const measureOffset = (bead) => {
      const offset = this.getCoords(bead).map((component, k) => component - this.center[k]);
      return Math.hypot(...axes.map((axis) => dot(axis, offset)));
    };
    const candidates = labeledBeads.length ? labeledBeads : this.beads;
    const offsets = candidates.map(measureOffset);
    return candidates[offsets.indexOf(offsets.reduce((a, b) => Math.min(a, b), Infinity))];
  }

  // Color by `scale`, or by chromosome if it is undefined.
  setColorScale(scale) {
    this.scale = scale;
    const palette = (scale?.colors ?? data.palette).map(parseHexColor);
    const missingRgb = parseHexColor(data.missingColor);
    for (const bead of allBeads) {
      const fraction = scale && (scale.values[bead] - scale.low) / (scale.high - scale.low);
      const row = scale
        ? Math.round(Math.min(Math.max(fraction, 0), 1) * (palette.length - 1))
        : data.chrom[bead];
      this.colors.set(scale?.values[bead] === null ? missingRgb : palette[row], 3 * bead);
    }
  }

  rotate(right, down, clockwise = 0) {
    const [x, y, z, w] = this.rotation;
    const [a, b, c] = [down / 2, right / 2, -clockwise / 2];
    const rotated = [
      x + a * w + b * z - c * y,
      y + b * w + c * x - a * z,
      z + c * w + a * y - b * x,
      w - a * x - b * y - c * z,
    ];
    this.rotation = rotated.map((component) => component / Math.hypot(...rotated));
  }

  pan(right, down) {
    const [across, up] = this.axes;
    this.center = this.center.map(
      (component, k) => component + (down * up[k] - right * across[k]) / this.pixelsPerUnit,
    );
  }

  zoomBy(factor) {
    this.zoom = Math.min(Math.max(this.zoom * factor, 0.1), 300);
  }

  setViewportSize(size) {
    this.size = size;
    this.pixelsPerUnit =
      (this.zoom * Math.min(...size.map((side, k) => side / this.halfExtent[k]))) / 2;
  }

  // Half the width and height of the part of the viewport that has content, in units of length.
  // It is at least three quarters as wide as high, unless the viewport is narrower.
  computeContentExtent() {
    const { axes } = this;
    const [across, up] = this.computeBounds().map((bounds, k) => {
      const offsets = bounds.map((bound) => Math.abs(bound - dot(axes[k], this.center)));
      return data.margin * Math.max(...offsets);
    });
    const [maxWidth, maxHeight] = this.size.map((side) => side / 2 / this.pixelsPerUnit);
    const halfHeight = Math.min(up, maxHeight);
    return [Math.min(Math.max(across, 0.75 * halfHeight), maxWidth), halfHeight];
  }

  // Draw a preview in the next frame, and the full image once the input is idle.
  scheduleDraw() {
    clearTimeout(this.idleTimer);
    delete document.body.dataset.ready;
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      const startTime = performance.now();
      this.paintScreen(this.canvas, true);
      const factor = Math.sqrt(Stage.FRAME_BUDGET / Math.max(performance.now() - startTime, 1));
      // Steps of an eighth keep the buffers reusable.
      const ratio = Math.round(8 * this.previewRatio * factor) / 8;
      this.previewRatio = Math.min(Math.max(ratio, 0.5), 1);
      this.idleTimer = setTimeout(() => this.draw(), 150);
    });
  }

  draw() {
    clearTimeout(this.idleTimer);
    cancelAnimationFrame(this.frame);
    this.frame = null;
    this.paintScreen(this.canvas);
    this.onDrawn();
    document.body.dataset.ready = "true";
  }

  paintScreen(canvas, isPreview = false) {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const footer = this.makeFooter(canvas.getContext("2d", { alpha: false }), width);
    this.setViewportSize([width, Math.max(Math.floor(height - footer.height), 1)]);
    this.paint(canvas, height, footer, devicePixelRatio, isPreview);
  }

  // Paint the content at another `width` in CSS pixels. The text keeps its size in those pixels.
  paintFigure(canvas, width, pixelRatio) {
    const footer = this.makeFooter(canvas.getContext("2d", { alpha: false }), width);
    const [halfWidth, halfHeight] = this.computeContentExtent();
    this.pixelsPerUnit = width / 2 / halfWidth;
    this.size = [width, Math.ceil(2 * halfHeight * this.pixelsPerUnit)];
    this.paint(canvas, this.size[1] + footer.height, footer, pixelRatio, false);
  }

  // Paint the viewport, with `footer` below it. `pixelRatio` is device pixels per CSS pixel.
  paint(canvas, totalHeight, footer, pixelRatio, isPreview) {
    const [width, height] = this.size;
    canvas.width = Math.round(width * pixelRatio);
    canvas.height = Math.round(totalHeight * pixelRatio);
    const context = canvas.getContext("2d");
    context.scale(pixelRatio, pixelRatio);
    context.fillStyle = "#fff";
    context.fillRect(0, 0, width + 1, totalHeight + 1);

    context.save();
    context.rect(0, 0, width, height);
    context.clip();
    const shape = this.showsEnvelope && this.envelopeShape;
    const origin = this.projectPoint([0, 0, 0]);
    const envelope =
      shape && makeEnvelopePainter(context, shape, this.cut, origin, this.pixelsPerUnit);
    if (envelope) envelope.drawBack();
    const supersampling = Math.min(2 * pixelRatio, Math.sqrt(Stage.MAX_PIXELS / (width * height)));
    const tubeRatio = isPreview ? this.previewRatio : Math.max(pixelRatio, supersampling);
    const tubes = this.renderTubes(tubeRatio, isPreview);
    context.imageSmoothingQuality = isPreview ? "low" : "high";
    context.drawImage(tubes, 0, 0, width, height);
    if (envelope) envelope.drawFront();
    for (const pair of this.measuredPairs) {
      if (!pair.every((bead) => this.isShown(bead))) continue;
      drawLine(context, ...pair.map((bead) => this.projectToScreen(bead)), this.model.isEmbedding);
    }
    this.labels = drawMarks(context, this.getVisibleLabels(), this.size);
    if (this.model.scaleBarUnits) {
      drawScaleBar(context, this.pixelsPerUnit, this.model.scaleBarUnits, width, height);
    }
    context.restore();
    footer.draw(height);
  }

  // The marks, and the pinned beads that have no mark.
  getLabeledBeads() {
    const pinned = this.pins.flatMap(({ name, beads }) => beads.map((bead) => ({ name, bead })));
    const labels = new Map();
    for (const { name, bead } of [...this.marks, ...pinned]) {
      const drawnBead = this.getDrawnBead(bead);
      labels.set(`${drawnBead} ${name}`, { name, bead: drawnBead });
    }
    return [...labels.values()];
  }

  getVisibleLabels() {
    return this.getLabeledBeads()
      .filter(({ bead }) => this.isShown(bead))
      .map((label) => ({ ...label, position: this.projectToScreen(label.bead) }))
      .filter(({ position }) => position.every((value, k) => value > 0 && value < this.size[k]));
  }

  // The legend, and a caption below it. The result has `height` and `draw(top)`.
  makeFooter(context, width) {
    const groups = data.homologGroups
      .map(([name, codes]) => ({ name, codes: codes.filter((code) => this.codes.has(code)) }))
      .filter(({ codes }) => codes.length);
    const listedGroups = this.scale || groups.length > Stage.MAX_LEGEND_ENTRIES ? [] : groups;
    const entries = listedGroups.map(({ name, codes }) => ({
      name: codes.length > 1 || this.mergesHomologs ? name : data.chromosomes[codes[0]],
      colors: codes.map((code) => data.palette[code]),
    }));
    const lacksValue = (bead) => this.scale.values[bead] === null;
    const missingColor = this.scale && this.beads.some(lacksValue) && data.missingColor;
    const legend = this.scale
      ? makeScaleLegend(context, this.scale, missingColor, width)
      : makeChromosomeLegend(context, entries, width);

    const homologCodes = listedGroups.find(({ codes }) => codes.length > 1)?.codes;
    const homologs = homologCodes?.map((code) => data.homologs[code]).join(" | ");
    const captions = [
      homologs && `The shades are the homologs ${homologs}`,
      this.codes.size > 1 && data.separateFitsCaption,
    ].filter(Boolean);
    const draw = (top) => {
      legend.draw(top);
      captions.forEach((caption, k) => {
        const y = top + legend.height + (k + 0.3) * LINE_HEIGHT;
        drawText(context, caption, width / 2, y, "center", CAPTION_FONT);
      });
    };
    return { height: legend.height + captions.length * LINE_HEIGHT, draw };
  }

  renderTubes(pixelRatio, isPreview) {
    const size = this.size.map((side) => Math.max(Math.round(side * pixelRatio), 1));
    const pixelsPerUnit = this.pixelsPerUnit * pixelRatio;
    const { rotation, center, thickness, cut, beads, scale, colors, model, envelopeShape } = this;
    const camera = [...size, pixelsPerUnit, rotation, center, thickness, cut];
    const state = [...camera, isPreview, beads, scale];
    // If only the marks changed, the tubes are not drawn again.
    if (state.some((component, k) => component !== this.renderedState[k])) {
      const maxDepth = envelopeShape ? computeCutDepth(envelopeShape, cut) : Infinity;
      const radius = model.radius * thickness;
      const { coords } = model;
      const scene = { beads, coords, colors, radius, center, maxDepth, axes: this.axes };
      this.renderer.render(scene, size, pixelsPerUnit, pixelRatio, isPreview);
      this.renderedState = state;
    }
    return this.renderer.buffers.canvas;
  }

  projectPoint(coords) {
    const offset = coords.map((component, k) => component - this.center[k]);
    const [right, up] = this.axes.map((axis) => this.pixelsPerUnit * dot(axis, offset));
    return [this.size[0] / 2 + right, this.size[1] / 2 - up];
  }

  projectToScreen(bead) {
    return this.projectPoint(this.getCoords(bead));
  }

  // Return the `bead` at a point, and its `name` if it is marked. Dots and labels are drawn over
  // the tubes, so they take precedence.
  pick(x, y, tolerance) {
    const measureDistance = ({ position }) => Math.hypot(position[0] - x, position[1] - y);
    const [nearest] = [...this.labels].sort((a, b) => measureDistance(a) - measureDistance(b));
    const distance = nearest ? measureDistance(nearest) : Infinity;
    if (distance <= DOT_RADIUS + 2) return nearest;
    const label = this.labels.find(({ box }) => boxesOverlap(box, [x, y, x, y]));
    if (label) return label;
    if (distance <= DOT_RADIUS + tolerance) return nearest;
    const bead = this.renderer.pickBead(x, y, tolerance, this.size[0]);
    return bead === undefined ? undefined : { bead };
  }

  // The numbers that `genome3d view --camera` takes.
  serializeCamera() {
    const envelope = this.model.semiAxes ? [this.cut, Number(this.showsEnvelope)] : [];
    const extent = this.computeContentExtent();
    return [...this.rotation, ...this.center, ...extent, this.thickness, ...envelope].map(
      (component) => +component.toPrecision(5),
    );
  }
}
