"""Differences between conditions, and between libraries."""

import numpy as np
import pandas as pd
import pytest
from conditions import add_ligations
from populations import make_population

from genome3d import ContactMap, PoissonModel
from genome3d.analysis import compare_conditions, diff
from genome3d.bins import make_bins
from genome3d.datasets import make_genome, simulate_counts
from genome3d.io import read_contacts, read_structure, write_contacts
from genome3d.metrics import procrustes_align
from genome3d.model_selection import thin
from genome3d.reliability import bootstrap

POPULATION = make_population([120])


def simulate_library(seed, depth=1.0, factor=1.0):
    means = depth * factor * np.triu(POPULATION.count_model.expected_matrix())
    return ContactMap(np.random.default_rng(seed).poisson(means), bins=POPULATION.bins)


def compute_call_rate(table):
    return (table["q"].dropna() < 0.05).mean()


def test_depth_and_bias_are_not_called():
    bias = np.random.default_rng(0).uniform(0.7, 1.4, 120)
    deep_libraries = [simulate_library(seed, 10, np.outer(bias, bias)) for seed in (2, 3)]
    assert compute_call_rate(diff([simulate_library(0), simulate_library(1)], deep_libraries)) == 0


def test_p_values_are_calibrated_under_counting_noise():
    tables = [
        diff(simulate_library(seed), simulate_library(seed + 9, depth=3), variation=0)
        for seed in range(3)
    ]
    p_values = np.concatenate([table["p"] for table in tables])
    assert np.nanmean(p_values < 0.05) < 0.12
    assert 0.3 < np.nanmedian(p_values) < 0.7


def test_halved_block_is_detected_in_a_real_map(data):
    contacts = read_contacts(data / "imaging/rao2014_IMR90_chr21_100kb_hg19.RAWobserved.txt")
    rng = np.random.default_rng(1)
    split_counts = rng.multinomial(contacts.counts.toarray().astype(int), [1 / 6] * 6).transpose(
        2, 0, 1
    )
    split_counts[3:, 340:360, 360:380] = rng.binomial(split_counts[3:, 340:360, 360:380], 0.5)
    libraries = list(map(contacts.with_counts, split_counts))
    comparison = compare_conditions(libraries[:3], libraries[3:])
    table = comparison.test_bins()
    assert (
        compute_call_rate(table[340:380]) >= 0.7
        and compute_call_rate(table.drop(range(340, 380))) <= 0.1
    )
    assert table["q"][:90].isna().all()  # The short arm has no reads.
    pairs = comparison.test_pairs([("chr21:35.5Mb", "chr21:36.5Mb"), ("chr21:25Mb", "chr21:26Mb")])
    assert pairs["ci_low"][0] > 0 > pairs["ci_low"][1] and pairs["ci_high"][1] > 0


def test_a_batch_pattern_among_the_replicates_does_not_hide_a_change():
    rng = np.random.default_rng(0)
    batch_profile = np.sin(np.arange(120) / 9)
    batch_factor = np.exp(np.outer(batch_profile, batch_profile))
    block_factor = np.ones((120, 120))
    block_factor[40:55, 55:70] = 0.5
    a, b = (
        [simulate_library(rng, 3, factor * batch_factor**batch) for batch in (0, 0, 1)]
        for factor in (1, block_factor)
    )
    table = diff(a, b)
    assert compute_call_rate(table[40:70]) > 0.5  # None is called if the pattern counts as noise.
    assert compute_call_rate(table.drop(range(30, 80))) <= 0.02


