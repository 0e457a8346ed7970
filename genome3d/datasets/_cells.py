"""The contacts of one cell, and phased reads, simulated from a known structure."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.spatial import KDTree

from genome3d._data.contacts import ContactMap
from genome3d._data.diploid import HOMOLOG_SUFFIXES, DiploidContacts
from genome3d._data.structure import Structure
from genome3d._typing import Seed


def simulate_cell(
    structure: Structure,
    n_contacts: int = 10_000,
    *,
    reach: float = 1.5,
    noise: float = 0.02,
    random_state: Seed = 0,
) -> ContactMap:
    """Sample the contacts of one cell, uniformly among the pairs of beads within a cutoff.

    Parameters
    ----------
    structure : Structure
        Bins without a position get no contacts.
    n_contacts : int
        The number of contacts, false ones included.
    reach : float
        The cutoff distance, in median bond lengths.
    noise : float
        The fraction of false contacts, which join any two beads.
    random_state : int, Generator or None

    Returns
    -------
    ContactMap of shape (n_bins, n_bins)
        Raw counts.
    """
    rng = np.random.default_rng(random_state)
    placed_rows = np.flatnonzero(structure.placed)
    cutoff = reach * np.median(structure.steps())
    close_pairs = KDTree(structure.coords[placed_rows]).query_pairs(cutoff, output_type="ndarray")
    if not len(close_pairs):
        raise ValueError(f"No two beads lie within `reach` = {reach} bond lengths.")
    if not 0 <= noise <= 1:
        raise ValueError(f"`noise` must be between 0 and 1, not {noise}.")
    pairs = rng.choice(close_pairs, n_contacts)
    n_false = round(noise * n_contacts)
    pairs[:n_false] = np.sort(rng.integers(len(placed_rows), size=(n_false, 2)))
    shape = (len(structure), len(structure))
    counts = sparse.csr_array((np.ones(n_contacts), placed_rows[pairs.T]), shape)
    return ContactMap(counts, bins=structure.bins)


def simulate_phasing(
    contacts: ContactMap, rate: ArrayLike = 0.1, *, random_state: Seed = 0
) -> DiploidContacts:
    """Take the two halves of a map as homologs, and hide the phases of random read ends.

    Parameters
    ----------
    contacts : ContactMap of shape (2n, 2n)
        Raw counts. Both halves have chromosomes of the same lengths.
    rate : float or array of shape (n,)
        The probability that a read end keeps its phase: one value, or one per bin of a homolog.
    random_state : int, Generator or None

    Returns
    -------
    DiploidContacts
        The same reads, over n bins.

    Examples
    --------
    >>> from genome3d.datasets import make_genome, simulate_counts
    >>> len(simulate_phasing(simulate_counts(make_genome([30, 20, 30, 20]))))
    50
    """
    contacts.require_reads("Phasing")
    first_half, second_half = np.array_split(contacts.lengths, 2)
    if not np.array_equal(first_half, second_half):
        raise ValueError(
            f"The chromosome lengths {contacts.lengths.tolist()} of `contacts` do not form two "
            "equal halves."
        )
    rng = np.random.default_rng(random_state)
    n_bins = len(contacts) // 2
    pixels = contacts.counts.tocoo()
    phases, rows = np.divmod([pixels.row, pixels.col], n_bins)
    counts = pixels.data.astype(np.int64)
    for end in (0, 1):
        phased_counts = rng.binomial(counts, np.broadcast_to(rate, n_bins)[rows[end]])
        hidden_phases = phases.copy()
        hidden_phases[end] = -1
        counts = np.append(phased_counts, counts - phased_counts)
        is_nonzero = counts > 0
        rows = np.tile(rows, 2)[:, is_nonzero]
        phases = np.hstack([phases, hidden_phases])[:, is_nonzero]
        counts = counts[is_nonzero]
    bins = contacts.bins[:n_bins]
    bins["chrom"] = bins["chrom"].astype(str).str.removesuffix(HOMOLOG_SUFFIXES[0])
    return DiploidContacts.from_reads(rows, phases, bins, counts)
