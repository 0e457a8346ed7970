// A software rasterizer for shaded tubes, with a depth buffer. It needs no GPU.
"use strict";

// Fill `depth`, `light` and `beadIndex` (-1 for none) per pixel. `points` holds each vertex's x, y
// and z in pixels, with z towards the viewer. `next` is the vertex that it is joined to, and
// `owners` its bead. With `vertices` from front to back, most hidden fragments are rejected early.
function rasterizeTubes(buffers, vertices, { points, next, owners }, radius) {
  const { width, height, depth, light, beadIndex } = buffers;
  depth.fill(-Infinity);
  beadIndex.fill(-1);
  const [lightX, lightY, lightZ] = [-0.36, -0.48, 0.8].map((component) => component / radius);
  for (const a of vertices) {
    const b = next[a];
    const x = points[3 * a],
      y = points[3 * a + 1],
      z = points[3 * a + 2];
    const dx = points[3 * b] - x,
      dy = points[3 * b + 1] - y,
      dz = points[3 * b + 2] - z;
    const planarLength = Math.sqrt(dx * dx + dy * dy) + 1e-6;
    const ux = dx / planarLength,
      uy = dy / planarLength,
      slope = dz / planarLength,
      tilt = dz / Math.hypot(planarLength, dz);
    const maxDepth = z + Math.max(dz, 0) + radius;
    const top = Math.max(Math.ceil(y + Math.min(dy, 0) - radius), 0);
    const bottom = Math.min(y + Math.max(dy, 0) + radius, height - 1);
    for (let row = top; row <= bottom; row++) {
      const py = row - y;
      let left = Math.min(dx, 0) - radius,
        right = Math.max(dx, 0) + radius;
      if (Math.abs(uy) > 0.01) {
        const middle = (py * ux) / uy,
          halfWidth = radius / Math.abs(uy);
        left = Math.max(left, middle - halfWidth);
        right = Math.min(right, middle + halfWidth);
      }
      const last = Math.min(x + right, width - 1);
      for (let column = Math.max(Math.ceil(x + left), 0); column <= last; column++) {
        const pixel = row * width + column;
        if (maxDepth <= depth[pixel]) continue;
        const px = column - x,
          lateralOffset = py * ux - px * uy;
        // The tube is a sphere swept along the bond. Find where that sphere touches this ray.
        const halfChord = Math.sqrt(Math.max(radius * radius - lateralOffset * lateralOffset, 0));
        const axialOffset = Math.min(
          Math.max(px * ux + py * uy + halfChord * tilt, 0),
          planarLength,
        );
        const nx = px - axialOffset * ux,
          ny = py - axialOffset * uy;
        const squared = radius * radius - nx * nx - ny * ny;
        if (squared < 0) continue;
        const nz = Math.sqrt(squared);
        const fragmentDepth = z + axialOffset * slope + nz;
        if (fragmentDepth <= depth[pixel]) continue;
        depth[pixel] = fragmentDepth;
        light[pixel] = Math.max(nx * lightX + ny * lightY + nz * lightZ, 0) * 255;
        beadIndex[pixel] = owners[2 * axialOffset < planarLength ? a : b];
      }
    }
  }
}

// Shade the pixels, with depth fog and, if `occlusionRadius` > 0, screen-space ambient occlusion.
function shadeTubes(
  { width, height, depth, light, beadIndex, image },
  colors,
  [far, near],
  occlusionRadius,
) {
  const pixels = image.data.fill(0);
  const OCCLUSION_SAMPLES = 12;
  const MAX_FOG = 0.3;
  const computeOffsets = (trigFunction) =>
    Int32Array.from({ length: OCCLUSION_SAMPLES }, (_, k) =>
      Math.round(((occlusionRadius * (k + 1)) / OCCLUSION_SAMPLES) * trigFunction(2.4 * k)),
    );
  const [offsetsX, offsetsY] = [computeOffsets(Math.cos), computeOffsets(Math.sin)];
  const specular = Float32Array.from({ length: 256 }, (_, k) => 70 * (k / 255) ** 30);
  for (let row = 0, pixel = 0; row < height; row++) {
    for (let column = 0; column < width; column++, pixel++) {
      const bead = beadIndex[pixel];
      if (bead < 0) continue;
      let occlusion = 0;
      for (let k = 0; occlusionRadius && k < OCCLUSION_SAMPLES; k++) {
        const x = column + offsetsX[k],
          y = row + offsetsY[k];
        if (x < 0 || x >= width || y < 0 || y >= height) continue;
        occlusion += Math.min(
          Math.max((depth[y * width + x] - depth[pixel]) / occlusionRadius - 0.2, 0),
          1,
        );
      }
      const fog = MAX_FOG * Math.min(Math.max((near - depth[pixel]) / (near - far), 0), 1);
      const attenuation = (1 - (0.55 * occlusion) / OCCLUSION_SAMPLES) * (1 - fog);
      const diffuse = (0.56 + (0.54 * light[pixel]) / 255) * attenuation;
      const white = specular[light[pixel]] * attenuation + 255 * fog;
      for (let k = 0; k < 3; k++) pixels[4 * pixel + k] = colors[3 * bead + k] * diffuse + white;
      pixels[4 * pixel + 3] = 255;
    }
  }
}

// Return the vertices from front to back, by a counting sort into layers between `far` and `near`.
function sortByDepth({ points, count }, [far, near]) {
  const LAYER_COUNT = 256;
  const layers = new Uint8Array(count);
  const offsets = new Int32Array(LAYER_COUNT + 1);
  for (let vertex = 0; vertex < count; vertex++) {
    layers[vertex] = ((near - points[3 * vertex + 2]) / (near - far)) * (LAYER_COUNT - 1);
    offsets[layers[vertex] + 1]++;
  }
  for (let layer = 1; layer < LAYER_COUNT; layer++) offsets[layer] += offsets[layer - 1];
  const sorted = new Int32Array(count);
  layers.forEach((layer, vertex) => (sorted[offsets[layer]++] = vertex));
  return sorted;
}

