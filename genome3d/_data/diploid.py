"""Contacts whose read ends may be phased to one of two homologs."""

from collections.abc import Sequence
from typing import NoReturn, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from genome3d._data.contacts import ContactMap
from genome3d._data.pixels import to_pixels, to_upper_triangle
from genome3d._typing import Array
from genome3d.bins import check_bins, get_chromosome_codes, match_chromosome

CountMatrix: TypeAlias = ArrayLike | sparse.sparray | sparse.spmatrix | ContactMap

# The phase code of an unphased read end. The public value is -1, which equals it modulo 3.
UNPHASED = 2
# The suffixes of the chromosome names for the phases 0 and 1, as Dip-C writes them.
HOMOLOG_SUFFIXES = ("(pat)", "(mat)")
NO_PHASES_MESSAGE = (
    "No read has a phased end, so the two homologs are not identifiable: any segment of one "
    "could be swapped with that of the other. Phase the reads by their SNPs, or fit the map as "
    "haploid."
)
# A homolog with less than this fraction of the expected phased ends has only phasing errors.
_MIN_PHASED_FRACTION = 0.1


class DiploidContacts:
    """Raw counts between n bins, separated by how many ends of a read are phased.

    These are PASTIS's three matrices. Any may be omitted, and NaN counts as no read.

    Parameters
    ----------
    ambiguous : matrix of shape (n, n), optional
        Reads with no end phased: one triangle, or both.
    partial : matrix of shape (2n, n), optional
        Reads with one end phased. That end gives the row, first homolog first.
    phased : matrix of shape (2n, 2n), optional
        Reads with both ends phased: one triangle, or both.
    lengths : sequence of int, optional
        Bins per chromosome, for one homolog.
    bins : DataFrame, optional
        ``chrom``, ``start`` and ``end`` of the n bins, in base pairs.

    Examples
    --------
    >>> contacts = DiploidContacts([[0, 6], [0, 0]], [[0, 3], [0, 0], [0, 0], [1, 0]])
    >>> contacts
    DiploidContacts(2 bins, 1 chromosome(s), total 10, 20.0% of ends phased)
    >>> contacts.phasing_rate
    array([0.3, 0.1])
    """

    def __init__(
        self,
        ambiguous: CountMatrix | None = None,
        partial: CountMatrix | None = None,
        phased: CountMatrix | None = None,
        lengths: ArrayLike | None = None,
        bins: pd.DataFrame | None = None,
    ) -> None:
        arguments = {"ambiguous": ambiguous, "partial": partial, "phased": phased}
        matrices = {
            name: _convert_to_coo(name, matrix)
            for name, matrix in arguments.items()
            if matrix is not None
        }
        n_bins = _infer_bin_count(matrices)
        unphased_offset = UNPHASED * n_bins
        first_ends = [
            matrix.row + unphased_offset if name == "ambiguous" else matrix.row
            for name, matrix in matrices.items()
        ]
        second_ends = [
            matrix.col if name == "phased" else matrix.col + unphased_offset
            for name, matrix in matrices.items()
        ]
        counts = np.concatenate([matrix.data for matrix in matrices.values()])
        self._bins = check_bins(bins, n_bins, lengths)
        self._set_reads(np.concatenate(first_ends), np.concatenate(second_ends), counts)

    @classmethod
    def from_reads(
        cls, rows: ArrayLike, phases: ArrayLike, bins: pd.DataFrame, counts: ArrayLike = 1
    ) -> Self:
        """Count a list of reads.

        Parameters
        ----------
        rows : int array of shape (2, n_reads)
            The bin index of both ends of every read.
        phases : int array of shape (2, n_reads)
            The homolog of both ends: 0, 1, or -1 if it is unknown.
        bins : DataFrame
            ``chrom``, ``start`` and ``end`` of the n bins, in base pairs.
        counts : float or array of shape (n_reads,)
            The multiplicity of every read.

        Returns
        -------
        DiploidContacts
        """
        n_bins = len(bins)
        rows, phases = validate_reads(rows, phases, n_bins)
        contacts = object.__new__(cls)
        contacts._bins = check_bins(bins, n_bins)
        ends = rows + phases.astype(np.int64) % 3 * n_bins
        contacts._set_reads(ends[0], ends[1], np.broadcast_to(counts, rows.shape[1]))
        return contacts

    @property
    def bins(self) -> pd.DataFrame:
        """A copy of the table of the n bins."""
        return self._bins.copy()

    @property
    def homolog_bins(self) -> pd.DataFrame:
        """The 2n bins of both homologs, on chromosomes such as ``chr1(pat)`` and ``chr1(mat)``."""
        names = self._bins["chrom"].astype(str)
        table = pd.concat([self._bins.assign(chrom=names + suffix) for suffix in HOMOLOG_SUFFIXES])
        return check_bins(table, len(table))

    @property
    def lengths(self) -> Array:
        """Bins per chromosome, for one homolog: shape (n_chromosomes,)."""
        return np.bincount(get_chromosome_codes(self._bins))

    @property
    def ambiguous(self) -> sparse.csr_array:
        """The reads with no end phased: the upper triangle, of shape (n, n)."""
        offset = UNPHASED * len(self)
        return self._reads[offset:, offset:]

    @property
    def partial(self) -> sparse.csr_array:
        """The reads with one end phased, of shape (2n, n)."""
        offset = UNPHASED * len(self)
        return (self._reads + self._reads.T)[:offset, offset:]

    @property
    def phased(self) -> sparse.csr_array:
        """The reads with both ends phased: the upper triangle, of shape (2n, 2n)."""
        offset = UNPHASED * len(self)
        block = self._reads[:offset, :offset]
        return sparse.csr_array(sparse.triu(block) + sparse.tril(block, -1).T)

    @property
    def phasing_rate(self) -> Array:
        """The fraction of every bin's read ends that are phased: shape (n,), NaN without reads."""
        end_counts = self._count_ends()
        coverage = np.where(end_counts.any(axis=0), end_counts.sum(axis=0), np.nan)
        return end_counts[:UNPHASED].sum(axis=0) / coverage

    def pooled(self) -> ContactMap:
        """Sum all reads, whatever their phases.

        Returns
        -------
        ContactMap of shape (n, n)
            Raw counts.
        """
        rows, _, counts = self.reads()
        pixels = sparse.csr_array((counts, rows), shape=(len(self), len(self)))
        return ContactMap(pixels, bins=self._bins)

    def reads(self) -> tuple[Array, Array, Array]:
        """List the reads, as `from_reads` takes them.

        Returns
        -------
        rows : int array of shape (2, n_reads)
            The bin index of both ends, the lower bin first.
        phases : int array of shape (2, n_reads)
            The homolog of both ends: 0, 1, or -1 if it is unknown.
        counts : array of shape (n_reads,)
            The multiplicity of every read.
        """
        entries = self._reads.tocoo()
        phase_codes, rows = np.divmod([entries.row, entries.col], len(self))
        phases = np.where(phase_codes == UNPHASED, -1, phase_codes).astype(np.int8)
        return rows, phases, entries.data.copy()

    def copies(self, single_copy: str | Sequence[str] = "auto") -> Array:
        """Mark the homologs that the cells have.

        Parameters
        ----------
        single_copy : "auto", str or sequence of str
            The chromosomes that have no homolog. With "auto", a chromosome is single if one
            homolog has under a tenth of the phased ends expected from its reads, as in a male's
            X and Y. Its copy is the homolog that has the phased ends; without any, X is maternal.

        Returns
        -------
        bool array of shape (2, n)
            Whether every bin exists on the homologs 0 and 1.
        """
        names = list(self._bins["chrom"].cat.categories)
        codes = get_chromosome_codes(self._bins)
        end_counts = np.array([np.bincount(codes, per_bin) for per_bin in self._count_ends()])
        phased_counts = end_counts[:UNPHASED]
        if not phased_counts.any():
            raise ValueError(NO_PHASES_MESSAGE)
        rate_per_homolog = phased_counts.max(axis=0).sum() / end_counts.sum()
        threshold = _MIN_PHASED_FRACTION * (rate_per_homolog * end_counts.sum(axis=0))
        is_detected = phased_counts > threshold
        if isinstance(single_copy, str) and single_copy == "auto":
            is_single = ~is_detected.all(axis=0) & (threshold >= 1)
        else:
            is_single = _mask_chromosomes(single_copy, names)
        is_x = np.array(names) == match_chromosome("chrX", names)
        single_homolog = np.where(is_detected.any(axis=0), end_counts[1] > end_counts[0], is_x)
        return (~is_single | (single_homolog == [[0], [1]]))[:, codes]

    def select(self, rows: ArrayLike) -> Self:
        """Keep the reads among a subset of the bins.

        Parameters
        ----------
        rows : int array of shape (n_selected,), or bool array of shape (n,)
            The bins to keep, in their new order.

        Returns
        -------
        DiploidContacts
        """
        selected = np.arange(len(self))[np.asarray(rows)]
        new_index = np.full(len(self), -1)
        new_index[selected] = np.arange(len(selected))
        ends, phases, counts = self.reads()
        is_kept = (new_index[ends] >= 0).all(axis=0)
        return self.from_reads(
            rows=new_index[ends[:, is_kept]],
            phases=phases[:, is_kept],
            bins=self._bins.take(selected),
            counts=counts[is_kept],
        )

    @property
    def shape(self) -> tuple[int, int]:
        """The shape (n, n) of the pooled map."""
        return len(self), len(self)

    def __getitem__(self, key: object) -> NoReturn:
        """Reject indexing, by which scikit-learn's splitters hold out bins."""
        raise TypeError(
            "DiploidContacts cannot be indexed, or cross-validated by held-out bins, because a "
            "new bin cannot be placed on two homologs. Hold out reads with `thin` or "
            "`select_by_reads` of genome3d.model_selection, or take a subset of bins with `select`."
        )

    def __len__(self) -> int:
        return len(self._bins)

    def __repr__(self) -> str:
        end_counts = self._count_ends().sum(axis=1)
        rate = end_counts[:UNPHASED].sum() / (end_counts.sum() or 1)
        return (
            f"DiploidContacts({len(self):,} bins, {len(self.lengths)} chromosome(s), total "
            f"{end_counts.sum() / 2:,.0f}, {rate:.1%} of ends phased)"
        )

    def _set_reads(self, first: Array, second: Array, counts: Array) -> None:
        """Store one (3n, 3n) matrix indexed by ``phase_code * n + bin``, lower bin as the row."""
        n_bins = len(self)
        bin_difference = first % n_bins - second % n_bins
        phase_difference = first // n_bins - second // n_bins
        is_reversed = 3 * bin_difference + phase_difference > 0
        rows = np.where(is_reversed, second, first)
        columns = np.where(is_reversed, first, second)
        shape = (3 * n_bins, 3 * n_bins)
        self._reads = to_pixels(sparse.csr_array((counts, (rows, columns)), shape, np.float64))

    def _count_ends(self) -> Array:
        """Count the read ends by phase code and bin: shape (3, n)."""
        return (self._reads.sum(axis=0) + self._reads.sum(axis=1)).reshape(3, -1)


