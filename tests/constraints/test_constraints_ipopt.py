"""Fits through a real IPOPT, checked over all pairs in plain NumPy."""

import importlib.util
import os
import pickle
import runpy
import signal
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize, nnls
from scipy.spatial.distance import pdist, squareform
from simulations import compute_error, draw_counts, make_confined_walk
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, KFold

import genome3d.estimators
from genome3d import ContactMap, PoissonModel, analysis
from genome3d.bins import make_bins
from genome3d.cli import main
from genome3d.constraints import (
    BuddingYeast,
    ChainLength,
    ExcludedVolume,
    Nucleus,
    PairDistance,
    Tether,
)
from genome3d.datasets import make_globule, simulate_counts
from genome3d.io import read_contacts, read_structure
from genome3d.preprocessing import prepare

pytestmark = pytest.mark.skipif(
    not os.environ.get("CI") and not importlib.util.find_spec("cyipopt"), reason="needs cyipopt"
)
ESTIMATORS = [getattr(genome3d, name)() for name in genome3d.estimators.__all__]
METHODS = [model for model in ESTIMATORS if "constraints" in model.get_params()]
METHODS += [PoissonModel(fit_alpha=True), genome3d.MetricMDS(weighted=False)]
YEAST_LENGTHS = [24, 82, 32, 154, 58]  # The chains of the first 350 beads of the yeast fixture.
CHAIN = make_confined_walk(80, seed=7)
COUNTS = draw_counts(CHAIN, per_bin=3000)
ACTIVE_CONSTRAINTS = [ChainLength(95, 100), ExcludedVolume(90), Nucleus(400)]


def compute_bond_lengths(coords):
    return np.linalg.norm(np.diff(coords, axis=0), axis=1)


def compute_radii(coords, center=0):
    return np.linalg.norm(np.atleast_2d(coords) - center, axis=1)


def assert_within(values, lower=0, upper=np.inf):
    assert lower * (1 - 1e-7) <= np.min(values)
    assert np.max(values) <= upper * (1 + 1e-7)


def assert_feasible(coords):
    assert_within(compute_bond_lengths(coords), 95, 100)
    assert_within(pdist(coords), 90)
    assert_within(compute_radii(coords), upper=400)


@pytest.mark.parametrize("model", METHODS, ids=repr)
def test_ipopt_and_lbfgs_reach_the_same_objective(model):
    lbfgs_fit = clone(model).set_params(solver="lbfgs").fit(COUNTS)
    ipopt_fit = clone(model).set_params(solver="ipopt").fit(COUNTS)
    assert ipopt_fit.converged_
    assert ipopt_fit.loss_ == pytest.approx(lbfgs_fit.loss_, rel=1e-3)
    assert 0 < compute_error(lbfgs_fit.coords_, ipopt_fit.coords_) < 0.01


@pytest.mark.parametrize("model", METHODS, ids=repr)
def test_every_initialization_of_every_method_satisfies_active_constraints(model, capfd):
    model = clone(model).set_params(constraints=ACTIVE_CONSTRAINTS, n_init=2).fit(COUNTS)
    assert model.converged_
    for member in model.ensemble_:
        assert_feasible(member)
    assert (model.ensemble_ == model.coords_).all(axis=(1, 2)).any()
    assert compute_error(CHAIN, model.coords_) < 0.2
    assert capfd.readouterr() == ("", "")


def test_the_default_method_has_one_set_of_distances_under_constraints():
    model = genome3d.PopulationModel(constraints=ACTIVE_CONSTRAINTS).fit(COUNTS)
    expected = squareform(pdist(model.coords_))
    np.testing.assert_allclose(model.mean_distances(), expected, atol=1e-6)
    table = analysis.distances(model.structure_, [("chain1:3", "chain1:60")])
    assert table["distance"][0] == pytest.approx(expected[3, 60])
    radii = analysis.radial_position(model.structure_)["radial"]
    np.testing.assert_allclose(radii, compute_radii(model.coords_))
    with pytest.raises(ValueError, match="one structure"):
        model.sample()


