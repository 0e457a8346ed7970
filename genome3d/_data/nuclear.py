"""Classification of the contigs of an assembly into nuclear chromosomes and others."""

from itertools import takewhile
from string import ascii_lowercase

import numpy as np
import pandas as pd

from genome3d._data.contacts import ContactMap
from genome3d._data.count_unit import estimate_smallest_count
from genome3d._data.diagonals import Diagonals
from genome3d._typing import Array
from genome3d.bins import get_chromosome_codes, has_positions

# Lowercase contig names that determine a category by themselves.
_CATEGORY_PATTERNS = {
    "organelle": r"(chr_?)?(mtdna|pltd|cpdna)|.*(mito|chloro|plastid|apico|kinetopl).*",
    "plasmid or virus": r".*(plasmid|2.?micron|2.?um|ebv|lambda|phix).*",
}
# Lowercase abbreviations for organelles, which a nuclear chromosome can have as its name too.
_ORGANELLE_ABBREVIATION_PATTERN = r"(chr_?)?(m|mt|pt|cp)|chrc"
# Lowercase names of the concatenation of an assembly's unplaced scaffolds.
_UNORDERED_PATTERN = r"(chr?_?)?(un|ukn?|unk|unknown|unplaced|unanchored|uextra|00)|.*_random"
# Lowercase names of assembled chromosomes.
_CHROMOSOME_PATTERN = r"(chr(omosome)?_?|lg)?(\d+[a-z]?|[ivx]+|[wyz])"
# Lowercase names of unplaced scaffolds.
_SCAFFOLD_PATTERN = (
    r".*(scaf|contig|ctg|random|_alt|_fix|_hap|decoy).*|(chr)?un.*|(gl|ki|jh|n[tw]_)\d.*"
)
# The category of a nuclear chromosome.
_NUCLEAR = ""
# The category of a chromosome that the sample lacks, or to which few reads map.
ABSENT = "absent or unmappable"
# The category of scaffolds that were concatenated in an arbitrary order.
UNORDERED = "unordered scaffolds"
# A contig below this fraction of the N25 length is small.
_SMALL_LENGTH_FRACTION = 0.1
# The same for a tiny contig. A fly's chromosome 4 has 0.05, and a bird's microchromosomes less.
_TINY_LENGTH_FRACTION = 0.01
# A contig below this relative read density is absent. A female's Y gave up to 0.09, and a male's
# X gave 0.46.
_MIN_RELATIVE_DENSITY = 0.15
# A small contig above this relative read density is a multicopy element.
_MAX_RELATIVE_DENSITY = 5.0
# The quantile over a contig's bins that defines its read density.
_DENSITY_QUANTILE = 0.75
# A contig is no chain if adjacent bins have below this fraction of the contacts that their
# coverage predicts. A female's Y, whose reads are mismapped, gave up to 0.1.
_MIN_RELATIVE_NEIGHBOR_FRACTION = 0.2
# That test needs this many pairs of adjacent bins.
_MIN_TESTED_LINKS = 3
# It also needs more expected reads between them than this.
_MIN_EXPECTED_READS = 20


def is_sex_chromosome(names: pd.Series) -> Array:
    """Return the mask of the names of X, Y, Z and W, of shape (n_names,)."""
    return names.astype(str).str.fullmatch("(chr_?)?[xyzw]", case=False).to_numpy(bool)


def is_sex_limited(names: pd.Series) -> Array:
    """Return the mask of the names of Y and W, which only one sex has, of shape (n_names,)."""
    return names.astype(str).str.fullmatch("(chr_?)?[yw]", case=False).to_numpy(bool)


def mask_non_nuclear_contigs(contacts: ContactMap) -> ContactMap:
    """Mask organelles, plasmids, small scaffolds and absent chromosomes, and report them."""
    if len(contacts.lengths) == 1 or contacts.findings.by_name:
        return contacts
    categories = _classify_contigs(contacts)
    contig_of_bin = np.unique(get_chromosome_codes(contacts.bins), return_inverse=True)[1]
    is_nuclear = (categories == _NUCLEAR).to_numpy()[contig_of_bin]
    if is_nuclear.all() or not (is_nuclear & contacts.mask).any():
        return contacts
    excluded_contigs = tuple(categories[categories != _NUCLEAR].to_dict().items())
    return contacts.with_scaling(contacts.bias, is_nuclear).noting(
        excluded_contigs=excluded_contigs
    )


