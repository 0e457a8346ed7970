"""False positive rate, power and interval coverage of `diff`, and the coverage of `bootstrap`.

python benchmarks/difference.py [bins] [ligations] [intervals] [bootstrap]
python benchmarks/difference.py seven HIC00?.NONE.chr22.100000.txt

The seven HCT116 libraries are in the history of the repository dozmorovlab/multiHiCcompare.
"""

import sys
import time
import warnings
from itertools import combinations, product

import numpy as np
from common import DATA
from conditions import (
    add_ligations,
    compute_rms_distances,
    compute_true_ratios,
    make_pair_table,
    simulate_library,
)

from genome3d import PopulationModel
from genome3d.analysis import compare_conditions, diff, on_bins
from genome3d.io import read_contacts
from genome3d.metrics import procrustes_align
from genome3d.preprocessing import prepare
from genome3d.reliability import bootstrap

RNG = np.random.default_rng(0)
# The number of bins in each of the two adjacent blocks whose contacts are halved.
BLOCK_SIZE = 20
# The maps in which changes are planted, and the first bin of each change.
PLANTED_CASES = {
    "IMR90 chr21": ("imaging/rao2014_IMR90_chr21_100kb_hg19.RAWobserved.txt", [200, 300, 420]),
    "GM12878 chr20": ("maps/rao2014_chr20_25kb_hg19.txt.gz", [80, 400]),
    "Fly genome": ("genomes/drosophila_genome_100kb_1Mb_dm6.mcool", [60, 600]),
}
HUMAN = "genomes/rao2014_GM12878_primary_genome_2500kb_hg19.cool"
# The maps to which random ligations are added, with their options of `read_contacts`.
LIGATION_CASES = {
    "GM12878 genome, 5 Mb": (HUMAN, {"resolution": "5Mb"}),
    "GM12878 chr1 to 3": (HUMAN, {"region": "1,2,3"}),
    "GM12878 chr18 and 19": (HUMAN, {"region": "18,19"}),
    "Fly genome, 1 Mb": ("genomes/drosophila_genome_100kb_1Mb_dm6.mcool", {"resolution": "1Mb"}),
    "Yeast genome, 20 kb": ("genomes/yeast_genome_10kb.cool", {"resolution": "20kb"}),
    "IMR90 chr21": ("imaging/rao2014_IMR90_chr21_100kb_hg19.RAWobserved.txt", {}),
}
# The simulated changes, as options of `compute_rms_distances`.
SIMULATED_CHANGES = {
    "None": {},
    "One block moves away": {"moved": slice(45, 60)},
    "Weaker compartments and a more compact chain": {"compartment_strength": 1, "extension": 0.8},
}


def read_hct116(condition):
    names = (f"rao2017_HCT116_chr1_500kb_{condition}{number}.txt.gz" for number in (1, 2, 3))
    return [read_contacts(DATA / "conditions" / name) for name in names]


def read_gm12878():
    names = (f"rao2014_GM12878_{kind}_chr21_100kb_hg19.txt.gz" for kind in ("primary", "replicate"))
    return [read_contacts(DATA / "replicates" / name) for name in names]


def split_into_libraries(contacts, relative_depths):
    """Split the reads multinomially into independent libraries."""
    probabilities = np.divide(relative_depths, sum(relative_depths))
    counts = RNG.multinomial(contacts.counts.toarray().astype(int), probabilities)
    return [contacts.with_counts(library_counts) for library_counts in np.moveaxis(counts, 2, 0)]


def halve_block_contacts(contacts, first_bin):
    """Thin the contacts between two adjacent blocks by half."""
    counts = contacts.counts.toarray().astype(int)
    boundary = first_bin + BLOCK_SIZE
    between_blocks = np.s_[first_bin:boundary, boundary : boundary + BLOCK_SIZE]
    counts[between_blocks] = RNG.binomial(counts[between_blocks], 0.5)
    return contacts.with_counts(counts)


