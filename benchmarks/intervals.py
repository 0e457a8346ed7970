"""How often the 95% confidence intervals of `genome3d measure` cover the truth.

The truth is the fit of a real map, from which Poisson counts are drawn at several depths.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from common import DATA

from genome3d import ContactMap, PoissonModel, PopulationModel, Structure, analysis
from genome3d.datasets import make_globule, simulate_counts
from genome3d.io import read_contacts
from genome3d.preprocessing import prepare
from genome3d.reliability import bootstrap

READS_PER_BIN = (1_000, 10_000, 100_000)
RESAMPLE_COUNT = 10
PAIR_COUNT = 4000
# The file and the options of `read_contacts` for each truth.
MAPS = {
    "IMR90 chr21, 200 kb": (
        "imaging/rao2014_IMR90_chr21_100kb_hg19.RAWobserved.txt",
        {"resolution": "200kb"},
    ),
    "GM12878 chr13 to chr17, 2.5 Mb": (
        "genomes/rao2014_GM12878_primary_genome_2500kb_hg19.cool",
        {"region": ["13", "14", "15", "16", "17"]},
    ),
    "GM12878 chr20, 250 kb": ("maps/rao2014_chr20_25kb_hg19.txt.gz", {"resolution": "250kb"}),
    "Fly genome, 1 Mb": ("genomes/drosophila_genome_100kb_1Mb_dm6.mcool", {"resolution": "1Mb"}),
    "Yeast genome, 40 kb": ("genomes/yeast_genome_10kb.cool", {"resolution": "40kb"}),
}


def sample_pairs(structure: Structure) -> pd.DataFrame:
    """Return pairs of placed bins with log-uniform separations."""
    rng = np.random.default_rng(0)
    bins = structure.bins[structure.count_model.placed].reset_index(drop=True)
    offsets = (len(bins) ** rng.random(PAIR_COUNT)).astype(int)
    rows = rng.integers(len(bins) - offsets)
    first = bins.iloc[rows].add_suffix("1").reset_index(drop=True)
    return first.join(bins.iloc[rows + offsets].add_suffix("2").reset_index(drop=True))


def compute_coverage(fit: Structure, truth: Structure) -> dict[str, float]:
    """Return the percentage of the intervals of `fit` that contain the values of `truth`."""
    pairs = sample_pairs(truth)
    actual = analysis.distances(fit, pairs).dropna(subset="distance")
    expected = analysis.distances(truth, pairs)["distance"][actual.index]
    coverage = {
        "half-width": 100 * np.log(actual["ci_high"] / actual["distance"]).median(),
        "distance": 100 * expected.between(actual["ci_low"], actual["ci_high"]).mean(),
    }
    actual_tracks = analysis.measure_bins(fit)
    expected_tracks = analysis.measure_bins(truth)
    for name in ("radial", "local_radius"):
        bounds = (actual_tracks[f"{name}_ci_low"], actual_tracks[f"{name}_ci_high"])
        is_defined = expected_tracks[name].notna() & bounds[0].notna()
        coverage[name] = 100 * expected_tracks[name].between(*bounds)[is_defined].mean()
    return coverage


def simulate_populations(names: list[str]) -> None:
    """Print the coverage of the default method for the maps whose names contain one of `names`."""
    rng = np.random.default_rng(0)
    for name, (path, options) in MAPS.items():
        if names and not any(part in name for part in names):
            continue
        estimator = PopulationModel().fit(read_contacts(DATA / path, **options))
        truth = estimator.structure_
        means = np.triu(np.nan_to_num(estimator.predict_contacts()))
        for depth in READS_PER_BIN:
            counts = rng.poisson(means * depth * len(means) / means.sum())
            contacts = prepare(ContactMap(counts, bins=truth.bins))
            fit = bootstrap(PopulationModel(), contacts, RESAMPLE_COUNT).structure
            print_row(f"{name}, {depth:,} reads per bin", compute_coverage(fit, truth))


def simulate_single_structures() -> None:
    """Print the coverage of the Poisson method on counts from one structure."""
    for seed, depth in enumerate(READS_PER_BIN):
        globule = make_globule(150, random_state=seed)
        contacts = simulate_counts(globule, counts_per_bin=depth, random_state=seed)
        fit = bootstrap(PoissonModel(), contacts, RESAMPLE_COUNT).structure
        truth = fit.with_coords(globule.coords / np.median(globule.steps()))
        truth.count_model = fit.count_model
        print_row(f"One globule, {depth:,} reads per bin", compute_coverage(fit, truth))


def hold_out_libraries() -> None:
    """Print the coverage of the fit of a third HCT116 library, with and without a replicate."""
    for condition in ("untreated", "auxin"):
        paths = sorted(DATA.glob(f"conditions/*{condition}*"))
        first, second, third = (prepare(read_contacts(path)) for path in paths)
        held_out = PopulationModel().fit(second).structure_
        for replicates in ([], [third]):
            fit = bootstrap(PopulationModel(), first, RESAMPLE_COUNT, replicates=replicates)
            label = f"HCT116 {condition}, library 2 held out, {len(replicates)} replicate(s)"
            print_row(label, compute_coverage(fit.structure, held_out))


def print_row(label: str, coverage: dict[str, float]) -> None:
    """Print one row of the table."""
    values = ", ".join(f"{name} {value:.1f}%" for name, value in coverage.items())
    print(f"{label}: {values}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    simulate_populations(sys.argv[1:])
    if not sys.argv[1:]:
        simulate_single_structures()
        hold_out_libraries()