def _classify_contigs(contacts: ContactMap) -> pd.Series:
    """Return the category of each contig, indexed by its name. Later rules take precedence."""
    bins = contacts.bins
    if not has_positions(bins) and bins["chrom"].iloc[0] == "chain1":
        return pd.Series(_NUCLEAR, index=bins["chrom"].unique())
    bins["width"] = bins["end"] - bins["start"]
    bins["density"] = contacts.coverage() / bins["width"]
    contigs = bins.groupby("chrom", observed=True)
    lengths = contigs["width"].sum()
    density = contigs["density"].quantile(_DENSITY_QUANTILE)
    names = lengths.index.astype(str).str.lower()

    # N25 is the length of a long chromosome, however many scaffolds the assembly has.
    sorted_lengths = lengths.sort_values(ascending=False)
    n25_length = sorted_lengths[sorted_lengths.cumsum() >= lengths.sum() / 4].iloc[0]
    is_small = lengths < _SMALL_LENGTH_FRACTION * n25_length
    is_tiny = lengths < _TINY_LENGTH_FRACTION * n25_length
    is_single_bin = contigs.size() == 1
    is_lettered = _is_lettered(names)
    has_chromosome_name = names.str.fullmatch(_CHROMOSOME_PATTERN) | is_lettered
    has_scaffold_name = names.str.fullmatch(_SCAFFOLD_PATTERN)
    median_density = density[~is_small].median()
    is_multicopy = density > _MAX_RELATIVE_DENSITY * median_density
    is_absent = density < _MIN_RELATIVE_DENSITY * median_density

    categories = pd.Series(_NUCLEAR, index=lengths.index)
    categories[is_absent] = ABSENT
    categories[is_small & ~has_chromosome_name & is_multicopy] = "plasmid or organelle"
    categories[is_tiny & (is_single_bin | ~has_chromosome_name)] = "small scaffold"
    categories[is_small & ~has_chromosome_name & is_single_bin] = "small scaffold"
    if not has_scaffold_name[~is_small].any():  # In a draft assembly, all contigs have such names.
        categories[is_small & has_scaffold_name] = "small scaffold"
    for category, pattern in _CATEGORY_PATTERNS.items():
        categories[names.str.fullmatch(pattern)] = category
    is_chromosome_like = (~is_small | is_lettered) & ~is_multicopy & ~is_absent
    is_abbreviation = names.str.fullmatch(_ORGANELLE_ABBREVIATION_PATTERN)
    categories[is_abbreviation & ~is_chromosome_like] = "organelle"
    is_unordered = names.str.fullmatch(_UNORDERED_PATTERN)
    categories[is_unordered & (categories == _NUCLEAR)] = UNORDERED

    is_limited = is_sex_limited(lengths.index.to_series())
    is_doubtful = is_limited | ~has_chromosome_name | names.str.fullmatch(r"\D*0")
    is_doubtful &= (categories == _NUCLEAR) & ~is_lettered
    if is_doubtful.any():
        is_unlinked = is_doubtful & _find_unlinked_contigs(contacts)
        categories[is_unlinked] = np.where(is_limited, ABSENT, UNORDERED)[is_unlinked]
    return categories


def _is_lettered(names: pd.Index) -> Array:
    """Return the mask of the names such as chrc that continue a series from chra: (n_names,)."""
    series = list(takewhile(names.__contains__, (f"chr{letter}" for letter in ascii_lowercase)))
    return names.isin(series)


def _find_unlinked_contigs(contacts: ContactMap) -> Array:
    """Return the mask of the contigs whose adjacent bins are not in contact: (n_contigs,)."""
    codes = np.unique(get_chromosome_codes(contacts.bins), return_inverse=True)[1]
    n_contigs = codes.max() + 1
    diagonals = Diagonals(contacts, include_empty_bins=True)
    _, first_bins, second_bins, counts = diagonals[1]
    if not counts.any():
        return np.zeros(n_contigs, bool)
    pair_coverage = np.minimum(diagonals.coverage[first_bins], diagonals.coverage[second_bins])
    expected = pair_coverage * counts.sum() / pair_coverage.sum()
    contig_of_pair = codes[first_bins]
    expected_sums = np.bincount(contig_of_pair, expected, n_contigs)
    observed_sums = np.bincount(contig_of_pair, counts, n_contigs)
    is_testable = np.bincount(contig_of_pair, minlength=n_contigs) >= _MIN_TESTED_LINKS
    is_testable &= expected_sums > _MIN_EXPECTED_READS * estimate_smallest_count(contacts.pair_rows)
    return is_testable & (observed_sums < _MIN_RELATIVE_NEIGHBOR_FRACTION * expected_sums)
