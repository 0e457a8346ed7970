"""The experiments of Oluwadare et al. 2018, as tables and figures. See docs/papers.md."""

import resource
import sys
from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor
from itertools import combinations, product
from multiprocessing import get_context
from typing import Any

import numpy as np
import pandas as pd
from experiments import (
    AUTOSOMES,
    Models,
    fit_all,
    read_gm06990,
    run_experiments,
    truncate_to_shared_bins,
    write_report,
)
from scipy.spatial.distance import pdist
from sklearn.base import clone

from genome3d import (
    ChromSDE,
    ContactThresholdModel,
    LorentzianMDS,
    MaxLikelihood3D,
    PoissonModel,
    PosteriorSampler,
    ShortestPathMDS,
)
from genome3d.datasets import make_globule, simulate_counts
from genome3d.metrics import compute_ranks, dpcc, dscc
from genome3d.preprocessing import ICE

PAPER_3DMAX = MaxLikelihood3D(zeros="ignore", init="random", solver="gradient", tol=1e-4)
MODELS: Models = {
    ("3DMax", "paper"): PAPER_3DMAX,
    ("3DMax", "default"): MaxLikelihood3D(),
    ("3DMax1", "paper"): clone(PAPER_3DMAX).set_params(solver="adagrad"),
    ("LorDG", "paper"): LorentzianMDS(zeros="ignore", cap_weights=False),
    ("LorDG", "default"): LorentzianMDS(),
    ("ChromSDE", "paper"): ChromSDE(zeros="ignore"),
    ("ChromSDE", "default"): ChromSDE(),
    ("MOGEN", "paper"): ContactThresholdModel(max_distance=5**0.5),
    ("MOGEN", "default"): ContactThresholdModel(),
    ("ShRec3D", "default"): ShortestPathMDS(),
    ("MCMC5C", "default"): PosteriorSampler(
        fit_alpha=True, likelihood="gaussian", n_samples=4, n_warmup=10
    ),
    ("PM2", "default"): PoissonModel(fit_alpha=True),
}
HINDIII, NCOI = "hindiii_yaffe_tanay", "ncoi_yaffe_tanay"


def get_scored_coords(model: Any) -> np.ndarray:
    """A sampler is judged by a sample, and not by the optimum that it starts from."""
    return model.ensemble_[-1] if isinstance(model, PosteriorSampler) else model.coords_


def methods(options: Namespace) -> None:
    rows, between = [], []
    for number in AUTOSOMES:
        fits = {}
        for version in (HINDIII, NCOI, "hindiii_ice", "hindiii_scn"):
            contacts = read_gm06990(options.data, version, number)
            fits[version] = list(fit_all(MODELS, contacts))
            for model, summary in fits[version]:
                coords = get_scored_coords(model)
                scores = {
                    "dSCC": dscc(contacts, coords),
                    "dPCC": dpcc(contacts, coords, alpha=model.alpha_),
                }
                rows.append({"data": version, "chromosome": number} | summary | scores)
        for one, other in zip(fits[HINDIII], fits[NCOI], strict=True):
            score = dscc(*truncate_to_shared_bins(one.model, other.model))
            between.append({"chromosome": number, "dSCC": score} | one.summary)
    for version in (HINDIII, NCOI):
        version_rows = [row for row in rows if row["data"] == version]
        write_report(
            version_rows, options.out / f"figure5_{version}", "chromosome", ["dSCC", "dPCC"]
        )
    write_report(between, options.out / "between_enzymes", "chromosome", ["dSCC"])
    write_report(rows, options.out / "table8", "data", ["dSCC", "dPCC", "seconds"])


def search_alpha(contacts: Any) -> float:
    return MaxLikelihood3D(zeros="ignore").fit(contacts).alpha_