def test_random_ligations_are_not_called_and_the_cis_fractions_are_printed(run, data):
    path = data / "genomes/rao2014_GM12878_primary_genome_2500kb_hg19.cool"
    clean, other_half = thin(read_contacts(path, region="17,18,19,20"), 0.5)
    write_contacts(clean, "clean.cool")
    write_contacts(add_ligations(other_half, 0.2, np.random.default_rng(0)), "noisy.cool")
    command = ["diff", "--a", "clean.cool", "--b", "noisy.cool", "-o", "d.tsv"]
    summary = run(*command)
    table = pd.read_csv("d.tsv", sep="\t")
    assert compute_call_rate(table) <= 0.02
    assert table["radial_change"].abs().max() < 0.05
    counts = clean.counts.toarray()
    chromosomes = clean.bins["chrom"].to_numpy()
    cis_fraction = counts[chromosomes[:, None] == chromosomes].sum() / counts.sum()
    assert f"cis fraction {cis_fraction:.1%}" in summary["Library a1"]
    assert f"over all {table['q'].count()} tested bins" in summary["Effect"]
    run(*command, "--no-match-background")
    assert compute_call_rate(pd.read_csv("d.tsv", sep="\t")) > 0.2


def test_auxin_differs_and_libraries_of_one_condition_do_not(run, data):
    def run_diff(names_a, names_b):
        arguments = []
        for flag, names in [("--a", names_a), ("--b", names_b)]:
            for name in names.split():
                arguments += [flag, data / f"conditions/rao2017_HCT116_chr1_500kb_{name}.txt.gz"]
        summary = run("diff", *arguments, "--region", "chr1:0-120Mb", "-o", "d.tsv")
        return summary["Noise"], pd.read_csv("d.tsv", sep="\t")

    noise, table = run_diff("untreated1 untreated3", "auxin1 auxin3")
    assert list(table)[3:] == ["effect", "p", "q", "radial_change", "compaction_change"]
    assert compute_call_rate(table) > 0.5 and "only" not in noise
    noise, table = run_diff("untreated1", "untreated3")
    assert compute_call_rate(table) <= 0.02 and "only counting noise" in noise


@pytest.mark.parametrize(
    ("condition_b", "expected_message"),
    [
        ([simulate_library(1), simulate_library(1)], "same library twice"),
        (ContactMap(simulate_library(1).counts * 0.37), "raw counts"),
        (ContactMap(simulate_library(1).counts, bins=make_bins({"1": 1200}, 10)), "10bp and 100kb"),
        (
            ContactMap(simulate_library(1).counts, bins=make_bins({"2": 12 * 10**6}, 10**5)),
            "share no bin",
        ),
        ([], "needs a library"),
    ],
)
def test_invalid_conditions_are_rejected(condition_b, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        diff(simulate_library(0), condition_b)


def simulate_biological_replicates():
    """Simulate each library from a perturbed structure, as for different cultures."""
    truth = make_genome([80])
    rng = np.random.default_rng(0)
    structures = [truth.with_coords(truth + rng.normal(scale=0.1, size=(80, 3))) for _ in range(3)]
    return [simulate_counts(structure, counts_per_bin=20_000) for structure in structures]


def test_bootstrap_with_a_replicate_covers_a_held_out_library():
    library, replicate, held_out = simulate_biological_replicates()
    unreplicated = bootstrap(PoissonModel(), library, 3)
    replicated = bootstrap(PoissonModel(), library, 3, replicates=[replicate])
    aligned = procrustes_align(unreplicated.structure, PoissonModel().fit(held_out).coords_)
    displacement = np.linalg.norm(aligned - unreplicated.structure, axis=1)
    assert np.mean(displacement > 2 * replicated.uncertainty) < 0.1
    assert np.mean(displacement > 2 * unreplicated.uncertainty) > 0.3
    assert np.median(replicated.uncertainty / displacement) < 1.5


def test_fit_accepts_replicates_and_reports_the_noise_sources(run):
    for name, contacts in zip("ab", simulate_biological_replicates(), strict=False):
        write_contacts(contacts, f"{name}.cool")
    command = ["fit", "a.cool", "--method", "poisson", "--bootstrap", 2, "-o", "s.tsv"]
    uncertainties = []
    for options, expected_text in [
        ((), "only counting noise"),
        (("--replicate", "b.cool"), "1 replicate"),
    ]:
        assert expected_text in run(*command, *options)["Uncertainty"]
        uncertainties.append(np.nanmedian(read_structure("s.tsv").tracks["uncertainty"]))
    assert uncertainties[1] > 2 * uncertainties[0]