def validate_reads(rows: ArrayLike, phases: ArrayLike, n_bins: int) -> tuple[Array, Array]:
    """Return `rows` and `phases` as integer arrays of shape (2, n_reads), or raise ValueError."""
    rows = np.asarray(rows)
    phases = np.asarray(phases)
    if rows.ndim != 2 or len(rows) != 2 or phases.shape != rows.shape:
        raise ValueError(
            f"`rows` and `phases` must both have the shape (2, n_reads), not {rows.shape} and "
            f"{phases.shape}."
        )
    is_integer = rows.dtype.kind in "iu" and phases.dtype.kind in "iu"
    if not is_integer or ((rows < 0) | (rows >= n_bins) | (phases < -1) | (phases > 1)).any():
        raise ValueError(
            f"`rows` must be integers from 0 to {n_bins - 1}, and `phases` must be 0, 1 or -1."
        )
    return rows.astype(np.int64, copy=False), phases


def _convert_to_coo(name: str, matrix: CountMatrix) -> sparse.coo_array:
    """Validate one of the three matrices; a partial one of shape (n, 2n) is transposed."""
    try:
        pixels = to_pixels(matrix.counts if isinstance(matrix, ContactMap) else matrix)
        if name != "partial":
            pixels = to_upper_triangle(pixels)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    pixels.data[np.isnan(pixels.data)] = 0
    return (pixels.T if pixels.shape[1] == 2 * pixels.shape[0] else pixels).tocoo()


