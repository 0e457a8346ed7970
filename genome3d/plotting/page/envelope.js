// The nuclear envelope: an ellipsoid around the origin, cut by a plane that faces the viewer.
"use strict";

// The matrix S for which the envelope is x' inv(S) x = 1 in the view's `axes`.
const projectEnvelope = (semiAxes, axes) =>
  axes.map((row) => axes.map((column) => dot(row, semiAxes.map((a, k) => a * a * column[k]))));

// The distance of the cutting plane from the origin. `cut` is the fraction that is removed.
const computeCutDepth = (shape, cut) => (cut ? (1 - 2 * cut) * Math.sqrt(shape[2][2]) : Infinity);

// The transform from the unit circle to the ellipse with the entries xx, xy and yy of its shape.
function makeEllipseTransform([x, y], [xx, xy, yy], pixelsPerUnit) {
  const cholesky = [Math.sqrt(xx), -xy / Math.sqrt(xx), 0, Math.sqrt(yy - (xy * xy) / xx)];
  return new DOMMatrix([...cholesky.map((entry) => entry * pixelsPerUnit), x, y]);
}

function makeEllipsePath(...transforms) {
  const circle = new Path2D();
  circle.arc(0, 0, 1, 0, 2 * Math.PI);
  const path = new Path2D();
  for (const transform of transforms) path.addPath(circle, transform);
  return path;
}

// Return `drawBack` and `drawFront`, for before and after the tubes. `origin` is in pixels.
function makeEnvelopePainter(context, shape, cut, origin, pixelsPerUnit) {
  const style = data.envelopeStyle;
  const [[xx, xy, xz], [, yy, yz], [, , zz]] = shape;
  const silhouette = makeEllipseTransform(origin, [xx, xy, yy], pixelsPerUnit);
  const strokeEllipse = (transform) =>
    Object.assign(context, { strokeStyle: style.outline, lineWidth: 1.5 }).stroke(
      makeEllipsePath(transform),
    );

  function drawBack() {
    const gradient = context.createRadialGradient(0, 0, 0.4, 0, 0, 1);
    gradient.addColorStop(0, style.center);
    gradient.addColorStop(1, style.edge);
    context.save();
    context.setTransform(context.getTransform().multiply(silhouette));
    Object.assign(context, { fillStyle: gradient }).fill(makeEllipsePath(new DOMMatrix()));
    context.restore();
    strokeEllipse(silhouette);
  }

  function drawFront() {
    if (!cut) return;
    const depth = computeCutDepth(shape, cut);
    const shift = (pixelsPerUnit * depth) / zz;
    const section = [xx - (xz * xz) / zz, xy - (xz * yz) / zz, yy - (yz * yz) / zz];
    const rim = makeEllipseTransform(
      [origin[0] + shift * xz, origin[1] - shift * yz],
      section.map((entry) => entry * (1 - (depth * depth) / zz)),
      pixelsPerUnit,
    );
    context.fillStyle = style.shell;
    if (depth > 0) context.fill(makeEllipsePath(silhouette, rim), "evenodd");
    strokeEllipse(rim);
  }

  return { drawBack, drawFront };
}
