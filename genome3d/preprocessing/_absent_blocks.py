"""Pairs of chromosomes whose contacts are missing from a file, and are therefore unmeasured."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from genome3d._data.contacts import ContactMap
from genome3d._data.unmeasured import MAX_UNBAITED_PAIRS
from genome3d._typing import Array
from genome3d.preprocessing._windows import Windows, fit_trans_bias

# An empty block is unmeasured if it would have this many nonzero pixels at a low density.
_MIN_EXPECTED_PIXELS = 50
# The quantile of the other blocks' densities that is taken as low.
_DENSITY_QUANTILE = 0.1


def mark_absent_blocks(contacts: ContactMap, windows: Windows) -> tuple[ContactMap, Windows]:
    """Mark the empty trans blocks as unmeasured, and impute their counts in `windows`."""
    if contacts.cis_only or contacts.findings.all_measured:
        return contacts, windows
    is_absent = find_absent_blocks(windows)
    if not is_absent.any():
        return contacts, windows

    names = windows.bins["chrom"].unique()
    blocks = tuple((str(names[a]), str(names[b])) for a, b in np.argwhere(np.triu(is_absent)))
    has_window = windows.window_of_bin >= 0
    bins = np.flatnonzero(has_window & contacts.mask)
    membership = sparse.csr_array(
        (np.ones(len(bins)), (bins, windows.chains[windows.window_of_bin[bins]])),
        shape=(len(contacts), len(names)),
    )
    bin_counts = membership.sum(axis=0)
    if bin_counts @ is_absent @ bin_counts / 2 > MAX_UNBAITED_PAIRS:
        raise ValueError(
            f"The map has no contacts between {len(blocks):,} pair(s) of chromosomes, such as "
            f"{' and '.join(blocks[0])}, so over {MAX_UNBAITED_PAIRS:,} of its pairs of bins are "
            "unmeasured. Fit a smaller `region`, or use a coarser `resolution`."
        )
    pairs = sparse.triu(membership @ sparse.csr_array(is_absent) @ membership.T, format="csr")
    contacts = contacts.without_pairs(pairs).noting(unmeasured_blocks=blocks)
    return contacts, impute_absent_blocks(windows, is_absent)


def find_absent_blocks(windows: Windows) -> Array:
    """Return the symmetric mask of the unmeasured blocks: (n_chromosomes, n_chromosomes)."""
    lengths = np.bincount(windows.chains)
    is_trans = ~np.eye(len(lengths), dtype=bool)
    if not is_trans.any():
        return is_trans
    starts = np.cumsum(lengths) - lengths
    row_counts = np.add.reduceat(windows.counts > 0, starts, axis=1, dtype=np.int32)
    pixel_counts = np.add.reduceat(row_counts, starts, axis=0)
    areas = np.outer(lengths, lengths)
    densities = (pixel_counts / areas)[is_trans & (pixel_counts > 0)]
    if not len(densities):
        return np.zeros_like(is_trans)
    expected = areas * np.quantile(densities, _DENSITY_QUANTILE)
    return is_trans & (pixel_counts == 0) & (expected > _MIN_EXPECTED_PIXELS)


def impute_absent_blocks(windows: Windows, is_absent: Array) -> Windows:
    """Fill the absent blocks with the rank-one fit to the other trans counts."""
    if not is_absent.any():
        return windows
    chains = windows.chains
    is_measured = ~is_absent & ~np.eye(len(is_absent), dtype=bool)
    trans_coverage = (windows.counts * is_measured[chains][:, chains]).sum(axis=1)
    bias = fit_trans_bias(trans_coverage, chains, is_measured)
    counts = windows.counts + np.outer(bias, bias) * is_absent[chains][:, chains]
    row_sums = counts.sum(axis=1)
    fractions = np.divide(
        windows.counts.sum(axis=1), row_sums, out=np.ones(len(windows)), where=row_sums > 0
    )
    return replace(windows, counts=counts, measured_fractions=fractions)