def learning_rate(options: Namespace) -> None:
    rows = []
    for number in AUTOSOMES:
        contacts = read_gm06990(options.data, HINDIII, number)
        base = clone(PAPER_3DMAX).set_params(alpha=search_alpha(contacts))
        models = {
            ("constant rate", "paper"): clone(base).set_params(half_life=np.inf),
            ("halving rate", "paper"): base,
            ("AdaGrad", "paper"): clone(base).set_params(solver="adagrad"),
            ("L-BFGS", "default"): MaxLikelihood3D(alpha=base.alpha),
        }
        for model, summary in fit_all(models, contacts):
            scores = {"dSCC": dscc(contacts, model.coords_), "iterations": model.n_iter_}
            rows.append({"data": HINDIII, "chromosome": number} | summary | scores)
    write_report(rows, options.out / "figure2", "chromosome", ["dSCC", "iterations"])
    write_report(
        rows, options.out / "table2", "data", ["dSCC", "iterations", "seconds", "converged"]
    )


def consistency(options: Namespace) -> None:
    rows = []
    for number in AUTOSOMES:
        contacts = read_gm06990(options.data, HINDIII, number)
        shared = {"alpha": search_alpha(contacts), "n_init": 50 if options.full else 5}
        models = {
            key: clone(MODELS[key]).set_params(**shared) for key in MODELS if key[0] == "3DMax"
        }
        for model, summary in fit_all(models, contacts):
            score = np.mean([dscc(*pair) for pair in combinations(model.ensemble_, 2)])
            rows.append({"chromosome": number, "dSCC": score} | summary)
    write_report(rows, options.out / "figure6", "chromosome", ["dSCC"])
    print(pd.DataFrame(rows).groupby("setting")["dSCC"].agg(["mean", "min"]).round(3))


def trussart(options: Namespace) -> None:
    """The score is the mean Spearman correlation of distances with the 100 true models."""
    directory = options.data / "simulated"
    table = pd.read_csv(directory / "trussart2015_150_TAD_set0_true_models.tsv.gz", sep="\t")
    truths = [compute_ranks(pdist(model[["x", "y", "z"]])) for _, model in table.groupby("model")]
    maps = {
        noise: ICE().fit_transform(
            np.loadtxt(directory / f"trussart2015_150_TADlike_alpha_{noise}_set0.txt")
        )
        for noise in (50, 150)
    }

    def score(models: Models, noise: int) -> list[dict[str, Any]]:
        rows = []
        for model, summary in fit_all(models, maps[noise]):
            to_truth = np.corrcoef(compute_ranks(pdist(get_scored_coords(model))), truths)[
                0, 1:
            ].mean()
            scores = {
                "dSCC to truth": to_truth,
                "dSCC to map": dscc(maps[noise], get_scored_coords(model)),
            }
            rows.append({"noise": noise} | summary | scores)
        return rows

    # From random starts, the paper keeps the structure of an ensemble that fits the map best.
    ensembles = {
        key: clone(model).set_params(n_init=50 if options.full else 5)
        if model.get_params().get("init") == "random"
        else model
        for key, model in MODELS.items()
    }
    rows = [row for noise in maps for row in score(ensembles, noise)]
    write_report(rows, options.out / "figure4", "noise", ["dSCC to truth", "fitted alpha"])
    rows = []
    for alpha, noise in product([0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 1.0, 1.5, 2.0], maps):
        models = {
            key: clone(ensembles[key]).set_params(alpha=alpha)
            for key in MODELS
            if key[0] == "3DMax"
        }
        rows += score(models, noise)
    write_report(rows, options.out / "tables3_4", "fitted alpha", ["dSCC to truth", "dSCC to map"])


def fit_large_chromsde() -> dict[str, Any]:
    contacts = simulate_counts(make_globule(2000), counts_per_bin=1e6)
    ((_, summary),) = fit_all({("ChromSDE", "default"): ChromSDE()}, contacts)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return {"bins": len(contacts), "peak MB": megabytes} | summary


def memory(options: Namespace) -> None:
    """The peak of a fresh process that simulates a map with hardly a zero, and fits it."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        row = pool.submit(fit_large_chromsde).result()
    write_report([row], options.out / "chromsde_memory", "bins", ["peak MB", "seconds"])


if __name__ == "__main__":
    run_experiments(__doc__, methods, learning_rate, consistency, trussart, memory)
