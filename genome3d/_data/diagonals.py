"""Access to the first diagonals of a map without a pass over all its pixels."""

from typing import NamedTuple

import numpy as np

from genome3d._data.contacts import ContactMap
from genome3d._data.pair_rows import PairRows
from genome3d._typing import Array
from genome3d.bins import argsort_bins, get_chromosome_codes


class Diagonal(NamedTuple):
    """The measured cis pairs at one offset, including zeros. All fields have shape (n_pairs,)."""

    ranks: Array  # The index of the first bin in `Diagonals.ordered_bins`.
    first_bins: Array
    second_bins: Array
    counts: Array


class Diagonals:
    """Cis pairs indexed by their offset in `ordered_bins`, the bins with contacts in chain order.

    With `include_empty_bins`, the bins without contacts count toward offsets but have no pairs.
    """

    def __init__(self, contacts: ContactMap, *, include_empty_bins: bool = False) -> None:
        bins = contacts.bins
        order = argsort_bins(bins)
        self.coverage = contacts.coverage()
        self.ordered_bins = order if include_empty_bins else order[self.coverage[order] > 0]
        self._pairs = contacts.pair_rows
        self._unmeasured = PairRows(contacts.unmeasured)
        self._chromosome_codes = get_chromosome_codes(bins)
        self._starts = bins["start"].to_numpy()
        self._cutoff = np.inf if contacts.max_separation is None else contacts.max_separation

    def __getitem__(self, offset: int) -> Diagonal:
        first_bins = self.ordered_bins[:-offset]
        second_bins = self.ordered_bins[offset:]
        is_measured = self._chromosome_codes[first_bins] == self._chromosome_codes[second_bins]
        is_measured &= self._starts[second_bins] - self._starts[first_bins] <= self._cutoff
        is_measured &= (self.coverage[first_bins] > 0) & (self.coverage[second_bins] > 0)
        is_measured &= self._unmeasured.look_up(first_bins, second_bins) == 0
        first_bins = first_bins[is_measured]
        second_bins = second_bins[is_measured]
        counts = self._pairs.look_up(first_bins, second_bins)
        return Diagonal(np.flatnonzero(is_measured), first_bins, second_bins, counts)
