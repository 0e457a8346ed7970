"""The objective of one cell: a point process of contacts, harmonic bonds and excluded volume.

The unit of length is the distance at which a contact is half as likely as at distance 0.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from genome3d._data.levels import ResolutionLevel
from genome3d._kernels.formulas.contacts import contact_term, sigmoid_decay
from genome3d._kernels.formulas.likelihoods import point_process
from genome3d._kernels.formulas.physical import bond_term, excluded_volume_term
from genome3d._kernels.lists.composite_sum import CompositeSum, CutoffTerm, PairList
from genome3d._kernels.lists.loops import make_homolog_loop, make_pair_list_loop
from genome3d._kernels.rows.pair_sum import PairSum
from genome3d._models.diploid.level import DiploidLevel, get_pooled_level, list_pairs
from genome3d._models.structure.losses import Loss
from genome3d._models.structure.objective import StructureObjective
from genome3d._typing import Array

# The rest length of a bond.
BOND_LENGTH = 0.8
# The distance below which two beads repel each other.
_EXCLUDED_VOLUME_CUTOFF = 1.5
# The spring constant of a bond, per contact on a bead.
_BOND_SPRING_CONSTANT = 0.75
# The spring constant of the tether of a bead without contacts, per contact on a bead.
_TETHER_SPRING_CONSTANT = 0.005
# The spring constant of the excluded volume, per contact on a bead.
_EXCLUDED_VOLUME_SPRING_CONSTANT = 0.1
# The further repulsion within half the cutoff, relative to the excluded volume's.
_HARD_CORE_RATIO = 3.0
# The bonds of a bead compact the chain as this many contacts do.
_BOND_CONTACT_EQUIVALENT = 4.0


@dataclass(frozen=True)
class CellLoss(Loss):
    """The negative log probability of every contact: ``1 / (1 + d**-alpha) + background``."""

    background: float = 0.0

    @property
    def constant(self) -> float:
        return self.background

    def compute_probability(self, distances: Array) -> Array:
        """Return the relative probability of a contact at `distances`."""
        return 1 / (1 + distances**-self.alpha) + self.background

    def pair_data(self, level: ResolutionLevel) -> Array:
        """Weight a pair by the root of its count: repeats may be duplicates of one ligation."""
        return np.sqrt(level.counts.data)

    def bead_weights(self, level: ResolutionLevel) -> Array:
        return np.ones(len(level))

    def magnitude(self, level: ResolutionLevel) -> float:
        return level.total_count


class CellObjective(StructureObjective):
    """A `CellLoss` with bonds and excluded volume, for one homolog or for two."""

    def _make_pair_sum(
        self, dtype: DTypeLike, *, coarse: bool, approximate: bool
    ) -> tuple[PairSum, float]:
        level = self.level
        pair_weights = self.loss.pair_data(get_pooled_level(level))
        contacts = _list_contacts(level, pair_weights)
        # The physical terms scale with the contacts, so that all depths and levels are as dense.
        contacts_per_bead = _BOND_CONTACT_EQUIVALENT + pair_weights.sum() / len(level)
        springs = _list_springs(level, contacts_per_bead)
        excluded_volume = CutoffTerm(
            excluded_volume_term,
            parameters=(_EXCLUDED_VOLUME_CUTOFF, _HARD_CORE_RATIO),
            strength=contacts_per_bead * _EXCLUDED_VOLUME_SPRING_CONSTANT,
        )
        pair_sum = CompositeSum(
            len(level), self.context.thread_pool, [contacts, springs], cutoff_term=excluded_volume
        )
        return pair_sum, 0.0


def mask_beads_with_contacts(level: ResolutionLevel) -> Array:
    """Mark the beads that have at least one contact: shape (n_beads,)."""
    return level.pairs.coverage > 0


def _list_contacts(level: ResolutionLevel, pair_weights: Array) -> PairList:
    """Return the likelihood of the contacts, with one weight per stored pair of bins."""
    if not isinstance(level, DiploidLevel):
        return PairList(make_pair_list_loop(contact_term), list_pairs(level), pair_weights[None])
    phased_weights = level.phased_counts * pair_weights / level.pooled.counts.data
    return PairList(
        make_homolog_loop(sigmoid_decay, point_process),
        level.list_pair_beads(),
        np.vstack([phased_weights, pair_weights]),
    )


def _list_springs(level: ResolutionLevel, contacts_per_bead: float) -> PairList:
    """Return the harmonic bonds along the chains, and the tethers."""
    bonded = np.flatnonzero(np.diff(level.chains) == 0)
    tethers = _find_tethers(level)
    spring_constants = contacts_per_bead * np.repeat(
        [_BOND_SPRING_CONSTANT, _TETHER_SPRING_CONSTANT], [len(bonded), tethers.shape[1]]
    )
    return PairList(
        make_pair_list_loop(bond_term),
        np.hstack([[bonded, bonded + 1], tethers]),
        spring_constants[None],
        parameters=(BOND_LENGTH, 0),
    )


def _find_tethers(level: ResolutionLevel) -> Array:
    """Pair every bead without contacts with the nearest on its chain that has some: shape (2, k).

    An unmappable arm would otherwise protrude from the nucleus as a straight rod.
    """
    has_contacts = mask_beads_with_contacts(level)
    anchors = np.flatnonzero(has_contacts)
    tethered = np.flatnonzero(~has_contacts)
    contour_positions = np.arange(len(level)) + 2 * len(level) * level.chains
    boundaries = (contour_positions[anchors[1:]] + contour_positions[anchors[:-1]]) / 2
    nearest = np.searchsorted(boundaries, contour_positions[tethered])
    return np.array([tethered, anchors[nearest]])