def _infer_bin_count(matrices: dict[str, sparse.coo_array]) -> int:
    """Return the number of bins on which the shapes of all matrices agree."""
    if not matrices:
        raise ValueError("Pass at least one of `ambiguous`, `partial` and `phased`.")
    sizes = {
        matrix.shape[1] / 2 if name == "phased" else matrix.shape[1]
        for name, matrix in matrices.items()
    }
    n_bins = int(min(sizes))
    if sizes != {n_bins} or ("partial" in matrices and matrices["partial"].shape[0] != 2 * n_bins):
        shapes = ", ".join(
            f"{name} is {matrix.shape[0]} x {matrix.shape[1]}" for name, matrix in matrices.items()
        )
        raise ValueError(
            f"For n bins, ambiguous is n x n, partial 2n x n and phased 2n x 2n. Here {shapes}."
        )
    return n_bins


def _mask_chromosomes(single_copy: str | Sequence[str], names: list[str]) -> Array:
    """Mark the `names` that `single_copy` lists: shape (n_chromosomes,)."""
    mask = np.zeros(len(names), bool)
    for requested in [single_copy] if isinstance(single_copy, str) else single_copy:
        name = match_chromosome(str(requested), names)
        if name is None:
            raise ValueError(f"`single_copy` names {requested!r}, which is not in the map.")
        mask[names.index(name)] = True
    return mask
