"""Errors against known structures, and dSCC on the 3DMax paper's data.

python benchmarks/accuracy.py [SEEDS]
"""

import sys

import numpy as np
from common import DATA, compute_error, draw_counts, fit_oracle, make_confined_walk, read_yeast

from genome3d import MaxLikelihood3D, MetricMDS, NonMetricMDS, PoissonModel, ShortestPathMDS
from genome3d.datasets import make_globule, make_helix
from genome3d.io import read_contacts
from genome3d.metrics import dscc

FIRST_SEED = 100


def make_open_walk(n_beads, seed):
    steps = np.random.default_rng(seed).normal(size=(n_beads, 3))
    return np.cumsum(steps / np.linalg.norm(steps, axis=1, keepdims=True), axis=0)


CASES = {
    **{
        f"yeast, {n} beads, beta {beta}": (lambda _, n=n: read_yeast(n).coords, {"beta": beta})
        for n in (350, 1216)
        for beta in (0.01, 0.1, 0.7)
    },
    "globule, 500 beads, 100 counts each": (
        lambda seed: make_globule(500, random_state=seed).coords,
        {"per_bin": 100},
    ),
    "confined walk, 500 beads, 500 counts each": (
        lambda seed: make_confined_walk(500, seed),
        {"per_bin": 500},
    ),
    "helix, 300 beads, 1,000 counts each": (
        lambda _: make_helix(300, turns=9).coords,
        {"per_bin": 1000},
    ),
    "open walk, 300 beads, 20,000 counts each": (
        lambda seed: make_open_walk(300, seed),
        {"per_bin": 20_000},
    ),
}


def compare_with_oracle(seeds):
    print("| Simulation | Error | Oracle | Within bound |\n|---|---|---|---|")
    for name, (make, depth) in CASES.items():
        errors = []
        for seed in seeds:
            truth = make(seed)
            counts = draw_counts(truth, seed, **depth)
            has_counts = counts.any(axis=0)
            best = fit_oracle(truth[has_counts], counts[np.ix_(has_counts, has_counts)])
            errors.append(
                (
                    compute_error(truth, PoissonModel().fit(counts).coords_),
                    compute_error(truth[has_counts], best),
                )
            )
        fitted, best = np.transpose(errors)
        within = (fitted <= 1.25 * best + 0.003).sum()
        print(f"| {name} | {fitted.mean():.3f} | {best.mean():.3f} | {within} of {len(seeds)} |")


def evaluate_other_methods(seeds):
    truth = read_yeast().coords
    max_error = max(
        abs(
            PoissonModel(fit_alpha=True).fit(draw_counts(shape, seed, alpha, beta=0.1)).alpha_
            - alpha
        )
        for alpha in (-4, -3.5, -3, -2.5, -2)
        for shape in (truth, truth[:350])
        for seed in seeds[:2]
    )
    print(f"Largest error of a fitted alpha from -4 to -2: {max_error:.3f}")
    methods = MetricMDS(), MetricMDS(weighted=False), NonMetricMDS(), MaxLikelihood3D()
    for model in (*methods, ShortestPathMDS()):
        max_error = max(
            compute_error(truth, model.fit(draw_counts(truth, seed, beta=0.1)).coords_)
            for seed in seeds
        )
        print(f"Largest error on 1,216 beads at beta 0.1, {model}: {max_error:.3f}")
    for enzyme in ("hindiii", "ncoi"):
        directory = DATA / "gm06990" / f"{enzyme}_yaffe_tanay"
        maps = [read_contacts(directory / f"chr{number}.txt.gz") for number in range(1, 23)]
        mean = np.mean(
            [dscc(contacts, MaxLikelihood3D().fit(contacts).coords_) for contacts in maps]
        )
        print(f"Mean dSCC of MaxLikelihood3D() on GM06990 {enzyme}: {mean:.4f}")


if __name__ == "__main__":
    seeds = range(FIRST_SEED, FIRST_SEED + int(sys.argv[1] if len(sys.argv) > 1 else 5))
    compare_with_oracle(seeds)
    evaluate_other_methods(seeds)
