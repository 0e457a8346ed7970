"""The polymer model of one cell, as the fit driver runs it."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from genome3d import _progress
from genome3d._data.contacts import ContactMap
from genome3d._data.levels import MIN_BEADS, ResolutionLevel
from genome3d._data.nuclear import mask_non_nuclear_contigs
from genome3d._data.pair_rows import PairRows
from genome3d._data.pixels import get_row_indices, with_data
from genome3d._models.diploid.base import (
    HomologModel,
    HomologProblem,
    HomologSolution,
    assemble_structure,
)
from genome3d._models.single_cell.fitted import FittedCell
from genome3d._models.single_cell.initialization import initialize_cell
from genome3d._models.single_cell.objective import BOND_LENGTH, CellLoss, CellObjective
from genome3d._models.structure.objective import pack_variables, unpack_variables
from genome3d._solvers import lbfgs
from genome3d._solvers.context import Context
from genome3d._typing import Array
from genome3d.bins import (
    argsort_bins,
    compute_midpoints,
    get_chromosome_codes,
    group_consecutive_bins,
)

# The lowest valid `background`.
_MIN_BACKGROUND = 1e-9
# Contigs are tested on merged bins of this many reads, so that counting noise leaves few empty.
_READS_PER_MERGED_BIN = 10
# A message lists at most this many chromosomes by name.
_MAX_LISTED_NAMES = 30


@dataclass(eq=False, repr=False, kw_only=True)
class CellPolymerModel(HomologModel):
    """Self-avoiding chains, whose contacts are events at short range on a uniform background."""

    alpha: float = -4.0
    background: float = 3e-3
    tol: float = 2e-3

    def validate(self) -> None:
        super().validate()
        self._validate_number("background", _MIN_BACKGROUND)
        self._validate_alpha(sign=-1)

    def preprocess(self, contacts: ContactMap) -> ContactMap:
        read_count = max(contacts.counts.sum(), 1)
        group_size = math.ceil(_READS_PER_MERGED_BIN * len(contacts) / read_count)
        groups = group_consecutive_bins(contacts.bins, group_size)
        is_nuclear = mask_non_nuclear_contigs(contacts.merge(groups)).mask[groups]
        return contacts.with_scaling(None, is_nuclear)

    def build_pooled_level(self, contacts: ContactMap) -> tuple[ResolutionLevel, Array]:
        """Give every bin of the connected chromosomes a bead, even one without contacts."""
        order = argsort_bins(contacts.bins)
        rows = order[_mask_largest_component(contacts)[order]]
        selected = contacts.select(rows)
        pairs = selected.pairs()
        bins = selected.bins
        n_beads = len(rows)
        count_unit = pairs.data.min()
        level = ResolutionLevel(
            pairs=PairRows(with_data(pairs.copy(), (pairs.data / count_unit).astype(np.float32))),
            unmeasured=sparse.csr_array((n_beads, n_beads), dtype=np.float32),
            band_end=np.full(n_beads, n_beads),
            weight=np.ones(n_beads),
            chains=get_chromosome_codes(bins),
            positions=compute_midpoints(bins),
            bins=bins,
            count_unit=count_unit,
            weight_scale=1.0,
        )
        return level, rows

    def solve(self, problem: HomologProblem, context: Context) -> HomologSolution:
        level = problem.level
        loss = self._make_loss()
        if problem.initial_coords is None:
            objective, x = initialize_cell(level, loss, context)
        else:
            objective = CellObjective(loss, level, context)
            bond_length = level.compute_bond_length(problem.initial_coords)
            x = pack_variables(problem.initial_coords * BOND_LENGTH / bond_length, loss.alpha)
        with _progress.run_step("Refining"):
            result = lbfgs(objective, x, self.max_iter, self.tol)
        coords, _ = unpack_variables(result.x)
        return HomologSolution.from_result(
            result, coords[:, :3], loss.alpha, weight=np.ones(len(level))
        )

    def make_result(
        self,
        problem: HomologProblem,
        solutions: Sequence[HomologSolution],
        best: HomologSolution,
        context: Context,
    ) -> FittedCell:
        bond_length = problem.level.compute_bond_length(best.coords)
        structure, attributes = assemble_structure(problem, solutions, best, bond_length)
        cell = FittedCell(
            structure=structure,
            attributes=attributes,
            n_bins=len(problem.data),
            weight=np.bincount(problem.rows, best.weight, len(structure)),
            bond_length=bond_length,
            loss=self._make_loss(),
        )
        cell.attributes["stretched_"] = cell.compute_false_fraction(problem.data)
        return cell

    def _make_loss(self) -> CellLoss:
        return CellLoss(float(self.alpha), background=self.background)


def _mask_largest_component(contacts: ContactMap) -> Array:
    """Mark the bins of the largest set of chromosomes that contacts connect: shape (n_bins,)."""
    coverage = contacts.coverage()
    n_covered = np.count_nonzero(coverage)
    if n_covered < MIN_BEADS:
        raise ValueError(
            f"The contact map is too small: {n_covered} bins have contacts, and a 3D structure "
            f"needs at least {MIN_BEADS}."
        )
    pairs = contacts.pairs()
    codes = get_chromosome_codes(contacts.bins)
    names = contacts.bins["chrom"].cat.categories
    edges = (codes[get_row_indices(pairs)], codes[pairs.indices])
    graph = sparse.csr_array((pairs.data, edges), shape=(len(names), len(names)))
    labels = connected_components(graph, directed=False)[1][codes]
    component_coverage = np.bincount(labels, coverage)
    is_connected = labels == component_coverage.argmax()
    disconnected_names = names[np.unique(codes[~is_connected & (coverage > 0)])]
    if len(disconnected_names):
        message = (
            f"No contact joins {', '.join(disconnected_names[:_MAX_LISTED_NAMES])} to the other "
            "chromosomes, so their relative positions are unknown."
        )
        if 2 * component_coverage.max() <= component_coverage.sum():
            raise ValueError(f"{message} Fit them one at a time, each as a `region`.")
        warnings.warn(f"{message} They were excluded.", stacklevel=2)
    return is_connected
