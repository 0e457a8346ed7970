"""Fitting the transfer function from distances to counts, for a structure of fixed shape."""

from dataclasses import replace

import numpy as np
import scipy

from genome3d._data.contacts import ContactMap
from genome3d._data.count_model import CountModel
from genome3d._data.levels import ResolutionLevel, build_level
from genome3d._data.structure import Structure
from genome3d._models.structure.losses import Loss, PoissonLoss
from genome3d._models.structure.objective import ALPHA_RANGE, StructureObjective, estimate_beta
from genome3d._solvers.context import Context, open_context
from genome3d._typing import Array
from genome3d.bins import get_chromosome_codes

_INITIAL_ALPHA = -2.0  # Where the metadata has none.
_MAX_LOG_SCALE_CHANGE = 3.0  # Bounds the log scale around its initial value.
_LOG_OFFSET_BOUNDS = (-12, 4)  # Of the log of the factor on the squared trans offset.
_MAX_EVALUATIONS = 60  # Of the objective.


def get_or_fit_count_model(
    structure: Structure, contacts: ContactMap, alpha: float | None = None
) -> CountModel:
    """Return the structure's count model, or else fit one to `contacts` by Poisson likelihood.

    Without `alpha`, alpha and the trans offset are those that a fit recorded in the metadata.
    Parameters that are neither passed nor recorded are fitted.
    """
    if structure.count_model is not None and alpha in (None, structure.count_model.alpha):
        return structure.count_model
    if alpha is None:
        alpha, trans_offset = _get_recorded_parameters(structure)
    else:
        trans_offset = None

    level, rows = build_level(contacts.with_scaling(contacts.bias, structure.placed))
    coords = structure.coords[rows] - structure.coords[rows].mean(axis=0)
    bond_length = level.compute_bond_length(coords)
    if not bond_length:
        raise ValueError("All beads of the structure lie on one point.")
    coords /= bond_length

    has_trans_pairs = level.chains[0] != level.chains[-1] and not contacts.cis_only
    fit_trans_offset = has_trans_pairs and trans_offset is None
    if trans_offset is None:
        radius_of_gyration = np.sqrt(coords.var(axis=0).sum()) * bond_length
        trans_offset = radius_of_gyration if has_trans_pairs else 0.0
    loss: Loss = PoissonLoss(
        _INITIAL_ALPHA if alpha is None else alpha,
        fit_alpha=alpha is None,
        spread=(trans_offset / bond_length) ** 2,
        fit_spread=fit_trans_offset,
    )
    with open_context(n_threads=None) as context:
        if loss.fit_alpha or loss.fit_spread:
            loss = fit_transfer_function(loss, level, coords, context)
        beta = estimate_beta(level, coords, loss.alpha, context, loss.spread)
    return CountModel.of_structure(
        structure.coords,
        get_chromosome_codes(contacts.bins),
        contacts.exposure,
        loss.alpha,
        beta * bond_length**-loss.alpha,
        bond_length * np.sqrt(loss.spread),
    )


def _get_recorded_parameters(structure: Structure) -> tuple[float | None, float | None]:
    """Return the alpha and the trans offset in the metadata, or None for both."""
    metadata = structure.metadata.get("picture", structure.metadata)
    if "alpha" not in metadata:
        return None, None
    return metadata["alpha"], metadata.get("spread", 0.0)


def fit_transfer_function(
    loss: Loss, level: ResolutionLevel, coords: Array, context: Context
) -> Loss:
    """Minimize over (log_scale, alpha, log_offset_factor). The scale of `coords` replaces beta."""
    objective = StructureObjective(loss, level, context)

    def evaluate(parameters: Array) -> tuple[float, Array]:
        log_scale, alpha, log_offset_factor = parameters
        x = objective.make_variables(coords * np.exp(log_scale), alpha)
        variables = objective.layout.get_views(x)
        variables.log_trans_offset[:] = 2 * log_scale + log_offset_factor
        value, gradient = objective.evaluate(x)
        partials = objective.layout.get_views(gradient)
        offset_derivative = partials.log_trans_offset.sum()  # 0 unless the offset is fitted.
        scale_derivative = np.vdot(partials.coords.T, variables.coords.T) + 2 * offset_derivative
        derivatives = np.array([scale_derivative, partials.alpha[0], offset_derivative])
        return value / level.total_count, derivatives / level.total_count

    beta = estimate_beta(level, coords, loss.alpha, context, loss.spread)
    initial_log_scale = np.log((beta / level.count_at_unit_distance) ** (1 / loss.alpha))
    result = scipy.optimize.minimize(
        evaluate,
        np.array([initial_log_scale, loss.alpha, 0]),
        jac=True,
        bounds=[
            (initial_log_scale - _MAX_LOG_SCALE_CHANGE, initial_log_scale + _MAX_LOG_SCALE_CHANGE),
            ALPHA_RANGE if loss.fit_alpha else (loss.alpha, loss.alpha),
            _LOG_OFFSET_BOUNDS,
        ],
        options={"maxfun": _MAX_EVALUATIONS},
    )
    _, alpha, log_offset_factor = result.x
    return replace(loss, alpha=float(alpha), spread=loss.spread * float(np.exp(log_offset_factor)))