def test_the_result_is_the_constrained_optimum_that_slsqp_finds():
    counts = COUNTS[:30, :30]
    observed = squareform(counts)

    def compute_loss(x):
        decay = pdist(x.reshape(-1, 3)) ** -3.0
        return np.log(decay.sum()) - observed @ np.log(decay) / observed.sum()

    def compute_slack(x):
        coords = x.reshape(-1, 3)
        bond_lengths = compute_bond_lengths(coords)
        return np.concatenate([bond_lengths - 0.95, 1 - bond_lengths, 2.5 - compute_radii(coords)])

    model = PoissonModel(constraints=[ChainLength(0.95, 1), Nucleus(2.5)]).fit(counts)
    reference = minimize(
        compute_loss,
        model.coords_.ravel(),
        method="SLSQP",
        constraints={"type": "ineq", "fun": compute_slack},
        tol=1e-7,
        options={"maxiter": 500},
    )
    unconstrained_loss = compute_loss(PoissonModel().fit(counts).coords_)
    assert reference.success
    assert compute_loss(model.coords_) - reference.fun < 0.01 * (reference.fun - unconstrained_loss)


@pytest.mark.parametrize("seed", [20, 21, 22])
def test_true_constraints_hold_and_preserve_accuracy(yeast, seed):
    truth = 1000 * yeast[:350]
    contacts = ContactMap(draw_counts(yeast[:350], seed, beta=0.01), lengths=YEAST_LENGTHS)
    is_cis = np.diff(np.repeat(range(5), YEAST_LENGTHS)) == 0
    bond_lengths = compute_bond_lengths(truth)[is_cis]
    probe_distance = np.linalg.norm(truth[0] - truth[349])
    constraints = [
        Nucleus(compute_radii(truth).max()),
        ChainLength(bond_lengths.min(), bond_lengths.max()),
        ExcludedVolume(pdist(truth).min()),
        Tether("chain2:5", truth[29], 20),
        PairDistance("chain1:0", "chain5:57", probe_distance, probe_distance),
    ]
    coords = PoissonModel(constraints=constraints).fit(contacts).coords_
    assert_within(compute_radii(coords), upper=compute_radii(truth).max())
    assert_within(compute_bond_lengths(coords)[is_cis], bond_lengths.min(), bond_lengths.max())
    assert_within(pdist(coords), pdist(truth).min())
    assert_within(compute_radii(coords[29], truth[29]), upper=20)
    assert_within(pdist(coords[[0, 349]]), probe_distance, probe_distance)
    # Bounds this wide move the error by a few percent at most, either way.
    assert compute_error(truth, coords) < 1.05 * compute_error(
        truth, PoissonModel().fit(contacts).coords_
    )


def test_the_non_metric_loss_converges_as_the_tolerance_decreases(yeast):
    contacts = ContactMap(draw_counts(yeast[:350], 2, beta=0.01), lengths=YEAST_LENGTHS)
    expected_loss = genome3d.NonMetricMDS(tol=2e-4).fit(contacts).loss_
    actual_loss = genome3d.NonMetricMDS(tol=2e-5).fit(contacts).loss_
    assert actual_loss == pytest.approx(expected_loss, rel=5e-3)


@pytest.mark.filterwarnings("error")
def test_bounds_separate_the_pairs_that_the_non_metric_fit_collapses(yeast):
    truth = yeast[:350]
    contacts = ContactMap(draw_counts(truth, 15, beta=0.01), lengths=YEAST_LENGTHS)
    constraints = [Nucleus(0.93), ChainLength(0.054, 0.33), ExcludedVolume(0.029)]
    unconstrained = genome3d.NonMetricMDS().fit(contacts)
    constrained = genome3d.NonMetricMDS(constraints=constraints).fit(contacts)
    assert_within(pdist(constrained.coords_), 0.029)
    assert constrained.loss_ < 1.1 * unconstrained.loss_


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.integers(-8, 6))
def test_upper_bounds_alone_preserve_the_shape_and_maximize_the_scale(seed, exponent):
    counts = draw_counts(make_confined_walk(40, seed))
    coords = PoissonModel(constraints=Nucleus(10.0**exponent)).fit(counts).coords_ / 10.0**exponent
    assert compute_error(PoissonModel().fit(counts).coords_, coords) < 1e-6
    assert_within(compute_radii(coords), upper=1)
    # The enclosing sphere is minimal if its center is in the convex hull of its surface beads.
    surface_coords = coords[compute_radii(coords) > 1 - 1e-6]
    assert nnls(np.vstack([surface_coords.T, np.ones(len(surface_coords))]), [0, 0, 0, 1])[1] < 1e-3


