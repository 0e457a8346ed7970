"""The preprocessing pipeline of the command line and of the default model."""

from functools import partial

import pandas as pd

from genome3d._data.bias_detection import is_raw
from genome3d._data.contacts import ContactMap
from genome3d._data.nuclear import mask_non_nuclear_contigs
from genome3d._data.unmeasured import mark_short_range_unmeasured
from genome3d._typing import PathLike
from genome3d.preprocessing._absent_blocks import mark_absent_blocks
from genome3d.preprocessing._balancing import NORM_ORDERS, compute_balancing
from genome3d.preprocessing._checks import validate_contact_values, validate_not_single_cell
from genome3d.preprocessing._copy_number import estimate_copy_number
from genome3d.preprocessing._filter import filter_bins
from genome3d.preprocessing._given_copy_number import load_copy_number
from genome3d.preprocessing._outliers import without_wild_pixels
from genome3d.preprocessing._partial import (
    balance_baits,
    balance_locally,
    find_marked_baits,
    lacks_short_range_pairs,
    mark_unbaited_unmeasured,
)
from genome3d.preprocessing._rearrangements import mark_rearrangements
from genome3d.preprocessing._windows import Windows, make_windows

# The largest relative error of a row sum after balancing.
_BALANCING_TOL = 1e-3
# The iterations for a map that has no exact balancing, after which its biases start to diverge.
_EARLY_STOPPING_ITERATIONS = 5


def prepare(
    contacts: ContactMap,
    normalize: str = "auto",
    copy_number: PathLike | pd.DataFrame | None = None,
) -> ContactMap:
    """Preprocess a map for a fit, as ``genome3d fit`` does.

    Non-nuclear contigs are masked. Outlier pixels, and pairs that the protocol did not measure,
    are marked as unmeasured. Raw counts are filtered, corrected for copy number and balanced, and
    the chain is cut at rearrangements.

    Parameters
    ----------
    contacts : ContactMap
        With the default arguments, a map that has a bias or is already prepared is returned
        unchanged.
    normalize : {"auto", "ice", "scn", "none"}
        "auto" is `suitable_balancing` for raw counts, and no balancing for a map whose rows show
        that it is normalized. "none" also skips all other steps.
    copy_number : path or DataFrame, optional
        Intervals with chromosome, start and end in base pairs, and copy number. They replace the
        estimate.

    Returns
    -------
    ContactMap of shape (n_bins, n_bins)
        The same raw counts, with a bias, a mask, copy numbers and chain breaks. Its `findings`
        report the steps that were applied.

    Raises
    ------
    ValueError
        If the values are not contacts of a population: observed/expected ratios, logarithms, trans
        contacts only, or the reads of a single cell.

    Examples
    --------
    >>> from genome3d.datasets import make_genome, simulate_counts
    >>> prepare(simulate_counts(make_genome([40, 30])), "ice").findings.balancing
    'ice'
    """
    if normalize == "auto" and copy_number is None and is_prepared(contacts):
        return contacts
    return run_preparation(contacts, normalize, copy_number)


def suitable_balancing(contacts: ContactMap) -> str:
    """Choose the balancing method for a raw map.

    ICE assumes that all bins make the same number of contacts. Within one chromosome, interior
    bins do make more, and ICE would remove that as bias. SCN is dominated by the largest counts,
    those between neighbors, whose distances the chain keeps similar.

    Parameters
    ----------
    contacts : ContactMap
        Only its bins and its mask are used.

    Returns
    -------
    {"ice", "scn"}
        "ice" if the unmasked bins lie on several chromosomes, and "scn" otherwise.
    """
    return "ice" if contacts.bins["chrom"][contacts.mask].nunique() > 1 else "scn"


def is_prepared(contacts: ContactMap) -> bool:
    """Return whether `prepare` skips a map by default: it is its output, or has a bias."""
    return contacts.findings.balancing is not None or contacts.bias is not None


def run_preparation(
    contacts: ContactMap,
    normalize: str = "auto",
    copy_number: PathLike | pd.DataFrame | None = None,
) -> ContactMap:
    """Run the steps of `prepare` unconditionally. A bias of the map is kept where possible."""
    if normalize not in ("auto", "none", *NORM_ORDERS):
        raise ValueError(f"`normalize` must be auto, ice, scn or none, not {normalize!r}.")
    if copy_number is not None:
        contacts = contacts.with_copy_number(load_copy_number(copy_number, contacts))
    if normalize == "none" or not contacts.pair_rows.nnz:
        return contacts.noting(balancing="none")

    contacts = mask_non_nuclear_contigs(contacts)
    contacts = mark_unbaited_unmeasured(contacts)
    contacts = mark_short_range_unmeasured(contacts)
    validate_contact_values(contacts)
    balancing = normalize
    if normalize == "auto":
        balancing = suitable_balancing(contacts) if is_raw(contacts) else "none"
    contacts = without_wild_pixels(contacts)

    if normalize == "auto" and balancing != "none":
        is_bait = find_marked_baits(contacts)
        if is_bait is not None:
            contacts = balance_baits(contacts, is_bait)
            return contacts.noting(balancing="baits", baits=int(is_bait.sum()))

    filtered = filter_bins(contacts)
    windows = make_windows(filtered)
    if balancing != "none":
        contacts = filtered
    validate_not_single_cell(contacts, windows)
    if windows is not None:
        contacts, windows = mark_absent_blocks(contacts, windows)
    if copy_number is None and (contacts.copy_number == 1).all():
        has_raw_counts = balancing != "none" or contacts.bias is not None
        estimate = estimate_copy_number(contacts, windows, has_raw_counts=has_raw_counts)
        contacts = contacts.with_copy_number(estimate)
    if balancing == "none" and (contacts.copy_number != 1).any():
        # The map's own balancing assumed that cis counts scale with both copy numbers.
        balancing = suitable_balancing(contacts)
        contacts = contacts.with_scaling(None, filtered.mask)

    if normalize == "auto" and balancing == "scn" and lacks_short_range_pairs(contacts):
        balancing = "local"
        contacts = balance_locally(contacts)
    elif balancing != "none":
        contacts = _balance_with_fallback(contacts, balancing, windows)
    return mark_rearrangements(contacts, windows).noting(balancing=balancing)


def _balance_with_fallback(
    contacts: ContactMap, method: str, windows: Windows | None
) -> ContactMap:
    """Balance to convergence, or with early stopping if the map is too sparse for that."""
    balance = partial(compute_balancing, contacts, method, tol=_BALANCING_TOL)
    # Trans counts are a large part of a row's sum, but not of its sum of squares.
    if method == "ice" and windows is not None and windows.measured_fractions is not None:
        fractions = windows.expand_to_bins(windows.measured_fractions)
        balance = partial(balance, measured_fractions=fractions)
    result = balance()
    if not result.converged:
        result = balance(max_iter=_EARLY_STOPPING_ITERATIONS)
    return contacts.with_scaling(result.bias)
