"""False calls of `prepare` on normal maps, and its sensitivity to planted anomalies.

python benchmarks/false_calls.py [--runs N] [--seed N] [--held-out MALE_MAP ...] [--planted]

Each run draws a part of a map, a resolution and a depth. A part is the whole map, a subset of its
chromosomes, or a region of one. A subset is either read as a region of the file, or selected in
memory, where the rest of the genome cannot help.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import DATA
from samples import plant_copy_number, plant_translocation

from genome3d import ContactMap
from genome3d.bins import group_consecutive_bins
from genome3d.io import read_contacts
from genome3d.preprocessing import prepare

READ_FRACTIONS = (1, 0.3, 0.1, 0.01, 0.001)
COARSENING_FACTORS = (1, 1, 2, 4, 10)
# The smallest part of a map that is drawn, in bins.
MIN_BINS = 30
# A run may lose this fraction of its reads as outliers.
MAX_LOST_FRACTION = 0.01
SEX_CHROMOSOMES = ["X", "chrX", "Y", "chrY"]


@dataclass
class NormalMap:
    """A map without anomalies. A male one may have its sex chromosomes at x0.5."""

    path: Path
    is_male: bool = False
    options: dict[str, Any] = field(default_factory=dict)

    def read(self, region: list[str] | None = None) -> ContactMap:
        return read_contacts(self.path, region=region, **self.options)


HUMAN = NormalMap(DATA / "genomes/rao2014_GM12878_primary_genome_2500kb_hg19.cool")
MOUSE = NormalMap(DATA / "formats/mouse_float_counts_2500kb.cool", is_male=True)
# Each entry gets the same number of runs, which are spread over its maps.
MAP_GROUPS = {
    "GM12878, 2.5 Mb": [HUMAN],
    "Human .hic": [
        NormalMap(DATA / "formats/human_2500kb_v8.hic", options={"resolution": "2.5Mb"})
    ],
    "Shallow human genomes": [
        NormalMap(DATA / "formats/GM12878_2Mb.cool"),
        NormalMap(DATA / "formats/hicpro_normalized.matrix"),
    ],
    "Mouse, 2.5 Mb": [MOUSE],
    "Normalized genomes": [
        NormalMap(DATA / "nucleus/hic_WTC11_hg38_2Mb_probabilities.cool", is_male=True),
        NormalMap(DATA / "formats/cworld_mouse_NPC_chr14-16_500kb.matrix.gz"),
    ],
    "Fly": [
        NormalMap(
            DATA / "genomes/drosophila_genome_100kb_1Mb_dm6.mcool", True, {"resolution": "100kb"}
        ),
        NormalMap(DATA / "formats/drosophila_legacy_layout.mcool::/1", is_male=True),
    ],
    "Yeast, 10 kb": [NormalMap(DATA / "genomes/yeast_genome_10kb.cool")],
    "Yeast, 2 kb": [NormalMap(DATA / "genomes/yeast_W303_G1_genome_2kb.cool")],
    "Large chromosomes": [NormalMap(path) for path in sorted(DATA.glob("maps/*"))],
    "Small chromosomes": [
        NormalMap(path)
        for pattern in (
            "imaging/*RAW*",
            "replicates/*",
            "conditions/*1.txt.gz",
            "genomes/cc*.matrix",
        )
        for path in sorted(DATA.glob(pattern))
    ],
    "Normalized chromosomes": [
        NormalMap(path)
        for pattern in ("gm06990/*/chr*.txt.gz", "imaging/takei2021/*_25kb.txt.gz")
        for path in sorted(DATA.glob(pattern))
    ],
}


def thin_reads(contacts: ContactMap, fraction: float, rng: np.random.Generator) -> ContactMap:
    """Keep each read with probability `fraction`. Fractional counts are rounded first."""
    if fraction == 1:
        return contacts
    counts = contacts.counts.copy()
    counts.data = rng.binomial(np.rint(counts.data).astype(np.int64), fraction).astype(float)
    counts.eliminate_zeros()
    return contacts.with_counts(counts)


def draw_part(
    source: NormalMap, contacts: ContactMap, rng: np.random.Generator
) -> tuple[str, ContactMap]:
    """Return a description of a random part of the map, and that part."""
    chrom = contacts.bins["chrom"]
    bin_counts = chrom[contacts.coverage() > 0].value_counts()
    names = list(bin_counts.index[bin_counts >= 10])
    kinds = ["whole", "region", "subset", "subset of file"] if len(names) > 2 else ["region"] * 3
    kind = rng.choice(["whole", *kinds])
    if kind == "whole":
        return kind, contacts
    if kind == "region":
        rows = np.flatnonzero(chrom == rng.choice(names))
        min_length = min(MIN_BINS, len(rows))
        length = round(np.exp(rng.uniform(np.log(min_length), np.log(len(rows)))))
        start = rng.integers(len(rows) - length + 1)
        return f"bins {rows[start]} + {length}", contacts.select(rows[start : start + length])
    subset = rng.choice(names, rng.integers(2, min(len(names), 9)), replace=False).tolist()
    part = contacts.select(chrom.isin(subset)) if kind == "subset" else source.read(subset)
    return f"{kind} {','.join(subset)}", part


def run_trials(
    sources: list[NormalMap], n_runs: int, rng: np.random.Generator
) -> Iterator[dict[str, Any]]:
    """Yield the outcome of each run, and print those with a false call."""
    run_counts = pd.Series(rng.choice(len(sources), n_runs)).value_counts()
    for index, n_source_runs in run_counts.items():
        source = sources[index]
        contacts = source.read()
        has_reads = np.mean(contacts.counts.data % 1 == 0) > 0.5 or source is MOUSE
        for _ in range(n_source_runs):
            description, sample = draw_part(source, contacts, rng)
            factor = min(rng.choice(COARSENING_FACTORS), max(len(sample) // MIN_BINS, 1))
            if factor > 1:
                sample = sample.merge(group_consecutive_bins(sample.bins, factor)).with_scaling(
                    None
                )
            fraction = rng.choice(READ_FRACTIONS) if has_reads else 1
            outcome, calls = evaluate_run(thin_reads(sample, fraction, rng), source.is_male)
            if calls:
                name = source.path.relative_to(source.path.parents[1])
                print(f"  {name}, {description}, {factor} bins merged, {fraction:.1%}: {calls}")
            yield outcome


def evaluate_run(sample: ContactMap, is_male: bool) -> tuple[dict[str, Any], list[str]]:
    """Return the outcome of `prepare` on a normal map, and a description of each false call."""
    try:
        prepared = prepare(sample)
    except ValueError:
        return {"refused": True}, []
    bins = prepared.bins.assign(copies=prepared.copy_number)
    is_expected = is_male & bins["chrom"].isin(SEX_CHROMOSOMES) & (bins["copies"] < 1)
    altered = bins[(bins["copies"] != 1) & ~is_expected]
    segment_sizes = altered.groupby(["chrom", "copies"], observed=True).size()
    calls = [f"{chrom} x{copies} in {size} bins" for (chrom, copies), size in segment_sizes.items()]
    calls += prepared.findings.rearrangements
    calls += [" x ".join(block) for block in prepared.findings.unmeasured_blocks]
    lost_fraction = 0.0
    if prepared.findings.outlier_count:
        lost_reads = sample.counts.sum() - prepared.counts.sum()
        lost_fraction = lost_reads / (sample.coverage().sum() / 2)
    outcome = {
        "refused": False,
        "false call": bool(calls),
        "copy number": len(altered) > 0,
        "rearrangement": len(prepared.findings.rearrangements) > 0,
        "lost": lost_fraction,
    }
    if lost_fraction > MAX_LOST_FRACTION:
        calls.append(
            f"{prepared.findings.outlier_count} outliers, {lost_fraction:.1%} of the reads"
        )
    return outcome, calls


def report_false_calls(groups: dict[str, list[NormalMap]], n_runs: int, seed: int) -> None:
    tables = {
        name: pd.DataFrame(run_trials(sources, n_runs, np.random.default_rng([seed, index])))
        for index, (name, sources) in enumerate(groups.items())
    }
    tables["All"] = pd.concat(tables.values())
    print("Maps | Runs | Refused | False call | Copy number | Rearrangement | Largest loss")
    for name, runs in tables.items():
        columns = ["refused", "false call", "copy number", "rearrangement"]
        counts = " | ".join(str(int(runs[column].sum())) for column in columns)
        print(f"{name} | {len(runs)} | {counts} | {runs['lost'].max():.2%}")


def report_planted_cases(seed: int) -> None:
    """Print how many of the anomalies of samples.py are found at each depth."""
    rng = np.random.default_rng(seed)
    human = HUMAN.read()
    mouse = MOUSE.read()
    translocated = plant_translocation(human)[0]
    for fraction in (1, 0.01, 0.001, 0.0001):
        missed = []
        cases = [("human", human, chrom) for chrom in ("4", "18", "19")]
        cases += [("mouse", mouse, chrom) for chrom in ("3", "11")]
        for name, contacts, chrom in cases:
            for copies in (0.5, 1.5):
                sample = thin_reads(plant_copy_number(contacts, chrom, copies), fraction, rng)
                called = prepare(sample).copy_number[contacts.bins["chrom"] == chrom]
                if np.median(called) != copies:
                    missed.append(f"{name} {chrom} x{copies} (called x{np.median(called):g})")
        male = prepare(thin_reads(mouse, fraction, rng))
        x_copies = np.median(male.copy_number[mouse.bins["chrom"] == "X"])
        prepared = prepare(thin_reads(translocated, fraction, rng))
        print(f"{fraction:.2%} of the reads: the male X is x{x_copies:g}; missed {missed}")
        print(f"  translocation: {prepared.findings.rearrangements}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100, help="for each group of maps")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--held-out", type=Path, nargs="+", help="male maps to use instead")
    parser.add_argument("--planted", action="store_true", help="measure the sensitivity instead")
    arguments = parser.parse_args()
    if arguments.planted:
        report_planted_cases(arguments.seed)
        return
    groups = MAP_GROUPS
    if arguments.held_out:
        groups = {path.name: [NormalMap(path, is_male=True)] for path in arguments.held_out}
    report_false_calls(groups, arguments.runs, arguments.seed)


if __name__ == "__main__":
    main()
