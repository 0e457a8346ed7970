// Loci and gene lists. The grammar is that of genome3d.analysis._loci.
"use strict";

// A number below this one is never in base pairs if the other bound of its interval has a unit.
const MIN_BARE_POSITION = 1000;
const UNIT_EXPONENTS = { "": 0, k: 3, m: 6, g: 9 };

// The index of `name` in `names`, ignoring letter case and the prefix "chr"; -1 if it is absent.
function matchChromosome(name, names) {
  const normalizeName = (text) => text.toLowerCase().replace(/^chr/, "");
  const exactIndex = names.indexOf(name);
  return exactIndex < 0 ? names.map(normalizeName).indexOf(normalizeName(name)) : exactIndex;
}

// The code of the chromosome that `name` matches, or else those of all its homologs.
function matchHomologs(name) {
  const code = matchChromosome(name, data.chromosomes);
  if (code >= 0) return [code];
  const baseName = baseNames[matchChromosome(name, baseNames)];
  return [...baseNames.keys()].filter((other) => baseNames[other] === baseName);
}

// Return the decimal `mantissa`, its `exponent`, and the exponent of the `unit` if there is one.
function splitSize(text) {
  const normalizedText = text.trim().replace(/[,_](?=\d{3}(?!\d))/g, "");
  const match = /^(\d+(?:\.\d*)?|\.\d+)(?:e\+?(\d{1,2}))?\s*(([kmg]?)(?:bp?)?)$/i.exec(
    normalizedText,
  );
  const unit = match?.[3] ? UNIT_EXPONENTS[match[4].toLowerCase()] : undefined;
  return { mantissa: match?.[1], exponent: Number(match?.[2] ?? 0), unit };
}

// Shifting the decimal exponent is exact, whereas 16.7 * 1e6 need not be. NaN for no number.
const scaleSize = ({ mantissa, exponent }, unit = 0) => Number(`${mantissa}e${exponent + unit}`);

function requireWhole(basePairs, text) {
  if (Number.isInteger(basePairs)) return basePairs;
  throw new Error(`"${text}" is not a whole number of base pairs, such as 25000 or 2.5Mb.`);
}

// Parse a position, or two bounds whose unit may be written only once, as in 16.7-16.8Mb.
function parseInterval(text) {
  const [, startText = text, endText] = /^(.*?)(?:-|\u2013|\.\.)(.*)$/s.exec(text) ?? [];
  const start = splitSize(startText);
  if (endText === undefined) {
    const position = requireWhole(scaleSize(start, start.unit), text);
    return [position, position + 1];
  }
  const end = splitSize(endText);
  if (scaleSize(start) < scaleSize(end) || scaleSize(start) < MIN_BARE_POSITION) {
    start.unit ??= end.unit;
  }
  if (scaleSize(end) < MIN_BARE_POSITION) end.unit ??= start.unit;
  return [
    requireWhole(scaleSize(start, start.unit), startText),
    requireWhole(scaleSize(end, end.unit), endText),
  ];
}

function parseRegion(text) {
  const codes = matchHomologs(text.trim());
  if (codes.length) {
    const end = Math.max(...codes.map((code) => data.chromosomeEnds[code]));
    return { chrom: text.trim(), start: 0, end };
  }
  const colonIndex = text.lastIndexOf(":");
  const chrom = text.slice(0, Math.max(colonIndex, 0)).trim();
  if (colonIndex < 0 || !matchHomologs(chrom).length) {
    const example = `${baseNames[data.chrom[0]]}:${formatInteger(data.start[0])}`;
    throw new Error(`Unknown locus: ${text} is no loaded gene, and no region such as ${example}.`);
  }
  const [start, end] = parseInterval(text.slice(colonIndex + 1));
  if (end <= start) throw new Error(`The region ${text} ends before it starts.`);
  return { chrom, start, end };
}

