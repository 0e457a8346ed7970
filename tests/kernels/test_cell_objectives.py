"""The objectives of cells and homologs against plain NumPy, and against finite differences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import pdist, squareform

from genome3d import DiploidContacts
from genome3d._data.levels import build_connected_level
from genome3d._kernels.formulas.physical import excluded_volume_term
from genome3d._kernels.rows.neighbor_grid import NeighborGrid
from genome3d._kernels.threads import ThreadPool
from genome3d._models.diploid.level import build_diploid_level
from genome3d._models.diploid.objective import DiploidObjective
from genome3d._models.single_cell.model import CellPolymerModel
from genome3d._models.single_cell.objective import CellLoss, CellObjective
from genome3d._models.structure.losses import NegativeBinomialLoss, PoissonLoss
from genome3d._models.structure.objective import pack_variables
from genome3d._solvers.context import open_context
from genome3d.datasets import make_genome, simulate_cell, simulate_counts, simulate_phasing

GENOME = make_genome([14, 9, 14, 9], random_state=1)
N_BINS = 23
PHASING_RATE = np.linspace(0.1, 0.7, N_BINS)
READS = simulate_phasing(simulate_counts(GENOME, counts_per_bin=300), PHASING_RATE)


def build_level(reads, single_copy=()):
    pooled, rows = build_connected_level(reads.pooled())
    return build_diploid_level(reads, pooled, rows, reads.copies(single_copy))


def make_perturbed_variables(objective, rows, seed):
    rng = np.random.default_rng(seed)
    x = objective.make_variables(GENOME.coords[rows], objective.loss.alpha)
    variables = objective.layout.get_views(x)
    variables.coords += rng.normal(0, 0.15, (4, len(rows))).T
    if objective.loss.fit_bias:
        variables.log_bias[:] = rng.normal(0, 0.2, N_BINS)[rows % N_BINS]
    return x


@given(st.integers(2, 300), st.sampled_from([0.3, 3, 100]), st.integers(0, 99))
def test_neighbor_grid_matches_sum_over_all_pairs(n_beads, x_scale, seed):
    table = np.zeros((n_beads, 8), np.float32)
    table[:, :4] = np.random.default_rng(seed).standard_t(2, (n_beads, 4)) * [x_scale, 1, 1, 0.2]
    outputs = np.zeros((6, n_beads))
    grid = NeighborGrid(excluded_volume_term, np.full(n_beads, 1.5**0.5), ThreadPool(), np.float32)
    value = grid.accumulate(table, np.float32([1.5, 3.0]), 2.0, outputs)

    offsets = (table[:, None, :4] - table[:, :4]).astype(float)
    distances = np.linalg.norm(offsets, axis=2) + 9 * np.eye(n_beads)
    shell_overlap = np.maximum(1.5 - distances, 0)
    core_overlap = np.maximum(0.75 - distances, 0)
    expected_value = (shell_overlap**2 + 3 * core_overlap**2).sum() / 2
    assert value == pytest.approx(expected_value, rel=1e-4, abs=1e-5)
    factors = -2 * (shell_overlap + 3 * core_overlap) / distances
    np.testing.assert_allclose(outputs[:4].T, (factors[..., None] * offsets).sum(axis=1), atol=2e-3)


@pytest.mark.parametrize("single_copy", [(), ["chr2"]])
def test_diploid_loss_is_the_likelihood_of_all_nine_phase_classes(single_copy, monkeypatch):
    monkeypatch.setattr("genome3d._models.diploid.objective._BOND_PSEUDOCOUNT", 0)
    level, rows = build_level(READS, single_copy)
    ends, phases, counts = READS.reads()
    is_single = ~READS.copies(single_copy).all(axis=0)
    observed = np.zeros((3, 3, N_BINS, N_BINS))
    np.add.at(observed, (*np.where(is_single[ends], -1, phases), *ends), counts)
    rate = PHASING_RATE * ~is_single
    # By phase call, true homolog and bin.
    call_probability = np.array([[rate, 0 * rate], [0 * rate, rate], [1 - rate, 1 - rate]])

    def compute_expected_loss(variables):
        weight = level.weight * np.exp(variables.log_bias)
        decay = squareform(pdist(variables.coords) ** -3)
        bead_means = np.zeros((2 * N_BINS, 2 * N_BINS))
        bead_means[np.ix_(rows, rows)] = decay * np.outer(weight, weight)
        bead_means = bead_means.reshape(2, N_BINS, 2, N_BINS)
        means = np.einsum("ahi,bkj,hikj->abij", call_probability, call_probability, bead_means)
        log_likelihoods = stats.poisson.logpmf(observed, means)[..., *np.triu_indices(N_BINS, 1)]
        return variables.log_bias @ variables.log_bias / 2 - log_likelihoods.sum()

    with open_context(1) as context:
        objective = DiploidObjective(PoissonLoss(-3, fit_bias=True), level, context)
        points = [make_perturbed_variables(objective, rows, seed) for seed in range(3)]
        actual = [objective.evaluate(x)[0] for x in points]
    expected = [compute_expected_loss(objective.layout.get_views(x)) for x in points]
    np.testing.assert_allclose(np.diff(actual), np.diff(expected), atol=0.05)
    assert abs(np.diff(expected)).min() > 10


@pytest.mark.parametrize(
    ("objective_type", "loss", "is_diploid"),
    [
        (DiploidObjective, PoissonLoss(-3, fit_alpha=True, fit_bias=True), True),
        (
            DiploidObjective,
            NegativeBinomialLoss(-3, fit_alpha=True, fit_bias=True, dispersion=5),
            True,
        ),
        (CellObjective, CellLoss(-4, background=0.01), False),
        (CellObjective, CellLoss(-4, background=0.01), True),
    ],
    ids=["poisson", "surrogate", "haploid cell", "diploid cell"],
)
def test_gradients_match_finite_differences(objective_type, loss, is_diploid):
    if is_diploid:
        level, rows = build_level(READS, ["chr2"])
    else:
        cell = simulate_cell(GENOME, 60, reach=3, noise=0.3)
        level, rows = CellPolymerModel(name="cell").build_pooled_level(cell)
    with open_context(1) as context:
        objective = objective_type(loss, level, context)
        x = make_perturbed_variables(objective, rows, 0)
        _, gradient = objective.evaluate(x)
        for seed in (1, 2, 3):
            step = 0.02 * (make_perturbed_variables(objective, rows, seed) - x)
            objective.layout.get_views(step).alpha[:] = 0.003 if loss.fit_alpha else 0
            difference = objective.evaluate(x + step)[0] - objective.evaluate(x - step)[0]
            assert difference / 2 == pytest.approx(gradient @ step, rel=0.01)


def test_swapped_homologs_are_restored():
    level, _ = build_level(simulate_phasing(simulate_counts(GENOME, counts_per_bin=30_000)), "auto")
    order = np.arange(2 * N_BINS)
    order[[0, 17, N_BINS, N_BINS + 17]] = [N_BINS, N_BINS + 17, 0, 17]
    x = pack_variables(GENOME.coords[order], -3)
    with open_context(1) as context:
        DiploidObjective(PoissonLoss(-3), level, context).swap_homologs(x)
    np.testing.assert_array_equal(x, pack_variables(GENOME.coords, -3))


def test_coarsened_level_has_the_reads_of_merged_bins():
    level, _ = build_level(READS)
    groups = np.r_[np.arange(14) // 2, 7 + np.arange(9) // 2]
    rows, phases, counts = READS.reads()
    bins = READS.bins.groupby(groups).first()
    expected, _ = build_level(DiploidContacts.from_reads(groups[rows], phases, bins, counts))
    np.testing.assert_allclose(
        level.coarsen().phased_counts, expected.phased_counts * expected.count_unit
    )


def test_far_field_is_rebuilt_after_a_large_move():
    genome = make_genome([450, 450])
    level, _ = build_level(simulate_phasing(simulate_counts(genome, counts_per_bin=200)), "auto")
    moved = genome.coords.copy()
    moved[400] = moved[600] + 0.05
    with open_context(1) as context:
        coarse = DiploidObjective(PoissonLoss(-3), level, context, coarse=True)
        exact = DiploidObjective(PoissonLoss(-3), level, context)
        coarse.update_preconditioner(pack_variables(genome.coords, -3))
        actual, _ = coarse.evaluate(pack_variables(moved, -3))
        expected, _ = exact.evaluate(pack_variables(moved, -3))
    assert actual == pytest.approx(expected, rel=0.02)
