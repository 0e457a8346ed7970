"""Samples from the posteriors of BACH and MCMC5C."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import ClassVar

import numpy as np
from scipy.sparse.linalg import LinearOperator
from scipy.spatial.distance import pdist

from genome3d import _progress
from genome3d._data.count_unit import compute_common_divisor
from genome3d._data.levels import ResolutionLevel
from genome3d._kernels.formulas.likelihoods import gaussian
from genome3d._models.bulk import BulkProblem, BulkResult
from genome3d._models.structure.losses import CountLoss, Loss
from genome3d._models.structure.model import StructureModel
from genome3d._models.structure.objective import (
    StructureObjective,
    pack_variables,
    unpack_variables,
)
from genome3d._models.structure.solution import StructureSolution
from genome3d._solvers.context import Context
from genome3d._solvers.hamiltonian import MarkovChain, compute_split_r_hat, sample_hmc
from genome3d._typing import Array
from genome3d._warnings import warn_not_converged
from genome3d.bins import select_evenly_spaced

_MONITORED_BEAD_COUNT = 8
_MAX_R_HAT = 1.2
_SOFT_MODE_COUNT = 32
# In the energy. A much larger rounding error would reject valid proposals at random.
_MAX_ROUNDING_ERROR = 0.05


@dataclass(frozen=True, kw_only=True)
class GaussianLoss(CountLoss):
    """Half the sum of (mean - count)^2 / (count + `min_variance`). MCMC5C's constant is 10."""

    min_variance: float = 10.0

    likelihood: ClassVar = gaussian

    @property
    def constant(self) -> float:
        return self.min_variance


@dataclass(frozen=True, eq=False, kw_only=True)
class _SampledSolution(StructureSolution):
    markov_chain: MarkovChain


@dataclass(eq=False, repr=False, kw_only=True)
class PosteriorMethod(StructureModel):
    """Runs Hamiltonian Monte Carlo from the optimum of each initialization."""

    n_samples: int
    n_warmup: int
    n_steps: int

    def validate(self) -> None:
        super().validate()
        self._validate_number("n_samples", 4)
        self._validate_number("n_warmup", 0)
        self._validate_number("n_steps", 1)

    def solve(self, problem: BulkProblem, context: Context) -> StructureSolution:
        level = problem.level
        read_value = compute_common_divisor(problem.contacts.pairs().data, level.count_unit)
        reads_per_count = level.count_unit / read_value
        loss = self.loss
        if isinstance(loss, GaussianLoss):
            loss = replace(loss, min_variance=loss.min_variance / reads_per_count)
        optimum = StructureModel.solve(replace(self, loss=loss), problem, context)

        loss = replace(loss, alpha=optimum.alpha, fit_alpha=False)
        _progress.add_steps(1)
        with _progress.run_step("Sampling"):
            posterior = _Posterior(loss, level, context, optimum.coords, reads_per_count)
            origin = np.zeros(optimum.coords.size)
            rng = np.random.default_rng([context.seed, 1])
            chain = sample_hmc(posterior, origin, self.n_steps, self.n_samples, self.n_warmup, rng)
        samples = np.array([posterior.to_coords(x) for x in chain.samples])
        values = {field.name: getattr(optimum, field.name) for field in fields(optimum)}
        return _SampledSolution(**values, markov_chain=chain._replace(samples=samples))

    def list_ensemble(self, solutions: Sequence[StructureSolution]) -> list[Array]:
        return [sample for chain in _get_chains(solutions) for sample in chain.samples]

    def make_result(
        self,
        problem: BulkProblem,
        solutions: Sequence[StructureSolution],
        best: StructureSolution,
        context: Context,
    ) -> BulkResult:
        result = super().make_result(problem, solutions, best, context)
        chains = _get_chains(solutions)
        r_hat = float(compute_split_r_hat(np.array(list(map(_compute_monitors, chains)))).max())
        variance = result.attributes["ensemble_"].var(axis=0).sum(axis=1)
        result.structure.tracks["posterior_spread"] = np.sqrt(variance)
        result.attributes["r_hat_"] = r_hat
        acceptance_rates = [chain.acceptance_rate for chain in chains]
        result.attributes["acceptance_rate_"] = float(np.mean(acceptance_rates))
        if r_hat > _MAX_R_HAT:
            result.attributes["converged_"] = False
            warn_not_converged(
                f"{self.name}'s chains have not mixed: R-hat is {r_hat:.2f}, so ensemble_ may be "
                "too narrow. Raise n_steps or n_samples."
            )
        return result