def test_lower_bounds_alone_give_the_smallest_structure():
    coords = PoissonModel(constraints=[ExcludedVolume(30)]).fit(COUNTS).coords_
    assert pdist(coords).min() == pytest.approx(30)


@pytest.mark.parametrize("chirality", [1, -1])
def test_tethers_determine_the_frame_and_the_chirality(chirality):
    truth = 50 * chirality * CHAIN + 1e4
    tethers = [Tether(f"chain1:{k}", truth[k], 1) for k in (0, 20, 40, 60, 79)]
    coords = PoissonModel(constraints=tethers).fit(COUNTS).coords_
    assert compute_radii(coords - truth).mean() < 10


def test_a_ring_is_closed():
    coords = PoissonModel(constraints=[ChainLength(1, 1, circular=True)]).fit(COUNTS).coords_
    assert_within(compute_bond_lengths(np.vstack([coords, coords[0]])), 1, 1)


@pytest.mark.parametrize("radius", [1e-6, 5000])
def test_the_count_model_uses_the_units_of_the_constraints(radius):
    is_test = np.arange(80) % 4 == 1
    counts = COUNTS[np.ix_(~is_test, ~is_test)]
    block = COUNTS[np.ix_(is_test, ~is_test)]
    tether = Tether("chain1", (7 * radius, 0, 0), radius)
    unconstrained = PoissonModel().fit(counts)
    model = PoissonModel(constraints=[tether]).fit(counts)
    predicted = squareform(model.predict_contacts(), checks=False)
    np.testing.assert_allclose(predicted, model.beta_ * pdist(model.coords_) ** -3)
    np.testing.assert_allclose(
        model.predict_contacts(), unconstrained.predict_contacts(), rtol=1e-4
    )
    assert model.score(block) == pytest.approx(unconstrained.score(block), rel=1e-2)
    np.testing.assert_array_equal(model.transform(counts[:9]), model.coords_[:9])
    expected = np.vstack([unconstrained.coords_, unconstrained.transform(block)])
    assert compute_error(expected, np.vstack([model.coords_, model.transform(block)])) < 0.01


def test_constraints_survive_pickling_and_folds_with_gaps():
    tether = Tether("chain1:79", np.array([0, 0, 300]), 50)
    model = pickle.loads(pickle.dumps(PoissonModel(constraints=[*ACTIVE_CONSTRAINTS, tether])))
    assert clone(model).constraints == [*ACTIVE_CONSTRAINTS, tether]
    assert "Nucleus(radius=400)" in repr(model)
    folds = KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(model, {"alpha": [-3, -1.5]}, cv=folds, error_score="raise")
    assert_feasible(search.fit(ContactMap(COUNTS)).best_estimator_.coords_)
    assert search.best_params_ == {"alpha": -3}


def test_constraints_hold_when_max_iter_is_reached():
    with pytest.warns(ConvergenceWarning):
        assert_feasible(
            PoissonModel(constraints=ACTIVE_CONSTRAINTS, max_iter=2).fit(COUNTS).coords_
        )


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        (
            [Nucleus(1), Tether("chain1:4", (9, 0, 0), 2)],
            r"(Nucleus|Tether).* by [2-6].* at chain1:4-5",
        ),
        ([ChainLength(0.5, 1), ExcludedVolume(1.01)], r"(ChainLength|ExcludedVolume).* by 0\.0"),
        ([Nucleus(1), ExcludedVolume(1)], r"(Nucleus|ExcludedVolume).* by \d"),
    ],
)
def test_contradictions_name_the_worst_violation(constraints, message):
    with pytest.raises(ValueError, match=f"worst violated is {message}"):
        PoissonModel(constraints=constraints).fit(COUNTS)


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        (Tether("chr7:5", (0, 0, 0), 1), "Unknown region 'chr7:5'"),
        (PairDistance("chr1:5", "chr2:41", 1, 2), "No bin lies in the region 'chr2:41'"),
        (PairDistance("chr1:5", "chr1:7", 1, 2), "same beads"),
        (ChainLength(1, 2, "chrM"), "'chrM' is not in the map"),
        (BuddingYeast(), "needs the chromosome chrXII"),
    ],
)
def test_unknown_regions_are_rejected(constraint, message):
    contacts = ContactMap(COUNTS[:10, :10], bins=make_bins({"chr1": 60, "chr2": 40}, 10))
    with pytest.raises(ValueError, match=message):
        PoissonModel(constraints=constraint).fit(contacts)


