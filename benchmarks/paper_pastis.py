"""The experiments of Varoquaux et al. 2014, as tables and figures. See docs/papers.md."""

from argparse import Namespace
from itertools import combinations, product
from typing import Any

import numpy as np
from experiments import (
    AUTOSOMES,
    Models,
    fit_all,
    read_gm06990,
    run_experiments,
    truncate_to_shared_bins,
    write_report,
)
from scipy.spatial.distance import pdist, squareform

from genome3d import (
    ChromSDE,
    ContactMap,
    MetricMDS,
    NonMetricMDS,
    PoissonModel,
    PopulationModel,
    Structure,
)
from genome3d.datasets import simulate_counts
from genome3d.io import read_contacts, read_structure
from genome3d.metrics import distance_error, dscc, procrustes_error, snr
from genome3d.preprocessing import Coarsen, prepare

# The Poisson models have one setting: the paper's likelihood includes the zeros.
MODELS: Models = {
    ("MDS1", "paper"): MetricMDS(weighted=False, zeros="ignore"),
    ("MDS1", "default"): MetricMDS(weighted=False),
    ("MDS2", "paper"): MetricMDS(zeros="ignore"),
    ("MDS2", "default"): MetricMDS(),
    ("NMDS", "paper"): NonMetricMDS(zeros="ignore"),
    ("NMDS", "default"): NonMetricMDS(),
    ("PM1", "default"): PoissonModel(),
    ("PM2", "default"): PoissonModel(fit_alpha=True),
}
# On real maps, our own default method is compared too.
REAL: Models = MODELS | {("Population", "default"): PopulationModel()}
CHROMSDE: Models = {
    ("ChromSDE", "paper"): ChromSDE(zeros="ignore"),
    ("ChromSDE", "default"): ChromSDE(),
}
ALL_BETAS = [*np.arange(1, 11) / 100, 0.15, *np.arange(2, 8) / 10]
RESOLUTIONS = {"1 Mb": 10, "500 kb": 5, "200 kb": 2, "100 kb": 1}


def simulate(options: Namespace, models: Models, *grid: Any) -> list[dict[str, Any]]:
    """Fit counts from the yeast model for each alpha, beta and seed of the grid."""
    truth, rows = read_structure(options.data / "simulated" / "yeast_structure_10kb.tsv"), []
    for alpha, beta, seed in product(*grid):
        contacts = simulate_counts(truth, alpha=alpha, beta=beta, random_state=seed)
        case = {"alpha": alpha, "beta": beta, "seed": seed}
        case["SNR"] = snr(contacts, squareform(beta * pdist(truth.coords) ** alpha))
        for model, summary in fit_all(models, contacts):
            errors = {
                "error": procrustes_error(truth, model.coords_),
                "distance error": distance_error(truth, model.coords_),
            }
            rows.append(case | summary | errors)
    return rows


def coverage(options: Namespace) -> None:
    betas, seeds = (ALL_BETAS, range(10)) if options.full else ([0.01, 0.03, 0.1, 0.7], [0])
    rows = simulate(options, MODELS | CHROMSDE, [-3.0], betas, seeds)
    write_report(
        rows, options.out / "figure1", "beta", ["error", "distance error", "SNR"], log_x=True
    )


def wrong_alpha(options: Namespace) -> None:
    betas = [0.4, 0.5, 0.6, 0.7] if options.full else [0.5]
    rows = simulate(options, MODELS, [-4.0, -3.5, -3.0, -2.5, -2.0], betas, [0])
    write_report(rows, options.out / "figure2", "alpha", ["error"])


def compute_agreement(first: Any, second: Any) -> dict[str, float]:
    return {"correlation": dscc(first, second), "error": procrustes_error(first, second)}


def compare_maps(label: str, first: ContactMap, second: ContactMap) -> list[dict[str, Any]]:
    fits = zip(fit_all(REAL, first), fit_all(REAL, second), strict=True)
    return [
        {"data": label}
        | one.summary
        | compute_agreement(*truncate_to_shared_bins(one.model, other.model))
        for one, other in fits
    ]


def read_gm12878(options: Namespace, library: str, factor: int) -> ContactMap:
    name = f"rao2014_GM12878_{library}_chr21_100kb_hg19.txt.gz"
    contacts = read_contacts(options.data / "replicates" / name)
    return prepare(Coarsen(factor).fit_transform(contacts), "ice")


def replicates(options: Namespace) -> None:
    rows = []
    for number in AUTOSOMES:
        maps = (
            read_gm06990(options.data, f"{name}_yaffe_tanay", number)
            for name in ("hindiii", "ncoi")
        )
        rows += [row | {"chromosome": number} for row in compare_maps("enzymes", *maps)]
    for label, factor in RESOLUTIONS.items():
        maps = (read_gm12878(options, library, factor) for library in ("primary", "replicate"))
        rows += compare_maps(label, *maps)
    write_report(rows, options.out / "table1", "data", ["correlation", "error"])


def downsample(fine: Structure, coarse: Structure) -> np.ndarray:
    """Average the beads whose middles lie in each coarse bin."""
    middle = (fine.bins["start"] + fine.bins["end"]).to_numpy()[fine.placed] / 2
    group = np.searchsorted(coarse.bins["start"], middle, side="right") - 1
    sizes = np.bincount(group, minlength=len(coarse))
    sums = [np.bincount(group, axis, len(coarse)) for axis in fine.coords[fine.placed].T]
    return np.transpose(sums / np.where(sizes > 0, sizes, np.nan))


def resolutions(options: Namespace) -> None:
    rows = []
    for library in ("primary", "replicate"):
        fits = {
            label: list(fit_all(REAL, read_gm12878(options, library, factor)))
            for label, factor in RESOLUTIONS.items()
        }
        for low, high in combinations(fits, 2):
            for coarse, fine in zip(fits[low], fits[high], strict=True):
                averaged = downsample(fine.model.structure_, coarse.model.structure_)
                case = {"library": library, "coarse": low, "fine": high}
                rows.append(case | fine.summary | compute_agreement(coarse.model.coords_, averaged))
    write_report(rows, options.out / "table2", "library", ["correlation", "error"])


if __name__ == "__main__":
    run_experiments(__doc__, coverage, wrong_alpha, replicates, resolutions)
