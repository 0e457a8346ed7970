"""Positions for the masked bins that lie beyond the fitted part of their chain."""

from dataclasses import replace

import numpy as np

from genome3d._models.bulk import BulkProblem
from genome3d._models.fitted import FittedModel
from genome3d._solvers.context import Context
from genome3d._typing import Array
from genome3d.bins import argsort_bins, get_chromosome_codes

# The noise on a step, in bond lengths. It separates bins that have the same most likely position.
_JITTER = 0.2


def extend_chain_ends(
    coords: Array, problem: BulkProblem, fitted_model: FittedModel, context: Context
) -> None:
    """Move, in place, the bins that interpolation left on the last fitted bead of their chain.

    Each takes one step from its neighbor toward its most likely position. That position alone is
    unreliable for a bin with few reads. `coords`, of shape (n_bins, 3), is in the frame of
    `fitted_model`.
    """
    tails = _find_tails(coords, problem)
    if not tails:
        return
    tail_rows = np.sort(np.concatenate(tails))
    contacts = problem.input_contacts
    block = replace(
        contacts.without_counts().block(tail_rows),
        pixels=contacts.pair_rows.get_symmetric_rows(tail_rows),
        self_columns=np.full(len(tail_rows), -1),
    )
    targets = np.full_like(coords, np.nan)
    targets[tail_rows] = fitted_model.embed_new_bins(block, context)
    rng = np.random.default_rng(0)
    for rows in tails:
        position = coords[rows[0]]
        for row in rows:
            direction = np.nan_to_num(targets[row] - position) + _JITTER * rng.normal(size=3)
            position = position + direction / np.linalg.norm(direction)
            coords[row] = position


def _find_tails(coords: Array, problem: BulkProblem) -> list[Array]:
    """List the rows of each run of such bins, from the inside out."""
    bins = problem.contacts.bins
    order = argsort_bins(bins)
    chain_starts = np.flatnonzero(np.diff(get_chromosome_codes(bins)[order])) + 1
    is_fitted = np.zeros(len(bins), bool)
    is_fitted[problem.rows] = True
    tails = []
    for chain_rows in np.split(order, chain_starts):
        fitted_ranks = np.flatnonzero(is_fitted[chain_rows])
        ends = [chain_rows]
        if len(fitted_ranks):
            ends = [chain_rows[: fitted_ranks[0]][::-1], chain_rows[fitted_ranks[-1] + 1 :]]
        tails += [rows[~np.isnan(coords[rows, 0])] for rows in ends]
    return [rows for rows in tails if len(rows)]