// The extent of the rows of `genes` with this name. Case is ignored only without an exact match.
function findGene(name, genes) {
  const exactMatches = genes.filter((gene) => gene.name === name);
  const matches = exactMatches.length
    ? exactMatches
    : genes.filter((gene) => gene.name.toLowerCase() === name.toLowerCase());
  const spellings = [...new Set(matches.map((gene) => gene.name))];
  if (spellings.length > 1) {
    throw new Error(`${name} may be ${spellings.join(" or ")}. Type the name in its own case.`);
  }
  const presentMatches = matches.filter(({ chrom }) => matchHomologs(chrom).length);
  const copies = mergeIntervals(presentMatches.length ? presentMatches : matches, data.binWidth);
  if (copies.length > 1) {
    const { chrom, start, end } = copies[0];
    throw new Error(
      `${name} lies at ${formatInteger(copies.length)} separate loci. ` +
        `Specify one, as in ${name}=${chrom}:${start}-${end}.`,
    );
  }
  return copies[0];
}

function mergeIntervals(intervals, maxGap) {
  const merged = [];
  const compareIntervals = (a, b) => a.chrom.localeCompare(b.chrom) || a.start - b.start;
  for (const interval of [...intervals].sort(compareIntervals)) {
    const last = merged.at(-1);
    if (last?.chrom === interval.chrom && interval.start <= last.end + maxGap) {
      last.end = Math.max(last.end, interval.end);
    } else {
      merged.push({ ...interval });
    }
  }
  return merged;
}

// Parse the name of one of `genes`, a region such as chr2:10-11Mb, or name=region.
function parseLocus(text, genes) {
  const gene = findGene(text.trim(), genes);
  if (gene) return gene;
  const separatorIndex = text.lastIndexOf("=");
  const startsWithChromosome = (name) => name.includes("=") && text.startsWith(name);
  if (separatorIndex < 0 || baseNames.some(startsWithChromosome)) {
    return { ...parseRegion(text), name: text };
  }
  return { ...parseRegion(text.slice(separatorIndex + 1)), name: text.slice(0, separatorIndex) };
}

// On each homolog, the bead nearest the middle of a locus, among those that it overlaps.
function findCentralBeads({ chrom, start, end }) {
  const middle = Math.floor((start + end) / 2);
  const computeGap = (bead) => Math.max(data.start[bead] - middle, middle - data.end[bead] + 1);
  const overlaps = (bead) => data.end[bead] > start && data.start[bead] < Math.max(end, start + 1);
  return matchHomologs(chrom).flatMap((code) => {
    const overlapping = allBeads.filter((bead) => data.chrom[bead] === code && overlaps(bead));
    const selectNearer = (best, bead) => (computeGap(bead) < computeGap(best) ? bead : best);
    return overlapping.length ? [overlapping.reduce(selectNearer)] : [];
  });
}

function parseBed(text) {
  const genes = [];
  text.split(/\r\n?|\n/).forEach((line, k) => {
    if (/^\s*(#|track\s|browser\s)|^[\s,;"]*$/.test(line)) return;
    const separator =
      ["\t", ";", ","].find((candidate) => line.split(candidate).length > 2) ?? /\s+/;
    const fields = line
      .trim()
      .split(separator)
      .map((field) => field.replaceAll('"', "").trim());
    const [start, end] = [1, 2].map((column) => scaleSize(splitSize(fields[column] ?? "")));
    if (start <= end) {
      const [chrom, , , name] = fields;
      genes.push({
        chrom,
        start,
        end,
        name: name && name !== "." ? name : `${chrom}:${start}-${Math.max(end, start + 1)}`,
      });
    } else if (genes.length || start >= 0 || end >= 0) {
      throw new Error(`Line ${k + 1} is no chromosome, start and end.`);
    }
  });
  if (!genes.length)
    throw new Error("A BED file has a chromosome, a start and an end on each line.");
  return genes;
}
