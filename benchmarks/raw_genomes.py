"""The single-structure estimators on raw maps, and the orientation of weakly coupled homologs.

python benchmarks/raw_genomes.py [--only NAME ...] [--genome PATH ...] [--figure OUT.png]
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA, compute_error, draw_counts
from matplotlib.figure import Figure
from scipy.stats import spearmanr
from sklearn.base import clone

from genome3d import (
    ContactMap,
    DiploidModel,
    MaxLikelihood3D,
    MetricMDS,
    NonMetricMDS,
    PoissonModel,
    ShortestPathMDS,
)
from genome3d.datasets import make_globule, simulate_phasing
from genome3d.io import read_contacts
from genome3d.preprocessing import prepare

MODELS = {
    "3DMax": MaxLikelihood3D(),
    "PM2": PoissonModel(fit_alpha=True),
    "MDS2": MetricMDS(),
    "NMDS": NonMetricMDS(),
    "ShRec3D": ShortestPathMDS(),
}
GENOMES = {
    "human": "rao2014_GM12878_primary_genome_2500kb_hg19.cool",
    "fly": "drosophila_genome_100kb_1Mb_dm6.mcool::/resolutions/100000",
    "yeast": "yeast_genome_10kb.cool",
}
HOMOLOG_SEEDS = range(100, 130)
# The range of the distance between the homologs' centers, in radii of gyration.
HOMOLOG_SEPARATIONS = (2.6, 4.0)


def compute_shared_error(first: np.ndarray, second: np.ndarray) -> float:
    is_placed = ~np.isnan(first[:, 0])
    return compute_error(first[is_placed], second[is_placed])


def correlate_radius(coords: np.ndarray, contacts: ContactMap) -> float:
    """Return the Spearman correlation of the distance from the centroid with the raw coverage."""
    radius = np.linalg.norm(coords - np.nanmean(coords, axis=0), axis=1)
    return spearmanr(radius, contacts.coverage(), nan_policy="omit")[0]


def compute_chromosome_size(coords: np.ndarray, contacts: ContactMap) -> float:
    """Return the median radius of gyration of a chromosome over that of the genome."""
    table = pd.DataFrame(coords)
    variances = table.groupby(contacts.bins["chrom"], observed=True).var(ddof=0)
    return np.sqrt(variances.sum(axis=1, skipna=False).median() / table.var(ddof=0).sum())


def fit_genomes(options: Namespace) -> None:
    paths = {name: f"{DATA}/genomes/{file_name}" for name, file_name in GENOMES.items()}
    paths |= {Path(path).stem: path for path in options.genome}
    figure = Figure(figsize=(3 * len(MODELS), 3 * len(paths)), layout="constrained")
    axes = iter(figure.subplots(len(paths), len(MODELS)).flat)
    print(
        "| Map | Method | Error | Correlation | Alpha | Size | Bare: error | correlation | alpha |"
    )
    for genome, path in paths.items():
        contacts = read_contacts(path)
        prepared = prepare(contacts)
        for method, model in MODELS.items():
            reference = clone(model).fit(prepared).coords_
            raw = clone(model).fit(contacts)
            bare = clone(model).fit(np.asarray(contacts))
            values = [
                compute_shared_error(reference, raw.coords_),
                correlate_radius(raw.coords_, contacts),
                raw.alpha_,
                compute_chromosome_size(raw.coords_, contacts),
                compute_shared_error(reference, bare.coords_),
                correlate_radius(bare.coords_, contacts),
                bare.alpha_,
            ]
            cells = " | ".join(f"{value:.2f}" for value in values)
            status = "" if raw.converged_ and bare.converged_ else ", not converged"
            print(f"| {genome} | {method}{status} | {cells} |", flush=True)
            panel = next(axes)
            colors = contacts.bins["chrom"].cat.codes % 20
            panel.scatter(*raw.coords_.T[:2], c=colors, cmap="tab20", s=4)
            panel.set(title=f"{genome}, {method}", aspect="equal")
    if options.figure:
        figure.savefig(options.figure)


def compare_alpha_search(options: Namespace) -> None:
    """Compare ShRec3D's built-in search with the best `score` of its grid."""
    maps = {
        "GM12878 chr1": read_contacts(DATA / "genomes" / GENOMES["human"], region="1"),
        "HCT116 chr1": read_contacts(min((DATA / "conditions").iterdir())),
    }
    for name, contacts in maps.items():
        prepared = prepare(contacts)
        alphas = ["auto", *np.arange(1, 21) / 10]
        models = [ShortestPathMDS(alpha).fit(prepared) for alpha in alphas]
        deviances = np.array([-model.score(prepared) for model in models])
        print(
            f"{name}: alpha {models[0].alpha_} has {deviances[0] / deviances.min():.2f} times the "
            f"deviance of alpha {models[deviances.argmin()].alpha_}"
        )


def fit_homologs(options: Namespace) -> None:
    """Fit two globules of 200 bins from 1.5 million reads, with 10% of their ends phased."""
    errors = []
    separations = np.linspace(*HOMOLOG_SEPARATIONS, len(HOMOLOG_SEEDS))
    for seed, separation in zip(HOMOLOG_SEEDS, separations, strict=True):
        globules = [make_globule(200, random_state=2 * seed + index).coords for index in (0, 1)]
        first, second = (coords - coords.mean(axis=0) for coords in globules)
        offset = [separation * np.sqrt(first.var(axis=0).sum()), 0, 0]
        truth = np.vstack([first, second + offset])
        contacts = ContactMap(draw_counts(truth, seed, per_bin=7500), lengths=[200, 200])
        model = DiploidModel().fit(simulate_phasing(contacts, random_state=seed))
        errors.append(compute_error(truth, model.coords_))
    print("Joint errors of the homologs, by increasing separation:", np.round(errors, 3))


if __name__ == "__main__":
    experiments = {"genomes": fit_genomes, "search": compare_alpha_search, "homologs": fit_homologs}
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=experiments, default=experiments)
    parser.add_argument("--genome", nargs="+", default=[], help="Further raw genomes.")
    parser.add_argument("--figure", help="A file for the projections of the genomes.")
    arguments = parser.parse_args()
    for experiment in arguments.only:
        experiments[experiment](arguments)