// Fill `mesh` with the vertices of a Catmull-Rom spline through each chain of `beads`.
function buildMesh(mesh, beads, coords, isBonded) {
  const { points, next, owners } = mesh;
  const step = (k, direction) => {
    const first = Math.min(k, k + direction);
    return isBonded(beads[first], beads[first + 1]) ? k + direction : k;
  };
  let vertex = 0;
  for (let k = 0; k < beads.length; k++) {
    const after = step(k, 1);
    const [a, b, c, d] = [beads[step(k, -1)], beads[k], beads[after], beads[step(after, 1)]];
    const vertexCount = after === k ? 1 : data.subdivisions;
    for (let part = 0; part < vertexCount; part++, vertex++) {
      const t = part / vertexCount;
      for (let axis = 0; axis < 3; axis++) {
        points[3 * vertex + axis] =
          -0.5 * t * (1 - t) ** 2 * coords[3 * a + axis] +
          (1 + t * t * (1.5 * t - 2.5)) * coords[3 * b + axis] +
          t * (0.5 + t * (2 - 1.5 * t)) * coords[3 * c + axis] -
          0.5 * t * t * (1 - t) * coords[3 * d + axis];
      }
      next[vertex] = after === k ? vertex : vertex + 1;
      owners[vertex] = t <= 0.5 ? b : c;
    }
  }
  mesh.count = vertex;
}

// Draws tubes into a transparent canvas, and keeps its buffers between frames.
class TubeRenderer {
  projected = new Float32Array(3 * allBeads.length);
  mesh = {
    points: new Float32Array(3 * data.subdivisions * allBeads.length),
    next: new Int32Array(data.subdivisions * allBeads.length),
    owners: new Int32Array(data.subdivisions * allBeads.length),
  };
  buffersByQuality = {};

  // `scene` has the beads, their coordinates and colors, and the camera. Lengths are in the units
  // of the coordinates, and `maxDepth` is that of the cutting plane from the origin.
  render(scene, [width, height], pixelsPerUnit, pixelRatio, isPreview) {
    const { coords, axes, center, maxDepth } = scene;
    const { projected, mesh } = this;
    const project = (b, [x, y, z]) =>
      x * coords[3 * b] + y * coords[3 * b + 1] + z * coords[3 * b + 2];
    const beads = scene.beads.filter((bead) => project(bead, axes[2]) <= maxDepth);
    axes.forEach((axis, k) => {
      const scaled = axis.map((component) => (k === 1 ? -1 : 1) * pixelsPerUnit * component);
      const shift = [(width - 1) / 2, (height - 1) / 2, 0][k] - dot(scaled, center);
      for (const bead of beads) projected[3 * bead + k] = project(bead, scaled) + shift;
    });
    // A bond spans the beads that a model lacks, but not those that are cut away.
    const isBonded = (a, b) =>
      data.chain[a] === data.chain[b] && (maxDepth === Infinity || b === a + 1);
    buildMesh(mesh, beads, projected, isBonded);
    const radius = Math.max(scene.radius * pixelsPerUnit, 0.6 * pixelRatio);
    const depthRange = [Infinity, -Infinity];
    for (let vertex = 0; vertex < mesh.count; vertex++) {
      depthRange[0] = Math.min(depthRange[0], mesh.points[3 * vertex + 2] - radius);
      depthRange[1] = Math.max(depthRange[1], mesh.points[3 * vertex + 2] + radius);
    }
    const quality = isPreview ? "preview" : "full";
    const cached = this.buffersByQuality[quality];
    const isReusable = cached?.width === width && cached.height === height;
    const buffers = isReusable ? cached : makeBuffers(width, height);
    this.buffers = this.buffersByQuality[quality] = buffers;
    rasterizeTubes(buffers, sortByDepth(mesh, depthRange), mesh, radius);
    const occlusionRadius = isPreview ? 0 : Math.max(2.5 * radius, 6 * pixelRatio);
    shadeTubes(buffers, scene.colors, depthRange, occlusionRadius);
    buffers.canvas.getContext("2d").putImageData(buffers.image, 0, 0);
  }

  // The bead drawn nearest a point of a viewport `viewportWidth` wide, within `tolerance` pixels.
  pickBead(x, y, tolerance, viewportWidth) {
    const { width, height, beadIndex } = this.buffers;
    const pixelRatio = width / viewportWidth;
    let nearestBead;
    let minDistance = tolerance;
    for (let down = -tolerance; down <= tolerance; down++) {
      for (let right = -tolerance; right <= tolerance; right++) {
        const column = Math.floor((x + right) * pixelRatio);
        const row = Math.floor((y + down) * pixelRatio);
        const isInside = column >= 0 && column < width && row >= 0 && row < height;
        const bead = isInside ? beadIndex[row * width + column] : -1;
        if (bead < 0 || Math.hypot(right, down) >= minDistance) continue;
        nearestBead = bead;
        minDistance = Math.hypot(right, down);
      }
    }
    return nearestBead;
  }
}

function makeBuffers(width, height) {
  const size = width * height;
  return {
    width,
    height,
    depth: new Float32Array(size),
    light: new Uint8ClampedArray(size),
    beadIndex: new Int32Array(size),
    image: new ImageData(width, height),
    canvas: Object.assign(document.createElement("canvas"), { width, height }),
  };
}
