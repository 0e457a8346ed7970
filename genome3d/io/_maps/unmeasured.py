"""Inferring which absent pairs were not measured: beyond a band, in trans, or off target."""

import numpy as np
from scipy import sparse

from genome3d._data.contacts import ContactMap, compute_band_positions
from genome3d._data.pair_rows import PairRows
from genome3d._data.unmeasured import find_baits, list_unbaited_pairs, mark_short_range_unmeasured
from genome3d._typing import Array
from genome3d.bins import get_chromosome_codes, parse_size

# A map is banded only if more than this many nonzero pixels are expected beyond its last one.
_MIN_EXPECTED_PIXELS = 20
# A map without trans contacts is cis-only if it has this many cis contacts, since even clean
# libraries have a few percent of their contacts in trans.
_MIN_CIS_CONTACTS = 100
# The band is divided into about this many stripes to extrapolate the density of nonzero pixels.
_N_STRIPES = 5
# The density above which an outer stripe of the minimum value indicates rounded expected counts.
_ROUNDED_TAIL_DENSITY = 0.8


def mark_unmeasured(contacts: ContactMap, band: str | int | None) -> ContactMap:
    """Mark the pairs outside `band`: "all", "cis", a genomic separation, or None to infer it."""
    contacts = contacts.noting(from_file=True, all_measured=band == "all")
    if band == "all":
        return contacts
    if band is None:
        contacts = _infer_band(contacts)
    else:
        max_separation = None if band == "cis" else parse_size(band)
        contacts = contacts.with_band(max_separation)
    is_bait = find_baits(contacts)
    if is_bait is not None:
        unbaited_pairs = list_unbaited_pairs(contacts, is_bait)
        # None if there are too many; they can be marked after coarsening or selecting a region.
        if unbaited_pairs is not None:
            contacts = contacts.without_pairs(unbaited_pairs)
    return mark_short_range_unmeasured(contacts)


def rebuild_contact_map(contacts: ContactMap) -> ContactMap:
    """Return `contacts` without the chromosomes that have no bins."""
    counts = contacts.counts
    unmeasured = contacts.unmeasured
    if unmeasured.nnz:
        counts = counts + unmeasured * np.nan
    rebuilt_map = ContactMap(
        counts,
        bins=contacts.bins,
        bias=contacts.bias,
        mask=contacts.mask,
        cis_only=contacts.cis_only,
        max_separation=contacts.max_separation,
        copy=False,
    )
    return rebuilt_map.noting(**vars(contacts.findings))


def _infer_band(contacts: ContactMap) -> ContactMap:
    """Mark the map as cis-only or banded if its nonzero pixels show that it is."""
    positions, cis_cutoff = compute_band_positions(contacts.bins, None)
    max_separation = _find_max_separation(contacts.pixel_rows, positions)
    if max_separation == 0 or max_separation > cis_cutoff:
        return contacts
    if _is_banded(contacts.pixel_rows, positions, max_separation):
        return contacts.with_band(max_separation)
    cis_only = len(contacts.lengths) > 1 and _count_cis_contacts(contacts) >= _MIN_CIS_CONTACTS
    return contacts.with_band(contacts.max_separation) if cis_only else contacts


def _count_cis_contacts(contacts: ContactMap) -> float:
    """Count the contacts of all chromosomes but the deepest, which alone implies no trans ones."""
    pairs = contacts.pair_rows
    bin_totals = pairs.coverage if contacts.has_whole_counts else pairs.partner_counts
    chromosome_totals = np.bincount(get_chromosome_codes(contacts.bins), bin_totals / 2)
    return float(np.sort(chromosome_totals)[:-1].sum())


def _compute_separations(block: sparse.csr_array, positions: Array, first_row: int = 0) -> Array:
    """Return the separation in base pairs of each pixel in a block of rows; shape (block.nnz,)."""
    row_positions = positions[first_row : first_row + block.shape[0]]
    return np.abs(positions[block.indices] - np.repeat(row_positions, np.diff(block.indptr)))


def _find_max_separation(pixel_rows: PairRows, positions: Array) -> int:
    if (np.diff(positions) < 0).any():
        return int(_compute_separations(pixel_rows.matrix, positions).max(initial=0))
    # With sorted bins, the last pixel of a row has its largest separation.
    rows, columns, _ = pixel_rows.get_row_ends()
    return int((positions[columns] - positions[rows]).max(initial=0))


def _is_banded(pixel_rows: PairRows, positions: Array, max_separation: int) -> bool:
    """Distinguish a cutoff at `max_separation` from a gradual decay of the counts.

    The density of nonzero pixels in the last two diagonal stripes, inner and outer, is
    extrapolated to the empty stripe beyond `max_separation`.
    """
    order = np.argsort(positions, kind="stable")
    sorted_positions = positions[order]
    bin_size = int(np.median(np.diff(sorted_positions)))

    def find_band_ends(separation: int | np.integer) -> Array:
        return np.searchsorted(sorted_positions, sorted_positions + separation, "right")

    n_pairs_beyond = (len(positions) - find_band_ends(max_separation)).sum()
    if max_separation < 2 * bin_size or bin_size == 0 or n_pairs_beyond <= _MIN_EXPECTED_PIXELS:
        return False

    stripe_width = max(max_separation // _N_STRIPES // bin_size, 1) * bin_size
    stripe_edges = max_separation + stripe_width * np.arange(-2, 2)
    # Weighting by coverage keeps low-coverage chromosome ends from being evidence of a band.
    partner_counts = pixel_rows.partner_counts
    median_partner_count = np.median(partner_counts[partner_counts > 0])
    weights = np.minimum(partner_counts / median_partner_count, 1)[order] ** 2
    cumulative_weights = np.cumsum(weights)
    band_areas = [weights @ cumulative_weights[find_band_ends(edge) - 1] for edge in stripe_edges]
    inner_area, outer_area, empty_area = np.diff(band_areas)
    if empty_area <= _MIN_EXPECTED_PIXELS:
        return False

    def summarize_block(first_row: int, block: sparse.csr_array) -> tuple[int, float, Array, float]:
        """Return the inner stripe's size and sum, the outer one's values, and the minimum."""
        separations = _compute_separations(block, positions, first_row)
        is_outer = separations > stripe_edges[1]
        inner_values = block.data[(separations > stripe_edges[0]) & ~is_outer]
        minimum = block.data.min(initial=np.inf)
        return len(inner_values), inner_values.sum(), block.data[is_outer], minimum

    summaries = pixel_rows.map_blocks(summarize_block)
    inner_counts, inner_sums, outer_blocks, block_minima = zip(*summaries, strict=True)
    n_inner_pixels = sum(inner_counts)
    outer_values = np.concatenate(outer_blocks)
    outer_density = len(outer_values) / outer_area
    # Rounded expected counts decay to the smallest value, and then to zero all at once, where
    # their geometric extrapolation is at most 1.
    if outer_density > _ROUNDED_TAIL_DENSITY and (outer_values == min(block_minima)).all():
        inner_mean = sum(inner_sums) / n_inner_pixels if n_inner_pixels else outer_values[0]
        if outer_values[0] ** 2 <= inner_mean:
            return False
    decay_ratio = min(outer_density * inner_area / n_inner_pixels, 1) if n_inner_pixels else 1
    return bool(outer_density * decay_ratio * empty_area > _MIN_EXPECTED_PIXELS)
