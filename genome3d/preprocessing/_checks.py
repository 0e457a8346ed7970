"""Validation that a map holds the contacts of a population of cells."""

import numpy as np

from genome3d._data.contacts import ContactMap
from genome3d._data.count_unit import are_positive_integers, estimate_count_unit, sample_values
from genome3d._data.diagonals import Diagonals
from genome3d._data.pixels import get_row_indices
from genome3d._typing import Array
from genome3d.bins import get_chromosome_codes, has_positions
from genome3d.preprocessing._windows import Windows

# The number of pairs that a diagonal needs to be tested.
_MIN_PAIRS = 20
# The first measured diagonal is searched below this offset.
_MAX_FIRST_OFFSET = 64
# Offsets from the first measured diagonal to those it is compared with.
_DISTAL_OFFSETS = (9, 30, 100)
# A smaller matrix without positions may be any similarity matrix, so its decay is not tested.
_MIN_BARE_MATRIX_BINS = 250
# The minimum ratio of the first diagonal's mean to that of the distal ones.
_MIN_DECAY = 1.3
# The minimum decay over a tenfold separation. Bacteria and mitotic chromosomes give 3.
_MIN_TENFOLD_DECAY = 2.2
# Upper bound on a plausible logarithm of a count.
_MAX_LOG_VALUE = 40
# The quantile of the nonzero counts at which a diagonal is winsorized.
_WINSORIZING_QUANTILE = 0.98
# The number of smallest distinct values that are tested for being log(1 + count).
_LOG_TEST_VALUES = 8
# That test needs this many distinct values.
_MIN_LOG_TEST_VALUES = 4
# That test skips a base that would imply counts with more decimal digits.
_MAX_COUNT_DIGITS = 6

# A single cell has fewer reads in its median bin.
_MAX_SINGLE_CELL_READS = 30
# A single cell has over this multiple of the expected number of read pairs in the same pixel.
_MIN_CLUSTERING = 5.0
# Added to that expected number.
_CLUSTERING_PSEUDOCOUNT = 100
# Clustering is measured beyond this separation, in windows.
_MIN_CLUSTER_SEPARATION = 5
# The shift along a diagonal to the control pixel, in windows.
_CONTROL_SHIFT = 10

# The last sentence of the errors about transformed values.
_RAW_COUNTS_HINT = 'Give the raw counts, or `normalize="none"` to fit these values as they are.'


def validate_contact_values(contacts: ContactMap) -> None:
    """Raise a ValueError for observed/expected ratios, logarithms, or trans contacts only."""
    diagonals = Diagonals(contacts)
    if len(diagonals.ordered_bins) < _MIN_PAIRS:
        return
    measured_offsets = (k for k in range(1, _MAX_FIRST_OFFSET) if len(diagonals[k].counts))
    first_offset = next(measured_offsets, 1)
    proximal = diagonals[first_offset].counts
    if len(proximal) < _MIN_PAIRS:
        return
    if not proximal.any() and not _has_cis_contacts(contacts):
        raise ValueError(
            "The map has contacts only between chromosomes, and none within one, so the shape of "
            "each chromosome is undetermined. Give the whole map."
        )
    if _are_log_counts(sample_values(contacts.pair_rows)):
        raise ValueError(f"The map holds logarithms of counts. {_RAW_COUNTS_HINT}")
    is_genomic = (
        has_positions(contacts.bins)
        or len(contacts.lengths) > 1
        or contacts.findings.from_file
        or len(contacts) >= _MIN_BARE_MATRIX_BINS
    )
    if is_genomic and np.count_nonzero(proximal) >= _MIN_PAIRS:
        _validate_distance_decay(contacts, diagonals, first_offset, proximal)


