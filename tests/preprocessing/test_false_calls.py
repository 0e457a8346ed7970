"""`prepare` invents nothing in parts, thinnings and biased versions of normal maps."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from genome3d import ContactMap
from genome3d.bins import group_consecutive_bins, make_bins
from genome3d.datasets import make_genome, simulate_counts
from genome3d.io import read_contacts, read_structure, write_contacts
from genome3d.preprocessing import ICE, prepare, without_wild_pixels
from genome3d.preprocessing._noise import FALSE_POSITIVE_RATE, extrapolate_tail

HUMAN_PATH = "genomes/rao2014_GM12878_primary_genome_2500kb_hg19.cool"
MOUSE_PATH = "formats/mouse_float_counts_2500kb.cool"


def merge_pairs(contacts):
    return contacts.merge(group_consecutive_bins(contacts.bins, 2))


@pytest.fixture(scope="module")
def human(data):
    """A normal female at 5 Mb."""
    return merge_pairs(read_contacts(data / HUMAN_PATH))


@pytest.fixture(scope="module")
def genome():
    return simulate_counts(make_genome([40, 35, 30, 25], resolution=100_000), counts_per_bin=5000)


def thin_reads(contacts, fraction, seed):
    counts = contacts.counts.copy()
    reads = np.rint(counts.data).astype(np.int64)
    counts.data = np.random.default_rng(seed).binomial(reads, fraction).astype(float)
    return contacts.with_counts(counts)


def is_on(contacts, *names):
    return contacts.bins["chrom"].isin(names).to_numpy()


def rename_chromosomes(contacts, names):
    bins = contacts.bins
    bins["chrom"] = bins["chrom"].cat.rename_categories(names)
    return ContactMap(contacts.counts, bins=bins)


def assert_no_calls(prepared):
    assert (prepared.copy_number == 1).all()
    assert prepared.findings.rearrangements == ()
    assert prepared.findings.unmeasured_blocks == ()


@given(st.floats(0.05, 0.5), st.integers(0, 99))
def test_tail_threshold_is_the_pareto_quantile_despite_anomalies(tail_index, seed):
    scores = 2 * np.random.default_rng(seed).uniform(size=5000) ** -tail_index
    scores[:10] = 1e12
    expected = tail_index * np.log(len(scores) / FALSE_POSITIVE_RATE)
    assert np.log(extrapolate_tail(scores, 2, 20) / 2) == pytest.approx(expected, rel=0.06)


@pytest.mark.parametrize("names", [["18", "19"], ["4", "11"], ["4", "13", "17", "19", "X"]])
def test_subset_of_chromosomes_has_no_calls(data, human, names):
    assert_no_calls(prepare(human.select(is_on(human, *names))))
    assert_no_calls(prepare(read_contacts(data / HUMAN_PATH, region=names)))


@pytest.mark.parametrize("fraction", [3e-4, 1e-5, 1e-6])
def test_thinned_female_has_no_calls(human, fraction):
    assert_no_calls(prepare(thin_reads(human, fraction, seed=0)))


@pytest.mark.parametrize("fraction", [0.01, 0.001])
def test_thinned_male_has_only_a_single_x(data, fraction):
    prepared = prepare(thin_reads(read_contacts(data / MOUSE_PATH), fraction, seed=1))
    assert_array_equal(prepared.copy_number, np.where(is_on(prepared, "X"), 0.5, 1))
    assert prepared.findings.rearrangements == ()


@pytest.mark.parametrize("slope", [-12, 5])
def test_gc_bias_is_no_copy_number(data, human, slope):
    table = pd.read_csv(data / "nucleus/gpseq_HAP1_hg19_1Mb_refcoords.tsv.gz", sep="\t")
    keys = [table["chrom"].str.removeprefix("chr"), table["start"] // 5_000_000]
    bins = human.bins
    gc = table.groupby(keys)["gc"].mean().reindex([bins["chrom"], bins["start"] // 5_000_000])
    bias = np.exp(slope * (gc.fillna(0.41).to_numpy() - 0.41))
    assert_no_calls(prepare(human.with_counts(np.rint(np.asarray(human) * np.outer(bias, bias)))))


def test_bias_of_whole_chromosomes_is_no_copy_number(human):
    bias = np.where(is_on(human, "17", "19", "22"), 0.6, 1)
    assert_no_calls(prepare(human.with_counts(np.rint(np.asarray(human) * np.outer(bias, bias)))))


@pytest.mark.parametrize("suffix", [".cool", ".bg2", ".npy"])
def test_region_takes_its_copy_numbers_from_the_whole_file(human, tmp_path, suffix):
    autosomes = human.select(is_on(human, *map(str, range(9, 23))))
    copies = np.select([is_on(autosomes, "12"), is_on(autosomes, "13")], [1.5, 0.5], 1)
    codes = autosomes.bins["chrom"].cat.codes.to_numpy()
    factors = np.where(np.equal.outer(codes, codes), copies, np.outer(copies, copies))
    tumor = autosomes.with_counts(np.rint(np.asarray(autosomes) * factors))
    path = tmp_path / f"tumor{suffix}"
    options = {}
    if suffix == ".npy":
        np.save(path, np.asarray(tumor))
        options["bins"] = tumor.bins
    else:
        write_contacts(tumor, path)
    region = read_contacts(path, region="12,13", **options)
    assert_array_equal(prepare(region).copy_number, copies[is_on(tumor, "12", "13")])
    assert region.with_counts(region.counts).findings.overview is None


def test_overview_of_a_fine_cooler_is_its_merged_map(data):
    path = data / "genomes/yeast_W303_G1_genome_2kb.cool"
    overview = read_contacts(path, region="chr1,chr3").findings.overview
    whole = read_contacts(path)
    expected = whole.merge(group_consecutive_bins(whole.bins, 6))
    assert (overview.counts != expected.counts).nnz == 0
    assert_array_equal(overview.bins, expected.bins)


def test_normalized_male_has_a_single_x_and_y(data):
    prepared = prepare(read_contacts(data / "nucleus/hic_WTC11_hg38_2Mb_probabilities.cool"))
    assert_array_equal(prepared.copy_number, np.where(is_on(prepared, "chrX", "chrY"), 0.5, 1))


def test_y_of_a_normalized_female_is_absent(human):
    balanced = ICE(tol=1e-3).fit_transform(human.select(~is_on(human, "MT")))
    prepared = prepare(ContactMap(np.asarray(balanced), bins=balanced.bins))
    assert prepared.findings.excluded_contigs == (("Y", "absent or unmappable"),)
    assert_no_calls(prepared)


@pytest.mark.parametrize(
    ("name", "resolution"),
    [("drosophila_genome_100kb_1Mb_dm6.mcool", "100kb"), ("yeast_W303_G1_genome_2kb.cool", "2kb")],
)
def test_heterochromatin_and_repeats_do_not_cut_the_chain(data, name, resolution):
    assert not prepare(read_contacts(data / "genomes" / name, resolution=resolution)).breaks.any()


def test_unmeasured_first_diagonal_gives_no_outliers(data):
    path = data / "replicates/rao2014_GM12878_primary_chr21_100kb_hg19.txt.gz"
    contacts = read_contacts(path)
    counts = np.triu(contacts.counts.toarray(), 2)
    prepared = prepare(contacts.with_counts(counts))
    assert prepared.findings.outlier_count == 0
    counts[300:302, 400:402] = 1e7
    assert prepare(contacts.with_counts(counts)).findings.outlier_count == 4


def test_windows_of_a_banded_map_have_no_outliers(data):
    contacts = read_contacts(data / "maps/dixon2012_hESC_chr1_40kb_banded.fithic.gz")
    for start in range(3800, 6000, 200):
        window = contacts.select(np.arange(start, start + 200))
        assert without_wild_pixels(window).findings.outlier_count == 0


def test_absent_trans_blocks_are_unmeasured_and_are_not_balanced_as_zeros(human):
    is_absent = np.outer(is_on(human, "21"), is_on(human, "1", "2", "3", "4", "5", "6"))
    is_absent |= is_absent.T
    sample = human.with_counts(np.asarray(human) * ~is_absent)
    prepared = prepare(sample)
    expected = prepare(human)
    assert prepared.findings.unmeasured_blocks == tuple((name, "21") for name in "123456")
    assert np.isnan(np.asarray(prepared)[is_absent]).all()
    assert (prepared.copy_number == 1).all()
    as_zeros = prepare(sample.noting(all_measured=True))
    error, zeros_error = (
        abs(np.nanmedian(np.log(result.bias / expected.bias)[is_on(human, "21")]))
        for result in (prepared, as_zeros)
    )
    assert error < zeros_error / 2
    assert as_zeros.findings.unmeasured_blocks == ()


def test_chromosome_named_like_an_organelle_is_judged_by_size_and_coverage(genome):
    named = rename_chromosomes(genome, ["ChrK", "ChrL", "ChrM", "ChrN"])
    assert prepare(named).findings.excluded_contigs == ()
    factors = np.where(is_on(named, "ChrM"), 10, 1)
    multicopy = named.with_counts(np.asarray(named) * np.outer(factors, factors))
    assert prepare(multicopy).findings.excluded_contigs == (("ChrM", "organelle"),)


@pytest.mark.parametrize("name", ["chrUn", "chr0", "leftovers"])
def test_unordered_scaffolds_are_excluded(genome, name):
    bins = pd.concat([genome.bins, make_bins({name: 3_000_000}, 100_000)]).astype({"chrom": str})
    counts = np.triu(np.random.default_rng(0).poisson(30, (len(bins), len(bins))), 1)
    counts[: len(genome), : len(genome)] = genome.counts.toarray()
    prepared = prepare(ContactMap(counts, bins=bins))
    assert prepared.findings.excluded_contigs == ((name, "unordered scaffolds"),)


def test_cli_names_absent_blocks_and_skips_an_absent_y(run, genome):
    sample = rename_chromosomes(genome, ["chr1", "chr2", "chrX", "chrY"])
    is_absent = np.outer(is_on(sample, "chr1"), is_on(sample, "chr2"))
    factors = np.where(is_on(sample, "chrY"), 0.1, 1)
    counts = np.asarray(sample) * np.outer(factors, factors) * ~(is_absent | is_absent.T)
    write_contacts(sample.with_counts(np.rint(counts)), "sample.cool")
    command = ["fit", "sample.cool", "--method", "poisson", "-o", "out.tsv"]
    assert run(*command)["Not measured"] == "the file has no contacts for chr1 x chr2"
    assert run(*command, "--per-chromosome", "--jobs", 1)["Skipped"] == "absent or unmappable"
    coords = read_structure("out.tsv").coords
    assert_array_equal(np.isnan(coords[:, 0]), is_on(sample, "chrY"))