def print_call_rates(name, a, b, first_bin=None, **options):
    start_time = time.process_time()
    q_values = diff(a, b, **options)["q"].dropna()
    changed_bins = [] if first_bin is None else range(first_bin, first_bin + 2 * BLOCK_SIZE)
    is_changed = q_values.index.isin(changed_bins)
    rates = [
        f"{(q_values[mask] < 0.05).mean():.1%}" if mask.any() else ""
        for mask in (is_changed, ~is_changed)
    ]
    print(f"| {name} | {' | '.join(rates)} | {time.process_time() - start_time:.1f} |", flush=True)


def benchmark_diff():
    print("| Libraries | Changed bins found | Other bins called | CPU s |\n|---|---|---|---|")
    untreated = read_hct116("untreated")
    auxin = read_hct116("auxin")
    print_call_rates("GM12878 chr21, two libraries", *read_gm12878())
    for name, libraries in (("untreated", untreated), ("auxin", auxin)):
        for i, j in combinations(range(3), 2):
            print_call_rates(f"HCT116 {name}, {i + 1} against {j + 1}", libraries[i], libraries[j])
        print_call_rates(f"HCT116 {name}, 1 and 2 against 3", libraries[:2], libraries[2])
    print_call_rates(
        "HCT116 untreated, 1 against 3, variation 0.02", untreated[0], untreated[2], variation=0.02
    )
    print_call_rates("HCT116, untreated against auxin", untreated, auxin)
    for name, (path, first_bins) in PLANTED_CASES.items():
        contacts = read_contacts(DATA / path, resolution="100kb")
        shallow, deep = split_into_libraries(contacts, [1, 9])
        print_call_rates(f"{name}, a tenth of the reads against the rest", shallow, deep)
        libraries = split_into_libraries(contacts, [1, 1, 1, 4, 4, 4])
        print_call_rates(
            f"{name}, three against three four times as deep", libraries[:3], libraries[3:]
        )
        for first_bin in first_bins:
            libraries = split_into_libraries(contacts, [1] * 6)
            changed = [halve_block_contacts(library, first_bin) for library in libraries[3:]]
            print_call_rates(
                f"{name}, halved from bin {first_bin}", libraries[:3], changed, first_bin
            )


def benchmark_ligations():
    print("\n| Map | Bins called | Three against three | Without matching |\n|---|---|---|---|")
    for name, (path, options) in LIGATION_CASES.items():
        libraries = split_into_libraries(read_contacts(DATA / path, **options), [1] * 6)
        clean = libraries[:3]
        noisy = [add_ligations(library, 0.2, RNG) for library in libraries[3:]]
        tables = [
            diff(clean[0], noisy[0]),
            diff(clean, noisy),
            diff(clean[0], noisy[0], match_background=False),
        ]
        rates = (f"{(table['q'].dropna() < 0.05).mean():.1%}" for table in tables)
        print(f"| {name} | {' | '.join(rates)} |", flush=True)


def benchmark_seven_libraries(paths):
    print(
        "| Changed libraries | Blocks from | Bins found | Other bins called | Interval of a pair |"
    )
    libraries = [read_contacts(path) for path in paths]
    for group in ([4, 5, 6], [1, 3, 5], [0, 4, 6]):
        a = [library for index, library in enumerate(libraries) if index not in group]
        for first_bin in (260, 330, 400):
            b = [halve_block_contacts(libraries[index], first_bin) for index in group]
            comparison = compare_conditions(a, b)
            is_called = comparison.test_bins()["q"].dropna() < 0.05
            is_changed = is_called.index.isin(range(first_bin, first_bin + 2 * BLOCK_SIZE))
            boundary = first_bin + BLOCK_SIZE
            pair = make_pair_table(comparison.a[0].bins, [boundary - 5], [boundary + 5])
            low, high = comparison.test_pairs(pair).loc[0, ["ci_low", "ci_high"]]
            print(
                f"| {np.add(group, 1)} | {first_bin} | {is_called[is_changed].mean():.0%} | "
                f"{is_called[~is_changed].mean():.1%} | {low:.2f} to {high:.2f} |",
                flush=True,
            )


