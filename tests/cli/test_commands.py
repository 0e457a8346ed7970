"""The commands info, simulate, compare, view and report."""

import cooler
import gemmi
import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from populations import make_population
from scipy.spatial import procrustes

from genome3d import Structure
from genome3d.bins import make_bins
from genome3d.datasets import make_genome
from genome3d.io import read_contacts, read_ensemble, read_structure, write_structure


def test_info_summarizes_public_files(run, data):
    summary = run("info", data / "genomes/drosophila_genome_100kb_1Mb_dm6.mcool")
    assert summary["Resolutions"] == "100000, 1000000" and summary["Chromosomes"] == "8"
    assert summary["Total"].startswith("119,208,613") and summary["Depth"].endswith("about 2kb")
    assert ["chrY", "3,667,352", "4", "1,526", "14,964"] in [line.split() for line in summary]
    assert run("info", data / "formats/4dn_with_header.pairs.gz")["Total"].startswith("60,106")


def test_simulate_matches_cooler_and_respects_the_seed(run):
    options = ["--lengths", "40,30", "--resolution", "1Mb", "--counts-per-bin", 500]
    run("simulate", "-o", "a.cool", "--truth", "a.tsv", *options)
    oracle = cooler.Cooler("a.cool")
    assert oracle.chromsizes.to_dict() == {"chr1": 40_000_000, "chr2": 30_000_000}
    assert oracle.info["sum"] == pytest.approx(70 * 500 / 2, rel=0.03)
    for seed in (0, 1):
        run("simulate", "a.tsv", "-o", "b.npz", "--counts-per-bin", 500, "--seed", seed)
        assert np.array_equal(read_contacts("b.npz"), read_contacts("a.cool")) == (seed == 0)


def test_compare_matches_scipy(run):
    truth = make_genome([40, 30])
    noisy = truth.coords + np.random.default_rng(0).normal(scale=0.2, size=(70, 3))
    noisy[3] = np.nan
    write_structure(truth, "a.tsv")
    write_structure(truth.with_coords(5 - 9 * noisy), "b.cif")
    summary = run("compare", "a.tsv", "b.cif", "-o", "d.tsv")
    is_placed = np.arange(70) != 3
    standardized, aligned, disparity = procrustes(truth.coords[is_placed], noisy[is_placed])
    assert (summary["Bins compared"], summary["Mirrored"]) == ("69 of 70", "yes")
    assert float(summary["Procrustes error"]) == pytest.approx(np.sqrt(disparity), abs=1e-4)
    norm = np.linalg.norm(truth.coords[is_placed] - truth.coords[is_placed].mean(axis=0))
    displacement = pd.read_csv("d.tsv", sep="\t")["displacement"]
    np.testing.assert_allclose(
        displacement[is_placed], norm * np.linalg.norm(standardized - aligned, axis=1), 1e-5
    )
    assert np.isnan(displacement[3])


def test_compare_matches_bins_across_resolutions_names_and_order(run):
    fine = make_genome([40, 30])
    centroids = fine.coords.reshape(-1, 2, 3).mean(axis=1)
    coarse = Structure(
        np.roll(centroids, 15, axis=0), make_bins({"2": 300_000, "1": 400_000}, 20_000)
    )
    write_structure(fine, "fine.tsv")
    write_structure(coarse, "coarse.tsv")
    for pair in (("fine.tsv", "coarse.tsv"), ("coarse.tsv", "fine.tsv")):
        summary = run("compare", *pair)
        assert (summary["Bins compared"], summary["Procrustes error"]) == ("35 of 35", "0.0000")


@pytest.mark.filterwarnings("default")
def test_compare_without_positions_resamples_and_warns(run):
    fine = make_genome([40]).coords
    np.savetxt("fine.txt", fine)
    np.savetxt("coarse.txt", fine.reshape(-1, 2, 3).mean(axis=1))
    summary = run("compare", "fine.txt", "coarse.txt")
    assert summary["Procrustes error"] == "0.0000" and "40 and 20 beads" in summary["Warning"]


def test_compare_accepts_a_file_without_empty_bins(run):
    full = make_genome([40])
    full.coords[10:15] = np.nan
    write_structure(full, "full.tsv")
    np.savetxt("beads.txt", full.coords[full.placed])
    summary = run("compare", "full.tsv", "beads.txt")
    assert (summary["Bins compared"], summary["Procrustes error"]) == ("35 of 40", "0.0000")


