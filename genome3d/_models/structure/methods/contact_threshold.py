"""MOGEN, of Trieu and Cheng."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.spatial.distance import pdist

from genome3d._data.levels import ResolutionLevel
from genome3d._data.pair_rows import PairRows
from genome3d._data.pixels import keep_entries, with_data
from genome3d._kernels.formulas.comparison import CONTACT_SQUARED_DISTANCE, contact_threshold
from genome3d._kernels.formulas.interface import Term
from genome3d._models.structure.losses import Loss
from genome3d._models.structure.model import StructureModel
from genome3d._models.structure.objective import (
    StructureObjective,
    pack_variables,
    unpack_variables,
)
from genome3d._models.structure.solution import StructureSolution
from genome3d._solvers.context import Context
from genome3d._typing import Array

# The fraction of the measured pairs that the automatic threshold takes as contacts.
_CONTACT_FRACTION = 1 / 3
# The weight of a bond, in thresholds. No outlier pixel weighs more.
_BOND_WEIGHT = 5.0
_CONTACT_WEIGHT_RANGE = (0.1, 100.0)
_MAX_SAMPLED_BEADS = 2000


@dataclass(frozen=True)
class ThresholdLoss(Loss):
    """MOGEN's sigmoid penalties, on a level whose counts are 1 for bonds and less for contacts.

    `bond_height` is the height of the penalty that keeps bonded beads together.
    """

    bond_height: float = 1.0
    max_squared_distance: float = 1e30

    @property
    def constant(self) -> float:
        return self.bond_height

    @property
    def term(self) -> Term:
        return contact_threshold

    def pair_data(self, level: ResolutionLevel) -> Array:
        return self.bond_height * level.counts.data.astype(np.float64)

    def bead_weights(self, level: ResolutionLevel) -> Array:
        return np.full(len(level), np.sqrt(self.max_squared_distance))


@dataclass(eq=False, repr=False, kw_only=True)
class ContactThresholdMethod(StructureModel):
    """Minimizes a `ThresholdLoss` on the thresholded map."""

    loss: ThresholdLoss
    threshold: float | str
    contact_weight: float | str

    def validate(self) -> None:
        self._validate_number("threshold", 0.0, allow_auto=True)
        self._validate_number("contact_weight", 1e-6, allow_auto=True)
        super().validate()

    def optimize(self, level: ResolutionLevel, x: Array, context: Context) -> StructureSolution:
        coords, alpha = unpack_variables(x)
        level = self._apply_threshold(level)
        # The penalties act at short range, so the scale gives as many close pairs as contacts.
        stride = math.ceil(len(level) / _MAX_SAMPLED_BEADS)
        squared_distances = pdist(coords[::stride], "sqeuclidean")
        contact_fraction = min(level.counts.nnz / math.comb(len(level), 2), 0.9)
        scale = np.sqrt(CONTACT_SQUARED_DISTANCE / np.quantile(squared_distances, contact_fraction))
        x = pack_variables(coords * scale, alpha)

        if self.contact_weight == "auto":
            loss = self._make_weighted_loss(self._estimate_contact_weight(level, x, context))
        else:
            loss = self._make_weighted_loss(float(self.contact_weight))
        result = self.run_solver(self.make_objective(loss, level, context), x, self.max_iter)
        return replace(StructureSolution.from_result(result, loss, level), alpha=alpha)

    def _make_weighted_loss(self, contact_weight: float) -> ThresholdLoss:
        return replace(self.loss, bond_height=_BOND_WEIGHT * contact_weight)

    def _apply_threshold(self, level: ResolutionLevel) -> ResolutionLevel:
        """Replace the counts by the weights that `ThresholdLoss` takes."""
        frequencies = level.frequencies
        next_bead = np.arange(1, len(level) + 1)
        if self.threshold == "auto":
            measured_count = (level.band_end - next_bead).sum() - level.unmeasured.nnz
            quantile = max(1 - _CONTACT_FRACTION * measured_count / len(frequencies), 0)
            threshold = np.quantile(frequencies, quantile, method="lower")
        else:
            # The margin keeps a frequency that equals the threshold but for rounding.
            threshold = (1 - 1e-6) * float(self.threshold) / level.count_at_unit_distance
            if threshold > frequencies.max():
                raise ValueError(f"No frequency reaches the threshold of {self.threshold:g}.")
        is_contact = frequencies >= threshold
        # Weights stay below 1 by more than rounding, since 1 marks a bond.
        weights = np.minimum(frequencies / (_BOND_WEIGHT * frequencies[is_contact].min()), 0.9999)
        contacts = keep_entries(with_data(level.counts, weights), is_contact)
        is_bond = (np.diff(level.chains) == 0) & (level.band_end > next_bead)[:-1]
        is_bond &= level.unmeasured.diagonal(1) == 0
        bonds = sparse.diags_array(is_bond, offsets=1, format="csr", dtype=np.float32)
        return replace(level, pairs=PairRows(contacts.maximum(bonds)))

    def _estimate_contact_weight(self, level: ResolutionLevel, x: Array, context: Context) -> float:
        """Find the zero of the derivative in the structure's scale, a linear function."""

        def compute_scale_derivative(contact_weight: float) -> float:
            objective = StructureObjective(self._make_weighted_loss(contact_weight), level, context)
            return float(objective.evaluate(x)[1] @ x)

        unit_derivative = compute_scale_derivative(1)
        slope = compute_scale_derivative(2) - unit_derivative
        return float(np.clip(1 - unit_derivative / max(slope, 1e-30), *_CONTACT_WEIGHT_RANGE))
