// The distances of genome3d.analysis.distances, with their distribution and confidence interval.
"use strict";

const { source } = data;
const { confidence } = source;
for (const fit of [source.population ?? {}, ...(confidence?.refits ?? [])]) {
  for (const name in fit) if (typeof fit[name] === "string") fit[name] = decodeFloats(fit[name]);
}
for (const name of confidence ? ["pooledVariances", "modelVariances"] : []) {
  confidence[name] = decodeFloats(confidence[name]);
}
// Without a population, distances are measured in these models.
const measuredModels = data.models.filter((model) => !data.poolsHomologs || !model.isEmbedding);

const isCis = (a, b) => data.chrom[a] === data.chrom[b];
const joinsHomologs = (a, b) =>
  !isCis(a, b) && baseNames[data.chrom[a]] === baseNames[data.chrom[b]];

function computeSquaredDistance(rows, a, b) {
  const dimension = rows.length / allBeads.length;
  let sum = 0;
  for (let k = 0; k < dimension; k++) {
    sum += (rows[dimension * a + k] - rows[dimension * b + k]) ** 2;
  }
  return sum;
}

// The RMS distance in a population, as in CountModel. A single structure has only `modes`.
function computeFitDistance(fit, a, b) {
  const { modes, localAmplitude, contourPosition, ringLength, chain, correlationExponent } = fit;
  if (!localAmplitude) return Math.sqrt(computeSquaredDistance(modes, a, b));
  const separation = Math.abs(contourPosition[a] - contourPosition[b]);
  const effectiveSeparation = separation * (1 - separation / ringLength[a]);
  const rho = chain[a] === chain[b] ? (1 + effectiveSeparation) ** -correlationExponent : 0;
  const localTerm =
    (localAmplitude[a] - localAmplitude[b]) ** 2 +
    2 * localAmplitude[a] * localAmplitude[b] * (1 - rho);
  return Math.sqrt(computeSquaredDistance(modes, a, b) + localTerm);
}

// The pairs of beads of two loci. Two loci of one chromosome stay on the same homolog, unless
// `allowsHomologJoins`.
const pairBeads = (firstBeads, secondBeads, allowsHomologJoins) =>
  firstBeads
    .flatMap((a) => secondBeads.map((b) => [a, b]))
    .filter(([a, b]) => allowsHomologJoins || !joinsHomologs(a, b));

// The distance in each model. A nucleus pools the homologs of both bins.
function sampleDistances(a, b) {
  const pairs = joinsHomologs(a, b) ? [[a, b]] : pairBeads(getCopies(a), getCopies(b), false);
  const samples = [];
  for (const [first, second] of pairs) {
    for (const { coords } of measuredModels) {
      samples.push(Math.sqrt(computeSquaredDistance(coords, first, second)));
    }
  }
  return samples;
}

// Return why the fit does not determine a distance, or a false value if it does.
function describeUndefinedDistance(a, b) {
  if (source.refusal) return source.refusal;
  if (source.transMessage && !isCis(a, b)) return source.transMessage;
  const isInBand = isCis(a, b) && Math.abs(data.start[a] - data.start[b]) <= source.maxSeparation;
  return !isInBand && source.bandMessage;
}

function computeRmsDistance(a, b) {
  if (source.population) return computeFitDistance(source.population, a, b);
  const samples = sampleDistances(a, b);
  return Math.sqrt(dot(samples, samples) / samples.length);
}

// The 5%, 50% and 95% quantiles over conformations; undefined for a single structure.
function computeQuantiles(a, b) {
  if (source.population) {
    return source.maxwellQuantiles.map((factor) => factor * computeRmsDistance(a, b));
  }
  if (measuredModels.length === 1) return undefined;
  const samples = Float64Array.from(sampleDistances(a, b)).sort();
  return source.quantiles.map((probability) => interpolateTable(samples, probability));
}

// Interpolate linearly in `values`, which are evenly spaced from `fraction` 0 to 1.
function interpolateTable(values, fraction) {
  const index = fraction * (values.length - 1);
  const lower = values[Math.floor(index)];
  return lower + (index % 1) * (values[Math.ceil(index)] - lower);
}

// Student's interval in the logarithm, as in genome3d.analysis._confidence.
function computeConfidenceInterval(a, b) {
  const { refits, resampleCount, priorLibraryCount, studentQuantiles } = confidence;
  const estimate = computeRmsDistance(a, b);
  const [resamples, libraries] = [refits.slice(0, resampleCount), refits.slice(resampleCount)].map(
    (fits) =>
      fits.map((fit) => Math.log(computeFitDistance(fit, a, b) / estimate)).filter(Number.isFinite),
  );
  const separation = Math.floor(Math.abs(data.start[a] - data.start[b]) / data.binWidth);
  const stratum = isCis(a, b) ? 32 - Math.clz32(separation) : -1;
  const pooledVariance = confidence.pooledVariances.at(stratum);
  const noiseVariance = dot(resamples, resamples) / resamples.length;
  const differenceVariance =
    (dot(libraries, libraries) + priorLibraryCount * pooledVariance) /
    (libraries.length + priorLibraryCount);
  const refitVariance = Math.max(noiseVariance, differenceVariance / 2) + Number.MIN_VALUE;
  const variance = refitVariance + confidence.modelVariances.at(stratum);
  const degreesOfFreedom = resamples.length * (variance / refitVariance) ** 2;
  const quantile = interpolateTable(studentQuantiles, 1 / degreesOfFreedom);
  const factor = Math.exp(quantile * Math.sqrt(variance));
  return [estimate / factor, estimate * factor];
}

// The nearest bins, each as a bead, without those up to `maxSkippedSeparation` beads away in cis.
function findNearestBeads(bead, count, maxSkippedSeparation) {
  const [origin] = getCopies(bead);
  const isCandidate = (other) =>
    other === getCopies(other)[0] &&
    !(isCis(origin, other) && Math.abs(other - origin) <= maxSkippedSeparation) &&
    !describeUndefinedDistance(origin, other);
  return allBeads
    .filter(isCandidate)
    .map((other) => ({ other, distance: computeRmsDistance(origin, other) }))
    .filter(({ distance }) => distance >= 0)
    .sort((first, second) => first.distance - second.distance)
    .slice(0, count);
}
