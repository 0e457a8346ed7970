"""The loss of a Gaussian population on one resolution level, as an L-BFGS problem."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from genome3d._data.count_model import CountModel
from genome3d._data.levels import ResolutionLevel
from genome3d._data.pair_rows import PairRows
from genome3d._kernels.chain_springs import ChainSprings
from genome3d._kernels.formulas.likelihoods import negative_binomial
from genome3d._kernels.tiles import BeadParameters, BeadTable, TileParameters, TileSum, Tiling
from genome3d._models.fitted import POISSON_DISPERSION
from genome3d._models.structure.objective import ALPHA_RANGE
from genome3d._progress import refresh_progress
from genome3d._solvers.context import Context
from genome3d._solvers.layout import Layout
from genome3d._typing import Array
from genome3d.bins import compute_bin_width

MODE_COUNT = 32  # The rank of the low-rank part of the covariance.
DISPERSION = 128.0  # Of the negative binomial: a relative model error of 9% at any depth.
DEFAULT_PRIOR_PRECISION = 300.0  # Of the smoothness prior on the modes, before its evidence update.
MODE_CURVATURE_FRACTION = 0.15  # A pair's curvature in one mode, relative to that along the pair.
VARIANCE_INCREMENT_SD = 0.1  # Prior SD of the difference in log_variance_factor across a bond.
MAX_LOG_VARIABLE = 30.0  # float32 is inaccurate if a logarithmic variable exceeds this magnitude.
DISTANCE_EPSILON = 1e-12  # Keeps ratios and logarithms of distances finite.

_VARIANCE_FACTOR_SD = 0.5  # Prior SD of log_variance_factor.
_LINK_FACTOR_SD = 0.5  # Prior SD of log_link_factor.
_MIN_GAP = 0.5  # The least genomic distance between consecutive beads, in bins.
_BOUND_PENALTY_PER_READ = 0.1  # The precision of the penalty outside `_BOUNDS`.
_MODE_DAMPING = 1e-6  # Added to the Hessian diagonal of the modes.
_EVIDENCE_PAIR_COUNT = 4000  # Pairs sampled for the evidence update.
_MONITORED_PAIR_COUNT = 1000  # Pairs sampled for the stopping criterion.
_TILE_CHUNK_SIZE = 4096  # Tiles in a temporary array.

# As the local variance vanishes, so does the gradient of all that describes it, and no finer level
# recovers it. These bounds keep the variables out of that plateau.
_BOUNDS = {
    "log_local_variance": (-2.5, 10),
    "log_contour_scale": (-3, 3),
    "log_correlation_exponent": (-1.5, 3),
    "alpha": ALPHA_RANGE,
}
SCALAR_VARIABLES = tuple(_BOUNDS)


@dataclass(frozen=True)
class PopulationConfig:
    """The options of `PopulationObjective` that are the same on every level.

    Attributes
    ----------
    alpha, fit_alpha
        The initial exponent, and whether it is optimized.
    bias_sd : float
        The prior SD of the log biases. 0 fixes them.
    ring_chains : tuple of int
        The labels of the closed chains.
    max_sources : int
        The number of beads and clusters with which a bead interacts.
    """

    alpha: float
    fit_alpha: bool = False
    bias_sd: float = 0.0
    ring_chains: tuple[int, ...] = ()
    max_sources: int = 1024


class PopulationObjective:
    """The negative binomial loss of a `CountModel`, plus its priors.

    The main prior is a random walk of `prior_precision` on the modes along the chain. Link i joins
    bead i to the next one, or the last bead of a ring to the first. The variables give ::

        local_amplitude[i]**2 = local_variance * variance_factor[i]
        link_length[i] = gap_in_bins[i] * link_factor[i] / (contour_scale * local_variance)

    Blocks of `layout` that `initial_values` omits start at 0.
    """

    ftol_factor = 0.0

    def __init__(
        self,
        level: ResolutionLevel,
        config: PopulationConfig,
        initial_values: Mapping[str, ArrayLike],
        prior_precision: float,
        context: Context,
        dtype: DTypeLike = np.float32,
    ) -> None:
        self.level = level
        self.config = config
        self.rounding_error = 0.0
        self._saturated_loss = 0.0
        self._bias_precision = (config.bias_sd or 1) ** -2
        bead_count = len(level)
        self._monitored_pairs = sample_multiscale_pairs(bead_count, _MONITORED_PAIR_COUNT)

        self._chain_first = np.searchsorted(level.chains, level.chains)
        self._chain_last = np.searchsorted(level.chains, level.chains, "right") - 1
        has_bond = self._chain_last > np.arange(bead_count)
        self._is_on_ring = np.isin(level.chains, config.ring_chains)
        self._ring_ends = np.flatnonzero(self._is_on_ring & ~has_bond)
        gaps = np.diff(level.positions, append=0) / compute_bin_width(level.bins)
        gaps = np.maximum(gaps, _MIN_GAP)
        self._median_gap = float(np.median(gaps[has_bond])) if has_bond.any() else 1.0
        self._gaps = np.where(has_bond, gaps, self._median_gap)
        self._bond_weights = (has_bond / self._gaps).astype(dtype)
        self.set_prior_precision(prior_precision)
        variance_precisions = has_bond / self._median_gap / VARIANCE_INCREMENT_SD**2
        self._variance_prior = ChainSprings(variance_precisions.astype(dtype))

        self.layout = Layout(
            modes=(bead_count, MODE_COUNT),
            log_variance_factor=(bead_count,),
            log_link_factor=(bead_count,),
            log_bias=(bead_count,),
            log_local_variance=(1,),
            log_contour_scale=(1,),
            log_correlation_exponent=(1,),
            alpha=(1,),
        )
        self.initial_x = self.layout.make_vector(dtype, **initial_values)
        self.tile_sum = self._make_tile_sum(self.initial_x, context)
        informative_reads = _count_informative_reads(self.tile_sum.observations)
        self._bound_penalty = _BOUND_PENALTY_PER_READ * informative_reads

    def set_prior_precision(self, prior_precision: float) -> None:
        """Set the precision of the smoothness prior. Call it only between minimizations."""
        self.prior_precision = prior_precision
        self._smoothness_prior = ChainSprings(prior_precision * self._bond_weights)

    def make_count_model(self, x: Array) -> CountModel:
        """Return the count model at `x`, in the units of the level."""
        variables = self.layout.get_views(x)
        beads, _ = self._compute_bead_parameters(variables)
        with np.errstate(divide="ignore"):
            ring_length = 1 / beads.inverse_ring_length
        return CountModel(
            modes=beads.modes,
            wobble=beads.local_amplitude,
            along=beads.contour_position,
            ring=ring_length,
            chains=self.level.chains,
            bias=np.exp(beads.log_weight),
            fading=float(np.exp(variables.log_correlation_exponent[0])),
            alpha=float(variables.alpha[0]),
            beta=1.0,
        )

    def make_calibrated_model(self, x: Array) -> CountModel:
        """Return the count model in float64, with the beta that matches the total count.

        It leaves `tile_sum` at `x`.
        """
        self._update_tile_sum(self.layout.get_views(x))
        parameters = self.tile_sum.parameters
        self.tile_sum.parameters = parameters._replace(likelihood_constant=POISSON_DISPERSION)
        row_residuals, _ = self.tile_sum.compute_residual_sums()
        self.tile_sum.parameters = parameters
        relative_excess = row_residuals.sum() / self.level.total_count
        return replace(self.make_count_model(x.astype(np.float64)), beta=1 / (1 + relative_excess))

    def evaluate(self, x: Array) -> tuple[float, Array]:
        """Return the loss and its gradient."""
        refresh_progress()
        variables = self.layout.get_views(x)
        if not np.abs(x[variables.modes.size :]).max() < MAX_LOG_VARIABLE:
            return np.inf, np.zeros_like(x)  # Reject the step.
        flat_gradient = np.empty_like(x)
        gradient = self.layout.get_views(flat_gradient)
        beads, link_lengths = self._update_tile_sum(variables)
        likelihood = self.tile_sum.evaluate(gradient.modes)

        # The local amplitude enters the distance like a mode, so it has the same prior.
        amplitude = np.array(beads.local_amplitude, x.dtype)[:, None]
        d_amplitude = np.array(likelihood.gradient.local_amplitude, x.dtype)[:, None]
        value = likelihood.value + self._smoothness_prior.add_gradient(amplitude, d_amplitude)

        gradient.log_variance_factor[:] = (d_amplitude * amplitude / 2)[:, 0]
        d_link_lengths = self._backpropagate_to_links(beads, likelihood.gradient)
        gradient.log_link_factor[:] = link_lengths * d_link_lengths
        gradient.log_contour_scale[:] = -gradient.log_link_factor.sum()
        gradient.log_local_variance[:] = (
            gradient.log_variance_factor.sum() + gradient.log_contour_scale
        )
        gradient.log_correlation_exponent[:] = (
            likelihood.d_correlation_exponent * self.tile_sum.parameters.correlation_exponent
        )
        gradient.log_bias[:] = likelihood.gradient.log_weight if self.config.bias_sd > 0 else 0
        gradient.alpha[:] = likelihood.d_alpha if self.config.fit_alpha else 0
        prior_value = self._add_prior_gradient(variables, gradient)
        return value - self._saturated_loss + prior_value, flat_gradient

    def update_preconditioner(self, x: Array) -> tuple[float, Array]:
        """Factorize the approximate Hessian at `x`, and return the loss and its gradient."""
        variables = self.layout.get_views(x)
        beads, link_lengths = self._update_tile_sum(variables)
        curvature, self._saturated_loss = self.tile_sum.compute_hessian_diagonal()
        loss_magnitude = abs(self._saturated_loss) + self.level.total_count
        self.rounding_error = 2 * np.finfo(x.dtype).eps * loss_magnitude
        value, gradient = self.evaluate(x)

        # Damping by |gradient| keeps the first step in a logarithm below 1, short of a plateau.
        self._hessian_diagonal = np.empty_like(gradient)
        non_modes = slice(variables.modes.size, None)
        self._hessian_diagonal[non_modes] = np.abs(gradient[non_modes]) + 1
        diagonal = self.layout.get_views(self._hessian_diagonal)
        variance_curvature = curvature.local_amplitude * beads.local_amplitude**2 / 4
        link_curvature = curvature.contour_position * link_lengths**2
        diagonal.log_variance_factor += variance_curvature + _VARIANCE_FACTOR_SD**-2
        diagonal.log_link_factor += link_curvature + _LINK_FACTOR_SD**-2
        diagonal.log_bias += curvature.log_weight + self._bias_precision
        diagonal.log_local_variance += 2 * variance_curvature.sum()
        diagonal.log_contour_scale += 2 * link_curvature.sum()
        diagonal.log_correlation_exponent += 2 * link_curvature.sum()
        diagonal.alpha += curvature.log_weight.sum()
        for name, violation in self._compute_bound_violations(variables).items():
            getattr(diagonal, name)[:] += self._bound_penalty * (violation != 0)

        mode_curvature = MODE_CURVATURE_FRACTION * curvature.modes + _MODE_DAMPING
        self._smoothness_prior.factorize_hessian(mode_curvature)
        self._variance_prior.factorize_hessian(diagonal.log_variance_factor.astype(np.float64))
        return value, gradient

    def precondition(self, vector: Array) -> Array:
        """Multiply `vector` in place by the inverse of the approximate Hessian."""
        blocks = self.layout.get_views(vector)
        self._smoothness_prior.solve_in_place(blocks.modes)
        self._variance_prior.solve_in_place(blocks.log_variance_factor[:, None])
        other_blocks = slice(blocks.modes.size + blocks.log_variance_factor.size, None)
        vector[other_blocks] /= self._hessian_diagonal[other_blocks]
        return vector

    def measure_change(self, previous_x: Array, x: Array) -> float:
        """Return the RMS change in the log distances of a fixed sample of pairs."""
        previous = self.make_count_model(previous_x).squared_distances(*self._monitored_pairs)
        current = self.make_count_model(x).squared_distances(*self._monitored_pairs)
        log_ratios = np.log((previous + DISTANCE_EPSILON) / (current + DISTANCE_EPSILON))
        return float(np.sqrt(np.mean(log_ratios**2)) / 2)

    def estimate_prior_precision(self, x: Array) -> float:
        """Return MacKay's evidence update of the precision of the smoothness prior.

        It is the effective number of parameters over the sum of squared increments, per bond. One
        pseudo-observation per mode at DEFAULT_PRIOR_PRECISION dominates on shallow maps.
        """
        model = self.make_count_model(x)
        pairs = self.level.pairs
        entries = np.linspace(0, pairs.nnz - 1, _EVIDENCE_PAIR_COUNT).astype(np.int64)
        i, j, counts = pairs.get_entries(entries)
        information = counts / (1 + counts / DISPERSION)
        squared_distances = model.squared_distances(i, j) + DISTANCE_EPSILON
        pair_weights = information * (model.alpha / squared_distances) ** 2
        pairs_per_bead = 2 * pairs.nnz / len(model)
        squared_offsets = (model.modes[i] - model.modes[j]) ** 2
        mode_curvature = pairs_per_bead * pair_weights @ squared_offsets / len(entries)

        bond_precision = self.prior_precision / self._median_gap
        determined = (1 + 4 * bond_precision / (mode_curvature + DISTANCE_EPSILON)) ** -0.5
        unit_prior = ChainSprings(self._bond_weights)
        squared_increments = 2 * unit_prior.add_gradient(model.modes, np.zeros_like(model.modes))
        bond_count = max(int(np.count_nonzero(self._bond_weights)), 1)
        increment_variance = squared_increments / bond_count + MODE_COUNT / DEFAULT_PRIOR_PRECISION
        return float((determined.sum() + MODE_COUNT) / increment_variance)

    def _make_tile_sum(self, x: Array, context: Context) -> TileSum:
        """Tile the map for the beads at `x`."""
        level = self.level
        variables = self.layout.get_views(x)
        beads, _ = self._compute_bead_parameters(variables)
        parameters = _get_tile_parameters(variables)
        tiling = Tiling(
            BeadTable(level.chains, beads, x.dtype),
            parameters,
            band_start=np.searchsorted(level.band_end, np.arange(len(level)), "right"),
            band_end=level.band_end,
            max_sources=self.config.max_sources,
            thread_pool=context.thread_pool,
        )
        tile_counts = tiling.aggregate_counts(level.pairs.source, PairRows(level.unmeasured).source)
        return TileSum(negative_binomial, parameters, tiling, tile_counts)

    def _compute_bead_parameters(self, variables: SimpleNamespace) -> tuple[BeadParameters, Array]:
        """Return the parameters of the beads, and the link lengths of shape (n_beads,)."""
        log_link_lengths = (
            variables.log_link_factor - variables.log_contour_scale - variables.log_local_variance
        )
        link_lengths = self._gaps * np.exp(log_link_lengths, dtype=np.float64)
        link_ends = np.cumsum(link_lengths)
        link_starts = link_ends - link_lengths
        chain_origins = link_starts[self._chain_first]
        chain_lengths = link_ends[self._chain_last] - chain_origins
        log_variances = variables.log_local_variance + variables.log_variance_factor
        beads = BeadParameters(
            modes=variables.modes,
            local_amplitude=np.exp(log_variances / 2, dtype=np.float64),
            contour_position=link_starts - chain_origins,
            log_weight=np.log(self.level.weight) + variables.log_bias,
            inverse_ring_length=self._is_on_ring / (chain_lengths + 1e-30),
        )
        return beads, link_lengths

    def _update_tile_sum(self, variables: SimpleNamespace) -> tuple[BeadParameters, Array]:
        """Load `variables` into `tile_sum`, and return `_compute_bead_parameters`."""
        beads, link_lengths = self._compute_bead_parameters(variables)
        self.tile_sum.rows.set_parameters(beads)
        self.tile_sum.parameters = _get_tile_parameters(variables)
        return beads, link_lengths

    def _backpropagate_to_links(self, beads: BeadParameters, gradient: BeadParameters) -> Array:
        """Return the derivatives in the link lengths, which shift later beads and extend rings."""
        position_sums = np.cumsum(gradient.contour_position, dtype=np.float64)
        ring_sums = np.cumsum(gradient.inverse_ring_length, dtype=np.float64)
        d_inverse_ring_length = (
            ring_sums[self._chain_last]
            - ring_sums[self._chain_first]
            + gradient.inverse_ring_length[self._chain_first]
        )
        d_later_positions = position_sums[self._chain_last] - position_sums
        return d_later_positions - d_inverse_ring_length * beads.inverse_ring_length**2

    def _add_prior_gradient(self, variables: SimpleNamespace, gradient: SimpleNamespace) -> float:
        """Add the gradient of the priors and of the bound penalty, and return their value."""
        value = self._smoothness_prior.add_gradient(variables.modes, gradient.modes)
        value += self._variance_prior.add_gradient(
            variables.log_variance_factor[:, None], gradient.log_variance_factor[:, None]
        )
        closing_precision = self.prior_precision / self._median_gap
        for last_bead in self._ring_ends:
            first_bead = self._chain_first[last_bead]
            increment = variables.modes[last_bead] - variables.modes[first_bead]
            value += closing_precision * float(increment @ increment) / 2
            gradient.modes[last_bead] += closing_precision * increment
            gradient.modes[first_bead] -= closing_precision * increment

        quadratic_terms = [
            ("log_variance_factor", variables.log_variance_factor, _VARIANCE_FACTOR_SD**-2),
            ("log_link_factor", variables.log_link_factor, _LINK_FACTOR_SD**-2),
            ("log_bias", variables.log_bias, self._bias_precision),
        ]
        for name, violation in self._compute_bound_violations(variables).items():
            quadratic_terms.append((name, violation, self._bound_penalty))
        for name, residuals, precision in quadratic_terms:
            value += precision * float(residuals @ residuals) / 2
            getattr(gradient, name)[:] += precision * residuals
        return value

    def _compute_bound_violations(self, variables: SimpleNamespace) -> dict[str, Array]:
        """Return the signed distance of each optimized scalar variable from its `_BOUNDS`."""
        violations = {}
        for name, (lower, upper) in _BOUNDS.items():
            if name != "alpha" or self.config.fit_alpha:
                value = getattr(variables, name)
                violations[name] = value - value.clip(lower, upper)
        return violations


def sample_multiscale_pairs(bead_count: int, pair_count: int) -> tuple[Array, Array]:
    """Return the two beads of a fixed sample of pairs, with log-uniform separations."""
    separation_quantiles, position_quantiles = np.random.default_rng(0).random((2, pair_count))
    separations = (bead_count**separation_quantiles).astype(np.int64).clip(1, bead_count - 1)
    first_beads = (position_quantiles * (bead_count - separations)).astype(np.int64)
    return first_beads, first_beads + separations


def _get_tile_parameters(variables: SimpleNamespace) -> TileParameters:
    correlation_exponent = np.exp(variables.log_correlation_exponent[0])
    return TileParameters(variables.alpha[0], correlation_exponent, DISPERSION)


def _count_informative_reads(tile_counts: Array) -> float:
    """Sum the counts, each capped at DISPERSION, beyond which a pair adds no information."""
    return sum(
        float(tile_counts[start : start + _TILE_CHUNK_SIZE].clip(0, DISPERSION).sum())
        for start in range(0, len(tile_counts), _TILE_CHUNK_SIZE)
    )
