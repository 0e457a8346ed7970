"""`prepare` detects the anomalies of real samples, and none in normal ones."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from simulations import compute_error

from genome3d import ContactMap, PoissonModel
from genome3d.bins import compute_bin_width, make_bins
from genome3d.datasets import make_genome, make_globule, simulate_counts
from genome3d.depth import supported_coarsening
from genome3d.io import read_contacts, write_contacts
from genome3d.model_selection import thin
from genome3d.preprocessing import ICE, FilterBins, prepare, without_wild_pixels


@pytest.fixture(scope="module")
def genome():
    return simulate_counts(make_genome([80, 70, 60, 50], resolution=100_000), counts_per_bin=5000)


@pytest.fixture(scope="module")
def human(data):
    return read_contacts(data / "genomes/rao2014_GM12878_primary_genome_2500kb_hg19.cool")


@pytest.fixture(scope="module")
def male_mouse(data):
    return read_contacts(data / "formats/mouse_float_counts_2500kb.cool")


@pytest.fixture(scope="module")
def chr21(data):
    return read_contacts(data / "imaging/rao2014_IMR90_chr21_100kb_hg19.RAWobserved.txt")


def get_chromosome_mask(contacts, chrom):
    return (contacts.bins["chrom"] == chrom).to_numpy()


def make_cis_mask(contacts):
    codes = contacts.bins["chrom"].cat.codes.to_numpy()
    return np.equal.outer(codes, codes)


def make_separation_matrix(n_bins):
    return np.abs(np.subtract.outer(np.arange(n_bins), np.arange(n_bins)))


def apply_copy_number(contacts, copy_number):
    cis_factors = np.minimum.outer(copy_number, copy_number)
    trans_factors = np.outer(copy_number, copy_number)
    factors = np.where(make_cis_mask(contacts), cis_factors, trans_factors)
    return contacts.with_counts(np.asarray(contacts) * factors)


def append_contigs(contacts, sizes, mean_count):
    """Append contigs that have a mean of `mean_count` contacts with every other bin."""
    bins = pd.concat([contacts.bins, make_bins(sizes, 100_000)]).astype({"chrom": str})
    counts = np.triu(np.random.default_rng(0).poisson(mean_count, (len(bins), len(bins))), 1)
    counts[: len(contacts), : len(contacts)] = contacts.counts.toarray()
    return ContactMap(counts, bins=bins)


def apply_translocation(human, fraction):
    """Swap the ends of chromosomes 17 and 18 in `fraction` of the copies; return the breaks too."""
    first_end = np.flatnonzero(get_chromosome_mask(human, "17"))[-14:]
    second_end = np.flatnonzero(get_chromosome_mask(human, "18"))[-14:]
    order = np.arange(len(human))
    order[first_end] = second_end
    order[second_end] = first_end
    counts = np.asarray(human)
    mixture = np.rint(fraction * counts[order][:, order] + (1 - fraction) * counts)
    return human.with_counts(mixture), [first_end[0] - 1, second_end[0] - 1]


def assert_proportional(actual, expected, rtol):
    actual = np.asarray(actual)
    expected = np.asarray(expected)
    assert_allclose(actual / np.nansum(actual), expected / np.nansum(expected), rtol=rtol)


@given(st.integers(0, 999), st.sampled_from([10, 100, 1e4]), st.floats(-4, -1.5))
def test_map_of_one_structure_has_no_anomalies(seed, depth, alpha):
    lengths = [[150], [90, 60], [25] * 6][seed % 3]
    structure = make_genome(lengths, random_state=seed)
    contacts = simulate_counts(structure, counts_per_bin=depth, alpha=alpha, random_state=seed)
    prepared = prepare(contacts)
    assert (prepared.copy_number == 1).all()
    assert prepared.findings.rearrangements == ()
    assert prepared.findings.excluded_contigs == ()
    assert prepared.unmeasured.nnz == 0


def test_normal_female_has_only_y_and_mitochondria_excluded(human):
    prepared = prepare(human)
    assert prepared.findings.excluded_contigs == (
        ("Y", "absent or unmappable"),
        ("MT", "organelle"),
    )
    is_excluded = get_chromosome_mask(human, "Y") | get_chromosome_mask(human, "MT")
    assert not prepared.mask[is_excluded].any()
    assert (prepared.copy_number == 1).all()
    assert prepared.findings.rearrangements == ()


@pytest.mark.parametrize("normalize", ["auto", "none"])
def test_prepare_is_idempotent(genome, normalize):
    prepared = prepare(genome, normalize)
    for contacts in (prepared, thin(prepared)[0], prepared.select(np.arange(100))):
        assert prepare(contacts) is contacts


@pytest.mark.parametrize(("chrom", "copies"), [("18", 1.5), ("19", 0.5), ("1", 0.5), ("21", 1.5)])
def test_aneuploidy_does_not_change_the_balanced_map(human, chrom, copies):
    copy_number = np.where(get_chromosome_mask(human, chrom), copies, 1)
    prepared = prepare(apply_copy_number(human, copy_number))
    expected = prepare(human)
    assert_array_equal(prepared.copy_number, copy_number)
    assert_proportional(prepared.select(expected.mask), expected.select(expected.mask), rtol=0.02)


@pytest.mark.parametrize("copies", [0.5, 1.5])
def test_segmental_copy_number_change_is_detected(human, copies):
    expected = np.ones(len(human))
    expected[250:280] = copies
    assert (prepare(apply_copy_number(human, expected)).copy_number != expected).sum() <= 3


def test_single_x_is_detected_in_raw_and_balanced_maps(male_mouse):
    expected = np.where(get_chromosome_mask(male_mouse, "X"), 0.5, 1)
    assert_array_equal(prepare(male_mouse).copy_number, expected)
    balanced = np.asarray(ICE(tol=1e-3).fit_transform(FilterBins().fit_transform(male_mouse)))
    assert_array_equal(prepare(ContactMap(balanced, bins=male_mouse.bins)).copy_number, expected)


def test_copy_numbers_keep_the_counts_and_propagate_to_derived_maps(genome):
    expected = np.where(get_chromosome_mask(genome, "chr2"), 2.0, 1)
    sample = apply_copy_number(genome, expected)
    prepared = prepare(sample)
    assert (prepared.counts != sample.counts).nnz == 0
    assert_array_equal(thin(prepared)[1].copy_number, expected)
    assert_array_equal(prepared.select(np.arange(70, 90)).copy_number, expected[70:90])
    assert_allclose(prepared.merge(np.arange(260) // 2).copy_number, expected[::2])


def test_given_copy_numbers_replace_the_estimate(genome):
    sample = apply_copy_number(genome, np.where(get_chromosome_mask(genome, "chr4"), 0.5, 1))
    prepared = prepare(sample, copy_number=pd.DataFrame([["chr2", 0, 3_000_000, 3]]))
    assert_array_equal(prepared.copy_number, np.repeat([1, 1.5, 1], [80, 30, 150]))


@pytest.mark.parametrize(
    ("sizes", "mean_count"),
    [
        ({"chrM": 16_000, "Pt": 150_000, "2-micron": 6000}, 20),
        ({"NC_001224.1": 200_000}, 500),
        ({"chrY": 3_000_000}, 0.3),
        ({f"s{k}": 2000 for k in range(400)}, 0.2),
        ({f"chrUn_GL{k}": 250_000 for k in range(40)}, 5),
    ],
)
def test_non_nuclear_contigs_do_not_change_the_result(genome, sizes, mean_count):
    assembly = append_contigs(genome, sizes, mean_count)
    prepared = prepare(assembly)
    assert [name for name, _ in prepared.findings.excluded_contigs] == list(sizes)
    assert_proportional(prepared.select(np.arange(260)), prepare(genome), rtol=1e-9)
    assert compute_bin_width(assembly.bins) == 100_000
    assert supported_coarsening(assembly) == 1


def test_scaffolds_of_a_draft_assembly_are_kept(genome):
    scaffolds = make_bins({f"scaffold_{k}": 400_000 for k in range(65)}, 100_000)
    assert prepare(ContactMap(genome.counts, bins=scaffolds)).mask.all()


def test_capture_is_fitted_from_its_baited_pairs():
    truth = make_globule(200)
    is_bait = np.arange(200) % 7 == 3
    efficiency = np.where(is_bait, np.random.default_rng(0).lognormal(2, 0.7, 200), 1)
    counts = np.asarray(simulate_counts(truth, counts_per_bin=50_000, bias=efficiency))
    is_measured = np.logical_or.outer(is_bait, is_bait)
    prepared = prepare(ContactMap(counts * is_measured))
    assert np.array_equal(np.isnan(prepared), ~is_measured & ~np.eye(200, dtype=bool))
    assert np.corrcoef(prepared.bias[is_bait], efficiency[is_bait])[0, 1] > 0.95
    assert compute_error(truth.coords, PoissonModel().fit(prepared).coords_) < 0.1


def test_diagonal_depleted_by_a_minimum_separation_is_unmeasured():
    truth = make_globule(150, resolution=200)
    separations = make_separation_matrix(150)
    counts = np.asarray(simulate_counts(truth, counts_per_bin=5000))
    retained_fractions = np.clip((separations - 4) / 2, 0, 1)
    prepared = prepare(ContactMap(np.rint(counts * retained_fractions), bins=truth.bins))
    assert np.array_equal(np.isnan(prepared), (separations > 0) & (separations <= 5))
    assert prepare(prepared, "scn").unmeasured.nnz == prepared.unmeasured.nnz
    assert compute_error(truth.coords, PoissonModel().fit(prepared).coords_) < 0.05


def test_homozygous_translocation_is_reported_and_breaks_the_chain(human):
    sample, break_bins = apply_translocation(human, 1)
    prepared = prepare(sample)
    assert np.flatnonzero(prepared.breaks).tolist() == break_bins
    assert prepared.findings.rearrangements[0] == "17:47,500,000 joined to 18:45,000,000"
    subset = prepared.select(np.delete(np.arange(len(human)), break_bins[0]))
    assert np.flatnonzero(subset.breaks).tolist() == [break_bins[0] - 1, break_bins[1] - 1]


def test_heterozygous_translocation_is_reported_without_a_break(human):
    sample, _ = apply_translocation(human, 0.5)
    prepared = prepare(sample)
    (description,) = prepared.findings.rearrangements
    assert description.startswith("17:4")
    assert "joined to 18:4" in description
    assert not prepared.breaks.any()


def test_inversion_breaks_the_chain_twice(chr21):
    order = np.r_[:250, 329:249:-1, 330 : len(chr21)]
    prepared = prepare(chr21.with_counts(np.asarray(chr21)[order][:, order]))
    assert np.flatnonzero(prepared.breaks).tolist() == [249, 329]


@pytest.mark.parametrize("name", ["hindiii_ice/chr1", "hindiii_yaffe_tanay/chr10"])
def test_centromere_is_not_a_break(data, name):
    assert not prepare(read_contacts(data / f"gm06990/{name}.txt.gz")).breaks.any()


@pytest.mark.parametrize(
    ("row", "column", "value"), [(200, 400, 1e5), (200, 201, 1e5), (170, 300, 1e12)]
)
def test_outlier_pixel_does_not_change_the_bias(chr21, row, column, value):
    counts = chr21.counts.toarray()
    counts[row, column] = value
    prepared = prepare(chr21.with_counts(counts))
    assert np.argwhere(prepared.unmeasured.toarray()).tolist() == [[row, column]]
    distant_bins = np.delete(np.arange(len(chr21)), np.s_[190:210])
    assert_allclose(prepared.bias[distant_bins], prepare(chr21).bias[distant_bins], rtol=0.02)
    assert without_wild_pixels(chr21) is chr21


def test_adjacent_outlier_pixels_are_detected(chr21):
    counts = chr21.counts.toarray()
    counts[200:202, 400:402] = 1e6
    assert np.isnan(np.asarray(without_wild_pixels(chr21.with_counts(counts)))).sum() == 8


def test_values_that_are_not_contacts_raise(chr21, genome):
    counts = np.asarray(chr21)
    separations = make_separation_matrix(len(counts))
    diagonal_sums = np.bincount(separations.ravel(), counts.ravel())
    nonzero_counts = np.bincount(separations.ravel(), counts.ravel() > 0)
    diagonal_means = diagonal_sums / nonzero_counts.clip(1)
    balanced = np.asarray(ICE().fit_transform(prepare(chr21)))
    for contacts, message in (
        (ContactMap(counts / diagonal_means.clip(1)[separations]), "observed/expected"),
        (ContactMap(np.log1p(counts)), "logarithms"),
        (ContactMap(np.log10(1 + counts // 300)), "logarithms"),
        (ContactMap(np.log2(1 + balanced)), "logarithms"),
        (genome.with_counts(np.asarray(genome) * ~make_cis_mask(genome)), "only between"),
    ):
        with pytest.raises(ValueError, match=message):
            prepare(contacts)
        assert prepare(contacts, "none").bias is None


def test_single_cell_is_distinguished_from_a_shallow_bulk_map(data):
    with pytest.raises(ValueError, match='method="cell"'):
        prepare(read_contacts(data / "cells/stevens2017_cell1.pairs.gz", resolution="100kb"))
    bulk = read_contacts(data / "formats/GM12878_2Mb.cool")
    assert prepare(thin(bulk, 0.8)[0]).mask.mean() > 0.8


def test_cli_summary_reports_excluded_contigs_and_copy_numbers(run, genome):
    sample = apply_copy_number(genome, np.where(get_chromosome_mask(genome, "chr2"), 2, 1))
    write_contacts(append_contigs(sample, {"chrM": 16_000}, 20), "sample.cool")
    command = ["fit", "sample.cool", "--method", "poisson", "-o", "out.tsv"]
    summary = run(*command)
    assert summary["Excluded"] == "chrM (organelle)"
    assert summary["Copy number"] == "chr2 x2 (the rest x1)"
    pd.DataFrame([["chr3", 0, 2_000_000, 1]]).to_csv("cn.bed", sep="\t", header=False, index=False)
    summary = run(*command, "--copy-number", "cn.bed")
    assert summary["Copy number"] == "chr3:0-2,000,000 x0.5 (the rest x1)"
