"""Real files, against cooler, hictkpy and the totals that their sources state."""

import gzip

import cooler
import hictkpy
import numpy as np
import pandas as pd
import pytest

from genome3d.io import read_contacts, stored_resolutions, stored_vectors

FLY = "genomes/drosophila_genome_100kb_1Mb_dm6.mcool"
FLY_HIC = "formats/drosophila_100kb_v9.hic"
RAO = "genomes/rao2014_GM12878_primary_genome_2500kb_hg19.cool"
IMR90 = "imaging/rao2014_IMR90_chr21_100kb_hg19"


def assert_maps_equal(first, second):
    pd.testing.assert_frame_equal(first.bins, second.bins)
    assert (first.counts != second.counts).nnz == 0


@pytest.mark.parametrize(
    "name",
    [
        RAO,
        "genomes/yeast_genome_10kb.cool",
        "maps/mouse_chr1_20kb_sparse.cool",
        "formats/mouse_float_counts_2500kb.cool",
        "formats/drosophila_legacy_layout.mcool::/2",
        f"{FLY}::/resolutions/1000000",
    ],
)
def test_coolers_equal_cooler(data, name):
    contacts = read_contacts(f"{data}/{name}")
    oracle = cooler.Cooler(f"{data}/{name}")
    actual = contacts.counts.tocoo()
    pixels = oracle.pixels()[:].sort_values(["bin1_id", "bin2_id"])
    assert np.array_equal(np.c_[actual.row, actual.col, actual.data], pixels)
    assert contacts.bins.values.tolist() == oracle.bins()[:].iloc[:, :3].values.tolist()
    assert contacts.bias is None
    assert not contacts.cis_only
    assert not contacts.unmeasured.nnz


def test_total_above_int32_does_not_overflow(data):
    assert read_contacts(data / RAO, resolution="250Mb").counts.sum() == 2_634_479_637


@pytest.mark.parametrize(
    "region", [None, "2L", "chrX:5Mb-9,050,000", "chr3R,chr2R", "chr2L:1Mb-3Mb,chr2L:9Mb-30Mb,chr4"]
)
def test_hic_equals_mcool(data, region):
    from_cooler = read_contacts(data / FLY, resolution="100kb", region=region)
    assert_maps_equal(read_contacts(data / FLY_HIC, region=region), from_cooler)
    assert from_cooler.counts.sum() > 0


def test_region_equals_cooler(data):
    contacts = read_contacts(data / FLY, resolution="100kb", region="X:5Mb-9.05Mb")
    oracle = cooler.Cooler(f"{data / FLY}::/resolutions/100000").matrix(balance=False)
    assert np.array_equal(contacts, oracle.fetch("chrX:5000000-9050000"))


@pytest.mark.parametrize("region", [None, "chr2R:2.5Mb-7.2Mb"])
def test_coarsening_equals_the_stored_level(data, region):
    summed = read_contacts(data / FLY_HIC, resolution="1Mb", region=region)
    assert_maps_equal(summed, read_contacts(data / FLY, resolution="1Mb", region=region))
    assert summed.bias is None


def test_four_formats_give_the_same_map(data):
    directory = data / "formats"
    bins_path = directory / "GM12878_2Mb.bins.bed.gz"
    expected = read_contacts(directory / "GM12878_2Mb.cool")
    assert (expected.counts.nnz, expected.counts.sum()) == (38_156, 100_000)
    for name in ("2Mb.bg2.gz", "2Mb.coo.txt", "headerless_pairs.txt.gz"):
        assert_maps_equal(read_contacts(directory / f"GM12878_{name}", bins=bins_path), expected)


def test_low_coverage_genome_is_not_cis_only(data):
    for region in (None, "chr1", "chr21,chrY"):
        assert not read_contacts(data / "formats/GM12878_2Mb.cool", region=region).cis_only


def test_balanced_hic_v8_equals_hictkpy(data):
    path = data / "formats/human_2500kb_v8.hic"
    assert read_contacts(path).counts.nnz == 386_625
    actual = np.asarray(read_contacts(path, region="chr2", balance="KR"))
    oracle = hictkpy.File(path).fetch("2", normalization="KR").to_numpy()
    np.testing.assert_allclose(np.nan_to_num(actual), np.nan_to_num(oracle), rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "vector", "divisive"),
    [
        (f"{FLY}::/resolutions/100000", "weight", False),
        (RAO, "KR", True),
        ("formats/mouse_float_counts_2500kb.cool", "KR", False),  # Its attribute says so.
    ],
)
def test_multiplicative_and_divisive_vectors_equal_cooler(data, name, vector, divisive):
    oracle = cooler.Cooler(f"{data}/{name}")
    chrom = oracle.chromnames[1]
    expected = oracle.matrix(balance=vector, divisive_weights=divisive).fetch(chrom)
    contacts = read_contacts(f"{data}/{name}", region=chrom, balance=vector)
    np.testing.assert_allclose(contacts, expected)