def test_view_embeds_a_track(run, tmp_path):
    write_structure(make_genome([4]), "s.tsv")
    (tmp_path / "GC.bedgraph").write_text("1\t0\t20000\t0.25\n1\t30000\t40000\t0.5\n")
    run("view", "s.tsv", "--track", "GC.bedgraph")
    page = (tmp_path / "s.html").read_text("utf-8")
    assert '"values":[0.25,0.25,null,0.5]' in page and '"initialScale":1' in page


def test_image_has_the_requested_width_and_an_uncropped_legend(run):
    bins = make_bins({f"chromosome_{index}": 10 for index in range(25)})
    write_structure(Structure(make_genome([250]), bins), "s.tsv")
    run("view", "s.tsv", "-o", "s.png", "--width", 127, "--dpi", 100)
    is_foreground = (imread("s.png")[..., :3] < 1).any(axis=2)
    assert is_foreground.shape[1] == 500 and is_foreground.mean() > 0.05
    assert not is_foreground[[0, -1]].any() and not is_foreground[:, [0, -1]].any()


def test_view_converts_formats_and_writes_b_factors(run, tmp_path):
    population = make_population([5, 4])
    write_structure(population, "s.model")
    (tmp_path / "GC.bedgraph").write_text("2\t0\t200000\t0.25\n2\t200000\t400000\t0.5\n")
    run("view", "s.model", "--track", "GC.bedgraph", "--chrom", "2", "-o", "s.cif")
    b_factors = [site.atom.b_iso for site in gemmi.read_structure("s.cif")[0].all()]
    assert b_factors == [0.25, 0.25, 0.5, 0.5]
    run("view", "s.model", "-o", "s.tsv")
    np.testing.assert_allclose(read_structure("s.tsv"), population)
    run("view", "s.model", "--cells", 3, "--seed", 4, "-o", "cells.tsv")
    np.testing.assert_allclose(read_ensemble("cells.tsv"), population.count_model.sample(3, 4))


def test_report_agrees_with_a_poisson_fit(run, data):
    chr21 = data / "imaging/rao2014_IMR90_chr21_100kb_hg19.RAWobserved.txt"
    fit_summary = run("fit", chr21, "--method", "poisson", "--alpha", -3, "-o", "s.tsv")
    assert f"dSCC {run('report', 's.tsv', chr21)['dSCC']}," in fit_summary["Fit"]


def test_report_scores_separately_fitted_chromosomes_separately(run, tmp_path):
    run("simulate", "-o", "a.cool", "--lengths", "50,60", "--counts-per-bin", 500)
    command = ["fit", "a.cool", "--method", "poisson", "-o", "s.tsv"]
    scores = sorted(run(*command, "--chrom", name)["Fit"][5:10] for name in ("chr1", "chr2"))
    run(*command, "--per-chromosome")
    summary = run("report", "s.tsv", "a.cool")
    assert summary["dSCC"].endswith("2 chromosomes, {} to {})".format(*scores))
    assert "relative positions are arbitrary" in summary["Describes"]


def test_report_uses_the_balancing_of_the_fit(run, data):
    split_counts = data / "formats/mouse_float_counts_2500kb.cool"
    fit_summary = run("fit", split_counts, "--chrom", "chr1", "-o", "s.tsv")
    assert "SCN" in fit_summary["Method"]
    assert f"dSCC {run('report', 's.tsv', split_counts)['dSCC']}," in fit_summary["Fit"]


def test_report_infers_region_and_resolution(run, tmp_path):
    run("simulate", "-o", "a.cool", "--truth", "a.tsv", "--lengths", "50,120", "--alpha", -2)
    full = read_structure("a.tsv")
    write_structure(Structure(full.coords[60:], full.bins[60:]), "part.tsv")
    summary = run("report", "part.tsv", "a.cool", "--normalize", "none")
    assert summary["Bins placed"] == "110 of 110"
    assert float(summary["alpha"].split()[0]) == pytest.approx(-2, abs=0.05)
    assert 'id="diagnostics"' in (tmp_path / "part.report.html").read_text("utf-8")