@pytest.mark.parametrize("callback_name", ["objective", "jacobian", "hessian", "intermediate"])
def test_sigint_stops_ipopt(monkeypatch, callback_name):
    import cyipopt

    problem_type = cyipopt.Problem
    calls = []

    def make_interrupted_problem(*, problem_obj, **options):
        callback = getattr(problem_obj, callback_name)

        def interrupt_second_call(*arguments):
            calls.append(callback_name)
            if len(calls) == 2:
                signal.raise_signal(signal.SIGINT)
            return callback(*arguments)

        setattr(problem_obj, callback_name, interrupt_second_call)
        return problem_type(problem_obj=problem_obj, **options)

    monkeypatch.setattr(cyipopt, "Problem", make_interrupted_problem)
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            PoissonModel(constraints=ACTIVE_CONSTRAINTS).fit(COUNTS)
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert len(calls) <= 4


def test_ipopt_prints_its_log_if_verbose(capfd):
    PoissonModel(constraints=ACTIVE_CONSTRAINTS, verbose=2).fit(COUNTS)
    assert "Number of Iterations" in capfd.readouterr().out


def test_the_command_line_takes_a_toml_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("map.txt", COUNTS)
    Path("c.toml").write_text(
        "nucleus.radius = 400\nexcluded_volume.min_distance = 90\n"
        "chain_length = {min_distance = 95, max_distance = 100}"
    )
    command = "fit map.txt -o s.tsv --normalize none --constraints c.toml --method "
    assert "all met" in CliRunner().invoke(main, command + "3dmax1").stdout
    assert_within(compute_bond_lengths(read_structure("s.tsv").coords).round(3), 95, 100)
    assert "does not apply" in CliRunner().invoke(main, command + "shrec3d").stderr


def test_real_yeast_fits_its_preset_with_clustered_centromeres(data):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "yeast_constraints.py"))
    contacts = prepare(read_contacts(data / "genomes" / "yeast_genome_10kb.cool"))
    structure = PoissonModel(fit_alpha=True, constraints="yeast").fit(contacts).structure_
    assert structure.metadata["units"] == "nm"
    assert structure.bins["chrom"][structure.placed].nunique() == 16

    rows = np.flatnonzero(structure.placed)
    coords = structure.coords[rows]
    chains = structure.bins["chrom"].cat.codes.to_numpy()[rows]
    is_cis = np.diff(chains) == 0
    separations = np.diff(rows)
    assert_within(compute_radii(coords), upper=1000)
    assert_within(compute_bond_lengths(coords)[is_cis & (separations == 1)], 66, 91)
    assert_within((compute_bond_lengths(coords) / separations)[is_cis], upper=91)
    assert_within(pdist(coords), 30)
    assert_within(pdist(coords)[pdist(chains[:, None]) > 0], 75)
    rdna, centromere = example["locate_regions"](structure, ["chrXII:451,000", "chrXII:150,946"])
    assert_within(compute_radii(rdna, (700, 0, 0)), upper=300)
    assert_within(compute_radii(centromere, (-900, 0, 0)), upper=100)
    assert pdist(example["locate_centromeres"](structure)).mean() < 0.6 * pdist(coords).mean()


def test_a_constrained_fit_ignores_outlier_pixels_and_low_coverage_bins():
    truth = make_globule(120, random_state=1)
    bias = np.ones(120)
    bias[50] = 1e-3
    counts = simulate_counts(truth, counts_per_bin=2000, bias=bias).counts.toarray()
    counts[50, 51] = 1
    counts[20, 100] = 1e5
    constrained = PoissonModel(constraints=Nucleus(1)).fit(counts).coords_
    counts[20, 100] = np.nan
    counts[50] = 0
    counts[:, 50] = 0
    unconstrained = PoissonModel().fit(prepare(ContactMap(np.triu(counts)), "none")).coords_
    assert np.flatnonzero(np.isnan(constrained[:, 0])).tolist() == [50]
    assert (
        compute_error(np.delete(unconstrained, 50, axis=0), np.delete(constrained, 50, axis=0))
        < 2e-3
    )