def compute_coverage(a, b, true_ratios=None):
    """Return the fraction of all pairs whose interval has the true log2 ratio, by default 0."""
    comparison = compare_conditions(a, b)
    bins = comparison.a[0].bins
    rows, columns = np.triu_indices(len(bins), 1)
    with warnings.catch_warnings(action="ignore"):  # Of the pairs in excluded bins.
        table = comparison.test_pairs(make_pair_table(bins, rows, columns))
    table["truth"] = 0 if true_ratios is None else true_ratios[rows, columns]
    table = table.dropna()
    return table["truth"].between(table["ci_low"], table["ci_high"]).mean()


def benchmark_intervals():
    print("\n| Simulated change | Libraries | Mean coverage | Range |\n|---|---|---|---|")
    for (name, options), library_count in product(SIMULATED_CHANGES.items(), (1, 3)):
        coverages = []
        for lengths, depth in product(([150], [90, 50, 30]), (3000, 10_000, 30_000)):
            truths = [compute_rms_distances(lengths), compute_rms_distances(lengths, **options)]
            a, b = (
                [simulate_library(truth, lengths, RNG, depth) for _ in range(library_count)]
                for truth in truths
            )
            coverages.append(compute_coverage(a, b, compute_true_ratios(*truths, a[0].bins)))
        print(
            f"| {name} | {library_count} | {np.mean(coverages):.1%} | "
            f"{min(coverages):.0%} to {max(coverages):.0%} |",
            flush=True,
        )
    print("\n| Libraries of one condition | Intervals with 0 |\n|---|---|")
    print(f"| GM12878 chr21 | {compute_coverage(*read_gm12878()):.1%} |")
    for name in ("untreated", "auxin"):
        libraries = read_hct116(name)
        for group_a, index_b in (([0], 1), ([0], 2), ([1], 2), ([0, 1], 2)):
            coverage = compute_coverage([libraries[index] for index in group_a], libraries[index_b])
            print(f"| HCT116 {name}, {np.add(group_a, 1)} and {index_b + 1} | {coverage:.1%} |")


def format_exceedance_rate(estimator, library, displacement, replicates):
    """Return the percentage of bins that are displaced by over twice their uncertainty."""
    result = bootstrap(estimator, library, 5, replicates=replicates, prefit=True)
    is_exceeded = displacement > 2 * result.uncertainty
    return f"{is_exceeded[np.isfinite(displacement)].mean():.0%}"


def benchmark_bootstrap():
    print("\n| Held-out library | Beyond twice the uncertainty | With a replicate |\n|---|---|---|")
    cases = {"GM12878 chr21": read_gm12878()}
    for condition in ("untreated", "auxin"):
        libraries = read_hct116(condition)
        for index in range(3):
            rotation = [libraries[index - 2], libraries[index], libraries[index - 1]]
            cases[f"HCT116 {condition} {index + 1}"] = rotation
    for name, libraries in cases.items():
        library, held_out, *replicates = map(prepare, libraries)
        estimator = PopulationModel().fit(library)
        held_out_structure = on_bins(PopulationModel().fit(held_out).structure_, library.bins)
        aligned = procrustes_align(estimator.coords_, held_out_structure)
        displacement = np.linalg.norm(aligned - estimator.coords_, axis=1)
        unreplicated_rate = format_exceedance_rate(estimator, library, displacement, [])
        replicated_rate = ""
        if replicates:
            replicated_rate = format_exceedance_rate(estimator, library, displacement, replicates)
        print(f"| {name} | {unreplicated_rate} | {replicated_rate} |", flush=True)


if __name__ == "__main__":
    parts = {
        "bins": benchmark_diff,
        "ligations": benchmark_ligations,
        "intervals": benchmark_intervals,
        "bootstrap": benchmark_bootstrap,
    }
    if sys.argv[1:2] == ["seven"]:
        benchmark_seven_libraries(sys.argv[2:])
    else:
        for part in sys.argv[1:] or parts:
            parts[part]()