def validate_not_single_cell(contacts: ContactMap, windows: Windows | None) -> None:
    """Raise a ValueError for sparse reads that cluster, as where two loci touch in one cell."""
    count_unit = estimate_count_unit(contacts.pair_rows)
    # A sequenced cell has reads within bins; a shallow simulation of one structure has none.
    if windows is None or count_unit is None or not contacts.diagonal().any():
        return
    coverage = contacts.coverage()
    median_reads = np.median(coverage[coverage > 0]) / count_unit
    if median_reads >= _MAX_SINGLE_CELL_READS:
        return
    is_distal = windows.compute_separations() > _MIN_CLUSTER_SEPARATION
    reads = np.rint(windows.counts / count_unit) * is_distal
    observed_pairs = (reads * (reads - 1)).sum()
    # In a bulk map, a pixel further along the same diagonal is as likely to have a read.
    shift = _CONTROL_SHIFT
    expected_pairs = (reads[shift:, shift:] * reads[:-shift, :-shift]).sum()
    if observed_pairs > _MIN_CLUSTERING * (expected_pairs + _CLUSTERING_PSEUDOCOUNT):
        raise ValueError(
            f"The map looks like a single cell: the median bin has {median_reads:.0f} contacts, "
            'and they are clustered. Fit it with `method="cell"`, which in Python is '
            "SingleCellModel."
        )


def _validate_distance_decay(
    contacts: ContactMap, diagonals: Diagonals, first_offset: int, proximal: Array
) -> None:
    """Compare `proximal`, the counts of the first measured diagonal, with distal diagonals."""
    distal = [diagonals[first_offset + offset].counts for offset in _DISTAL_OFFSETS]
    testable = [counts for counts in distal if len(counts) >= _MIN_PAIRS]
    has_integer_counts = estimate_count_unit(contacts.pair_rows) == 1
    # Read counts can lack a decay: those of an organelle, or those beyond the shortest pairs.
    is_exempt = has_integer_counts and (contacts.findings.by_name or first_offset > 1)
    if not testable or is_exempt:
        return
    proximal_mean = _compute_winsorized_mean(proximal)
    if proximal_mean < _MIN_DECAY * _compute_winsorized_mean(np.concatenate(testable)):
        raise ValueError(
            "The map's values do not decay with genomic separation, as contacts do. It may hold "
            f"observed/expected ratios, correlations or distances. {_RAW_COUNTS_HINT}"
        )
    tenth_diagonal = distal[0]
    if has_integer_counts or first_offset > 1 or not len(tenth_diagonal):
        return
    tenth_mean = _compute_winsorized_mean(tenth_diagonal)
    is_in_log_range = np.median(proximal) > 1 and proximal.max() < _MAX_LOG_VALUE
    if is_in_log_range and proximal_mean < _MIN_TENFOLD_DECAY * tenth_mean:
        raise ValueError(
            f"Adjacent bins have only {proximal_mean / tenth_mean:.1f} times the value of bins at "
            f"a separation of 10, so the map seems to hold logarithms. {_RAW_COUNTS_HINT}"
        )


def _compute_winsorized_mean(counts: Array) -> float:
    if not counts.any():
        return 0.0
    return float(counts.clip(max=np.quantile(counts[counts > 0], _WINSORIZING_QUANTILE)).mean())


def _has_cis_contacts(contacts: ContactMap) -> bool:
    pairs = contacts.pairs()
    codes = get_chromosome_codes(contacts.bins)
    return bool((codes[get_row_indices(pairs)] == codes[pairs.indices]).any())


def _are_log_counts(values: Array) -> bool:
    """Return whether the smallest values are log(1 + count), in base 2, e or 10."""
    smallest = np.unique(values)[:_LOG_TEST_VALUES]
    # Multiples of 0.5 are taken as counts: any integer would pass the test in base 2.
    if len(smallest) < _MIN_LOG_TEST_VALUES or np.mean(smallest % 0.5 == 0) > 0.5:
        return False
    for base in (2, np.e, 10):
        if smallest.max() * np.log10(base) < _MAX_COUNT_DIGITS:
            counts = np.power(base, smallest) - 1
            if are_positive_integers(counts) and np.diff(counts).min() > 0.5:
                return True
    return False
