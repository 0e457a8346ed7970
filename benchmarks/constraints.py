"""The cost of constraints on the real yeast genome, and their effect on a simulation's error.

python benchmarks/constraints.py [DATA_DIRECTORY]    # by default ../shared/data
"""

import sys
import time
from pathlib import Path

import numpy as np
from scipy.spatial.distance import pdist
from sklearn.base import clone

from genome3d import ContactMap, MaxLikelihood3D, MetricMDS, NonMetricMDS, PoissonModel, Structure
from genome3d.constraints import ChainLength, ExcludedVolume, Nucleus
from genome3d.datasets import make_helix, simulate_counts
from genome3d.extending import IterativeEstimator
from genome3d.io import read_contacts, read_structure
from genome3d.metrics import procrustes_error
from genome3d.preprocessing import prepare

MAX_TIME_RATIO = 200  # Of a constrained to an unconstrained fit.
SEEDS = range(20)  # One simulated map each.
IPOPT_MAP_COUNT = 3  # The number of those maps on which the solvers are compared.
METHODS = {
    "PM1": PoissonModel(),
    "PM2": PoissonModel(fit_alpha=True),
    "MDS1": MetricMDS(weighted=False),
    "MDS2": MetricMDS(),
    "NMDS": NonMetricMDS(),
    "3DMax": MaxLikelihood3D(),
}


def time_fit(
    model: IterativeEstimator, contacts: ContactMap, **parameters: object
) -> tuple[IterativeEstimator, float]:
    """Return a fitted clone, and its CPU seconds on one thread."""
    start_time = time.process_time()
    fitted_model = clone(model).set_params(n_threads=1, **parameters).fit(contacts)
    return fitted_model, time.process_time() - start_time


def compare_on_simulations(truth: Structure) -> None:
    """Print each method's error with and without true constraints, and the solvers' loss gap."""
    first_beads, second_beads = truth.bonds().T
    bond_lengths = np.linalg.norm(truth.coords[first_beads] - truth.coords[second_beads], axis=1)
    constraints = [
        Nucleus(np.linalg.norm(truth.coords, axis=1).max()),
        ChainLength(bond_lengths.min(), bond_lengths.max()),
        ExcludedVolume(pdist(truth.coords).min()),
    ]
    maps = [simulate_counts(truth, beta=0.01, random_state=seed) for seed in SEEDS]
    print("method  error free  constrained  worst ratio  IPOPT/L-BFGS loss: median, worst gap")
    for name, model in METHODS.items():
        unconstrained_errors = np.empty(len(maps))
        constrained_errors = np.empty(len(maps))
        loss_gaps = []
        for index, contacts in enumerate(maps):
            unconstrained_fit, _ = time_fit(model, contacts)
            constrained_fit, _ = time_fit(model, contacts, constraints=constraints)
            unconstrained_errors[index] = procrustes_error(truth, unconstrained_fit.coords_)
            constrained_errors[index] = procrustes_error(truth, constrained_fit.coords_)
            if index < IPOPT_MAP_COUNT:
                ipopt_fit, _ = time_fit(model, contacts, solver="ipopt")
                loss_gaps.append(abs(ipopt_fit.loss_ / unconstrained_fit.loss_ - 1))
        print(
            f"{name:6}  {unconstrained_errors.mean():10.4f}  {constrained_errors.mean():11.4f}  "
            f"{(constrained_errors / unconstrained_errors).max():11.3f}  "
            f"{np.median(loss_gaps):.0e}, {max(loss_gaps):.0e}"
        )


def time_on_yeast(path: Path) -> float:
    """Print each method's times; return the highest ratio of constrained to unconstrained time."""
    contacts = prepare(read_contacts(path))
    ratios = []
    print("method  free (s)  preset (s)  ratio")
    for name, model in METHODS.items():
        # Compile the kernels before timing.
        time_fit(model, simulate_counts(make_helix(30)), constraints=ChainLength(1, 1))
        _, unconstrained_time = time_fit(model, contacts)
        _, constrained_time = time_fit(model, contacts, constraints="yeast")
        ratios.append(constrained_time / unconstrained_time)
        print(f"{name:6}  {unconstrained_time:8.2f}  {constrained_time:10.2f}  {ratios[-1]:5.1f}")
    return max(ratios)


def main() -> None:
    default_directory = Path(__file__).resolve().parents[2] / "shared" / "data"
    data_directory = Path(sys.argv[1]) if len(sys.argv) > 1 else default_directory
    ratio = time_on_yeast(data_directory / "genomes" / "yeast_genome_10kb.cool")
    genome = read_structure(data_directory / "simulated" / "yeast_structure_10kb.tsv")
    compare_on_simulations(Structure(genome.coords[:350], genome.bins[:350]))
    if ratio > MAX_TIME_RATIO:
        sys.exit(f"Constraints took {ratio:.0f} times as long; the limit is {MAX_TIME_RATIO}.")


if __name__ == "__main__":
    main()
