"""The report's agreement with the fit, and its scores of conformations and of sparse maps."""

import numpy as np
import pytest
from populations import make_population
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr

from genome3d import ContactMap, Structure
from genome3d._data.ensemble import NucleusEnsemble
from genome3d.io import write_contacts
from genome3d.plotting import _report, write_report


@pytest.fixture(autouse=True)
def skip_figures(monkeypatch):
    monkeypatch.setattr(_report, "_make_figures", lambda *arguments: [])


@pytest.fixture(scope="module")
def population():
    return make_population([40, 30])


@pytest.fixture(scope="module")
def counts(population):
    return np.random.default_rng(0).poisson(300 * np.triu(population.count_model.expected_matrix()))


def test_report_gives_the_numbers_that_fit_printed(run, population, counts):
    write_contacts(ContactMap(counts, bins=population.bins), "a.cool")
    for options in ([], ["--cells", 10]):
        fit_summary = run("fit", "a.cool", *options, "-o", "s.cif")
        summary = run("report", "s.cif", "a.cool")
        assert fit_summary["Fit"].startswith(f"dSCC {summary['dSCC'][:5]},")
        assert summary["alpha"] == "-4.00 (of the fit)"
    assert "all conformations" in summary["Describes"]


def test_conformations_are_judged_by_their_rms_distances(population, counts, tmp_path):
    samples = population.count_model.sample(200)
    models = [Structure(coords, population.bins) for coords in samples]
    summary = write_report(models, ContactMap(counts, bins=population.bins), tmp_path / "a.html")
    distances = np.array([pdist(coords) for coords in samples])
    observed = counts[np.triu_indices(70, 1)]
    expected = spearmanr(-observed[observed > 0], (distances**2).mean(axis=0)[observed > 0])
    assert float(summary["dSCC of the conformations"]) == pytest.approx(expected[0], abs=1e-3)
    assert float(summary["alpha"].split()[0]) == pytest.approx(-4, abs=0.1)

    frequencies = (distances <= 2 * np.median(models[0].steps())).sum(axis=0)
    is_cis = pdist(population.count_model.chains[:, None]) == 0
    cis, trans = (spearmanr(observed[mask], frequencies[mask])[0] for mask in (is_cis, ~is_cis))
    assert summary["Contacts of the conformations"] == f"cis {cis:.3f}, trans {trans:.3f}"


def test_homologs_of_an_exported_nucleus_are_pooled(population, counts, tmp_path):
    samples = population.count_model.sample(40)
    nucleus = population.with_tracks()
    nucleus.ensemble = NucleusEnsemble(
        conformations=samples.reshape(20, 140, 3),
        bead_bins=np.tile(np.arange(70), 2),
        bead_copies=np.repeat([0, 1], 70),
        bead_chains=np.repeat(np.arange(4), [40, 30, 40, 30]),
        semi_axes=[50, 50, 50],
        bead_radius=0.5,
        units="nm",
    )
    contacts = ContactMap(counts, bins=population.bins)
    diploid, haploid = (
        write_report(models, contacts, tmp_path / "a.html")["dSCC of the conformations"]
        for models in (nucleus.split_conformations(), list(map(population.with_coords, samples)))
    )
    assert diploid == haploid


def test_deviance_ranks_the_truth_above_separation_on_a_sparse_map(tmp_path):
    population = make_population([150, 150])
    means = np.triu(population.count_model.expected_matrix())
    counts = np.random.default_rng(0).poisson(0.1 * means)
    contacts = ContactMap(counts, bins=population.bins)
    summary = write_report(population, contacts, tmp_path / "a.html")
    assert summary["Pairs with reads"] == f"{np.count_nonzero(counts) / (150 * 299):.1%}"
    assert float(summary["Deviance explained"]) > 0.1
    unrelated = make_population([150, 150], seed=1)
    assert float(write_report(unrelated, contacts, tmp_path / "a.html")["Deviance explained"]) < 0


def test_parameters_are_a_table_without_local_paths(population, counts, tmp_path):
    metadata = {"parameters": {"checkpoint": "/home/someone/ck", "<b>": 2}}
    structure = Structure(population, population.bins, metadata=metadata)
    write_report(structure, ContactMap(counts, bins=population.bins), tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text("utf-8")
    assert "<tr><th>checkpoint<td>ck<tr><th>&lt;b&gt;<td>2</table>" in page
    assert "someone" not in page