def test_juicer_dump_is_balanced_by_its_vector(data):
    contacts = read_contacts(
        data / f"{IMR90}.RAWobserved.txt", balance=data / f"{IMR90}.KRnorm.txt"
    )
    assert contacts.bins.iloc[0].tolist() == ["chr21", 0, 100_000]
    sums = np.nansum(contacts, axis=1)[contacts.mask]
    assert np.percentile(sums, 90) / np.percentile(sums, 10) < 1.01


def test_band_of_fithic_file_is_detected(data):
    contacts = read_contacts(data / "maps/dixon2012_hESC_chr1_40kb_banded.fithic.gz")
    assert contacts.max_separation == 10_000_000
    row = np.asarray(contacts.block([2500]))[0]  # The bin with the midpoint 100,020,000.
    assert row[2502] == 201
    assert np.isnan(row[[2501, 2751]]).all()
    assert not np.isnan(row[2502:2751]).any()


def test_hicpro_bin_table_is_found(data):
    contacts = read_contacts(data / "formats/hicpro_normalized.matrix")
    assert (len(contacts), len(contacts.lengths)) == (3_114, 25)
    assert contacts.counts[0, 827] == 5.420790
    assert not contacts.has_whole_counts


def test_pairs_header_provides_chromosome_sizes(data):
    path = data / "formats/4dn_with_header.pairs.gz"
    reads = pd.read_csv(path, sep="\t", comment="#", header=None)
    on_chr2 = reads[(reads[1] == "chr2") & (reads[3] == "chr2")]
    expected = np.zeros((25, 25))
    np.add.at(expected, ((on_chr2[2] - 1) // 10**7, (on_chr2[4] - 1) // 10**7), 1)
    contacts = read_contacts(path, resolution="10Mb", region="chr2")
    assert np.array_equal(contacts.counts.toarray(), expected)
    assert contacts.bins["end"].iloc[-1] == 243_199_373


def test_matrix_labels_define_bins(data):
    geo = read_contacts(data / "formats/HIC_gm06690_chr14_chr14_1000000_obs.txt")
    assert geo.bins.iloc[[0, -1]].values.tolist() == [
        ["chr14", 0, 1_000_000],
        ["chr14", 106_000_000, 106_368_585],
    ]
    path = data / "formats/cworld_mouse_NPC_chr14-16_500kb.matrix.gz"
    cworld = read_contacts(path)
    assert cworld.lengths.tolist() == [251, 207, 197]
    assert cworld.bins["start"][1] == 500_000
    np.testing.assert_allclose(cworld, pd.read_csv(path, sep="\t", index_col=0))


def test_3dmax_triplets_equal_their_matrix(data):
    from_triplets = read_contacts(data / "gm06990/hindiii_yaffe_tanay/chr21.txt.gz")
    dense = read_contacts(data / "formats/gm06990_chr21_dense.csv")
    assert np.array_equal(np.triu(from_triplets, 1), np.triu(dense, 1))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("formats/HIC_gm06690_chr13_chr14_1000000_obs.txt", {}, "trans block"),
        ("formats/homer_correlation_not_counts.txt", {}, "Line 2: .* negative"),
        ("formats/fanc_hdf5_not_juicer.hic", {}, "FAN-C"),
        ("formats/4dn_with_header.pairs.gz", {}, "`resolution`"),
        (FLY, {}, "100000, 1000000. Pick one with `resolution`"),
        (FLY, {"resolution": "250kb"}, "not a multiple"),
        (FLY_HIC, {"balance": "KR"}, r"vectors \(ICE\)"),
        (FLY_HIC, {"region": "chr7"}, "chr2L, chr2R"),
        (FLY_HIC, {"region": "chr4:50Mb-60Mb"}, "No bin"),
        (RAO, {"region": "chr21:50Mb-60Mb"}, "No bin"),
    ],
)
def test_errors_name_the_reason(data, name, options, message):
    with pytest.raises(ValueError, match=message):
        read_contacts(data / name, **options)


@pytest.mark.parametrize("name", ["formats/GM12878_2Mb.cool", "formats/human_2500kb_v8.hic"])
def test_gzipped_binary_file_is_read_and_truncated_one_raises(data, tmp_path, name):
    content = (data / name).read_bytes()
    path = tmp_path / "map"
    path.write_bytes(gzip.compress(content, 1))
    assert_maps_equal(read_contacts(path, region="chr3"), read_contacts(data / name, region="chr3"))
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(ValueError, match="truncated"):
        read_contacts(path)


def test_stored_resolutions_and_vectors(data):
    legacy = data / "formats/drosophila_legacy_layout.mcool"
    assert stored_resolutions(legacy) == [40_000, 80_000, 160_000, 320_000, 640_000]
    assert stored_vectors(data / RAO) == ["KR", "VC", "VC_SQRT"]