class _Posterior:
    """The posterior over whitened displacements from an optimum, as a flat axis-major vector.

    Each bead is scaled by its curvature, and the softest modes of the objective's preconditioner
    by theirs. Without those, the bending of the whole chain mixes slowly.
    """

    def __init__(
        self,
        loss: Loss,
        level: ResolutionLevel,
        context: Context,
        optimum: Array,
        reads_per_count: float,
    ) -> None:
        bead_count = len(level)
        objective = StructureObjective(loss, level, context)
        objective.update_preconditioner(pack_variables(optimum, loss.alpha))
        self._optimum = optimum
        self._alpha = loss.alpha
        self._reads_per_count = reads_per_count
        self._gradient_objective = objective
        self._energy_objective = objective
        # The rounding errors of the rows are independent.
        if reads_per_count * objective.rounding_error / np.sqrt(bead_count) > _MAX_ROUNDING_ERROR:
            self._energy_objective = StructureObjective(
                loss, level, context, np.float64, approximate=True
            )
        root_curvature = np.sqrt(objective.hessian_diagonal)

        def apply_inverse_hessian(vector: Array) -> Array:
            x = pack_variables((root_curvature * vector.ravel())[:, None], 0)
            return root_curvature * objective.precondition(x)[:bead_count]

        operator = LinearOperator((bead_count, bead_count), apply_inverse_hessian, dtype=np.float64)
        mode_count = min(_SOFT_MODE_COUNT, bead_count)
        basis = np.random.default_rng(0).normal(size=(bead_count, mode_count))
        for _ in range(3):  # Subspace iteration: only the few dominant modes matter.
            basis = np.linalg.qr(operator @ basis)[0]
        eigenvalues, eigenvectors = np.linalg.eigh(basis.T @ (operator @ basis))
        self._soft_modes = basis @ eigenvectors
        self._mode_gains = np.sqrt(np.maximum(eigenvalues, 1))[:, None] - 1
        self._bead_scales = np.sqrt(3 / reads_per_count) / root_curvature[:, None]

    def to_coords(self, x: Array) -> Array:
        """Return the (n, 3) coordinates at `x`."""
        return self._optimum + self._bead_scales * self._amplify_soft_modes(x.reshape(3, -1).T)

    def compute_energy(self, x: Array) -> float:
        variables = pack_variables(self.to_coords(x), self._alpha)
        return self._reads_per_count * self._energy_objective.evaluate(variables)[0]

    def compute_gradient(self, x: Array) -> Array:
        variables = pack_variables(self.to_coords(x), self._alpha)
        gradient = unpack_variables(self._gradient_objective.evaluate(variables)[1])[0][:, :3]
        scaled = self._reads_per_count * self._bead_scales * gradient
        return self._amplify_soft_modes(scaled).T.ravel()

    def _amplify_soft_modes(self, values: Array) -> Array:
        return values + self._soft_modes @ (self._mode_gains * (self._soft_modes.T @ values))


def _get_chains(solutions: Sequence[StructureSolution]) -> list[MarkovChain]:
    return [
        solution.markov_chain for solution in solutions if isinstance(solution, _SampledSolution)
    ]


def _compute_monitors(chain: MarkovChain) -> Array:
    """Return each sample's energy and some long distances, which are the slowest to mix."""
    beads = select_evenly_spaced(chain.samples.shape[1], _MONITORED_BEAD_COUNT)
    return np.column_stack([chain.energies, [pdist(sample[beads]) for sample in chain.samples]])
