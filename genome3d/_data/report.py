"""The record of what reading and preprocessing detected in a contact map."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from genome3d._data.contacts import ContactMap


@dataclass(frozen=True)
class PreprocessingReport:
    """The value of `ContactMap.findings`. Selecting, merging and thinning a map preserve it.

    Attributes
    ----------
    balancing : {"ice", "scn", "baits", "local", "none"} or None
        The balancing method. None if the map has not been through `prepare`.
    excluded_contigs : tuple of (str, str)
        The name and the category of each contig that was excluded as non-nuclear.
    rearrangements : tuple of str
        A description of each detected junction and chain break.
    outlier_count : int
        The number of outlier pixels that were marked as unmeasured.
    baits : int
        The number of bait bins of a capture experiment.
    unmeasured_blocks : tuple of (str, str)
        The pairs of chromosomes that have no contacts at all, and were marked as unmeasured.
    from_file : bool
        The map was read from a contact file, so its values are validated whatever its size.
    all_measured : bool
        The user declared every absent pair to be a measured zero.
    by_name : bool
        The contigs were requested by name, so none is excluded as non-nuclear.
    overview : ContactMap or None
        For a region on several chromosomes, a coarse map of the whole file, from which copy numbers
        are estimated. Replacing the counts removes it.
    """

    balancing: str | None = None
    excluded_contigs: tuple[tuple[str, str], ...] = ()
    rearrangements: tuple[str, ...] = ()
    outlier_count: int = 0
    baits: int = 0
    unmeasured_blocks: tuple[tuple[str, str], ...] = ()
    from_file: bool = False
    all_measured: bool = False
    by_name: bool = False
    overview: "ContactMap | None" = field(default=None, repr=False, compare=False)
