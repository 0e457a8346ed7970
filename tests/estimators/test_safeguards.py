"""No method returns a distorted structure without a warning or an error."""

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.spatial.distance import pdist, squareform
from simulations import compute_error, draw_counts
from sklearn.base import clone
from test_estimators import ESTIMATORS

from genome3d import ChromSDE, ContactMap, PoissonModel, PopulationModel
from genome3d.cli import main
from genome3d.io import read_contacts
from genome3d.model_selection import select_by_reads
from genome3d.preprocessing import prepare

pytestmark = pytest.mark.filterwarnings("ignore:PosteriorSampler's chains")


def compute_longest_bond(model):
    bond_lengths = model.structure_.steps()
    return bond_lengths.max() / np.median(bond_lengths)


def reduce_to_one_count(counts, rows):
    for row in rows:
        counts[row] = counts[:, row] = 0
        counts[row, 50] = counts[50, row] = 1
    return counts


@pytest.mark.parametrize("model", ESTIMATORS, ids=repr)
def test_nearly_empty_bins_stay_on_their_chain(model, counts):
    fitted = clone(model).fit(reduce_to_one_count(counts, [0, 100, 101]))
    assert np.isfinite(fitted.coords_).all()
    assert compute_longest_bond(fitted) < 5


BALANCED_CHROMSDE_XFAIL = pytest.mark.xfail(
    strict=True, reason="On the balanced map, ChromSDE has a bond of 11.6 in distal chr21."
)


@pytest.mark.parametrize(
    "model",
    [
        *(model for model in ESTIMATORS if not isinstance(model, ChromSDE)),
        ChromSDE(normalize="none"),
        pytest.param(ChromSDE(), marks=BALANCED_CHROMSDE_XFAIL),
    ],
    ids=repr,
)
def test_a_real_raw_matrix_has_no_spikes(model, data):
    contacts = read_contacts(data / "imaging/rao2014_IMR90_chr21_100kb_hg19.RAWobserved.txt")
    matrix = np.asarray(contacts)
    fitted = clone(model).fit(matrix)
    assert compute_longest_bond(fitted) < 10
    assert np.isfinite(fitted.coords_[matrix.sum(axis=0) > matrix.diagonal()]).all()
    if not isinstance(model, PopulationModel):
        assert pdist(fitted.coords_[fitted.structure_.placed]).min() > 0


def test_a_nearly_empty_chromosome_gets_no_nan_and_stays_inside(counts):
    contacts = ContactMap(reduce_to_one_count(counts, [198, 199]), lengths=[198, 2])
    radius = np.linalg.norm(PoissonModel().fit(contacts).coords_, axis=1)
    assert radius[198:].max() < radius[:198].max()


def test_a_bead_that_lies_far_out_is_fitted_and_not_put_on_its_chain(yeast):
    counts = draw_counts(yeast, seed=2, beta=0.01)
    assert counts.sum(axis=0).min() < 10
    assert compute_error(yeast, PoissonModel().fit(counts).coords_) < 0.05


def test_one_enormous_pixel_changes_nothing(truth, counts):
    counts[20, 150] = counts[150, 20] = 1e12
    assert compute_error(truth, PoissonModel().fit(counts).coords_) < 0.03


def test_a_diverged_structure_is_refused(truth):
    bias = np.ones(200)
    bias[::20] = 1e12
    contacts = prepare(ContactMap(draw_counts(truth), bias=bias), "none")
    with pytest.raises(ValueError, match=r"no usable structure.*10 bins have under 1%"):
        PoissonModel().fit(contacts)


def test_alpha_at_its_bound_warns(truth):
    contacts = prepare(ContactMap(draw_counts(truth, alpha=-10, per_bin=1e6)), "none")
    with pytest.warns(UserWarning, match="bound of -8"):
        PoissonModel(fit_alpha=True).fit(contacts)


def test_chromosomes_that_diverged_are_refused(truth):
    separated = truth + np.repeat([[0, 0, 0], [2000, 0, 0]], 100, axis=0)
    contacts = prepare(ContactMap(squareform(pdist(separated) ** -3.0), lengths=[100, 100]), "none")
    with pytest.raises(ValueError, match=r"bond lengths apart.*join different chromosomes"):
        PoissonModel().fit(contacts)


def make_overstretched_counts(truth):
    """Return deep counts of one chain that has a bond of 1,000 median bond lengths."""
    stretched = truth + np.repeat([[0, 0, 0], [1000, 0, 0]], [190, 10], axis=0)
    return ContactMap(draw_counts(stretched, per_bin=1e12))


def test_an_overstretched_chain_fails_the_command_and_writes_no_file(truth, tmp_path):
    np.save(tmp_path / "map.npy", np.asarray(make_overstretched_counts(truth)))
    options = ["--method", "poisson", "--alpha", "-3", "--normalize", "none"]
    output_path = tmp_path / "fit.tsv"
    arguments = ["fit", str(tmp_path / "map.npy"), *options, "-o", str(output_path)]
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code != 0
    assert "no usable structure" in " ".join(result.output.split())
    assert "too few" not in result.output
    assert not output_path.exists()


def test_a_selection_skips_the_candidates_without_a_usable_structure(truth):
    contacts = make_overstretched_counts(truth)
    selection = select_by_reads(PoissonModel(), contacts, values=[-3, -12], n_splits=1)
    assert np.isnan(selection.scores[0, 0])
    assert selection.best_value == -12
