"""Hamiltonian Monte Carlo, and the split R-hat convergence diagnostic."""

from typing import NamedTuple, Protocol

import numpy as np

from genome3d._typing import Array

_TARGET_ACCEPTANCE = 0.7  # The acceptance probability to which warm-up adapts the step size.
_ADAPTATION_DECAY = 0.6  # The exponent of the Robbins-Monro schedule of that adaptation.
_STEP_JITTER = (0.5, 1.5)  # The range of the random factor on each trajectory's step size.


class Density(Protocol):
    """An unnormalized probability density."""

    def compute_energy(self, x: Array, /) -> float:
        """Return the negative log density, up to a constant."""

    def compute_gradient(self, x: Array, /) -> Array:
        """Return the energy's gradient. It affects only the proposals, so it may be approximate."""


class MarkovChain(NamedTuple):
    """Samples of shape (n_samples, *x.shape), their energies, and the fraction accepted."""

    samples: Array
    energies: Array
    acceptance_rate: float


def sample_hmc(
    density: Density,
    x: Array,
    n_steps: int,
    n_samples: int,
    n_warmup: int,
    rng: np.random.Generator,
) -> MarkovChain:
    """Draw one sample per trajectory of `n_steps` leapfrog steps.

    The first `n_warmup` trajectories adapt the step size and are discarded. All variables have
    unit mass, so they should be scaled to a standard deviation of about 1.
    """
    samples = np.empty((n_samples, *x.shape))
    energies = np.empty(n_samples)
    energy = density.compute_energy(x)
    gradient = density.compute_gradient(x)
    mean_step_size = float(x.size**-0.25)
    accepted_count = 0
    for sample_index in range(-n_warmup, n_samples):
        # A random step size lets the chain leave regions of high curvature, and avoids resonance.
        step_size = mean_step_size * rng.uniform(*_STEP_JITTER)
        momentum = rng.normal(size=x.shape)
        initial_hamiltonian = energy + np.vdot(momentum, momentum) / 2
        proposal = x
        proposal_gradient = gradient
        with np.errstate(all="ignore"):  # A divergent trajectory is rejected below.
            for _ in range(n_steps):
                momentum -= step_size / 2 * proposal_gradient
                proposal = proposal + step_size * momentum
                proposal_gradient = density.compute_gradient(proposal)
                momentum -= step_size / 2 * proposal_gradient
            proposal_energy = density.compute_energy(proposal)
            log_ratio = initial_hamiltonian - proposal_energy - np.vdot(momentum, momentum) / 2
        probability = float(np.exp(min(log_ratio, 0))) if np.isfinite(log_ratio) else 0.0
        is_accepted = rng.random() < probability
        if is_accepted:
            x = proposal
            energy = proposal_energy
            gradient = proposal_gradient
        if sample_index < 0:
            damping = (sample_index + n_warmup + 1) ** _ADAPTATION_DECAY
            mean_step_size *= np.exp(2 * (probability - _TARGET_ACCEPTANCE) / damping)
        else:
            samples[sample_index] = x
            energies[sample_index] = energy
            accepted_count += is_accepted
    return MarkovChain(samples, energies, accepted_count / n_samples)


def compute_split_r_hat(draws: Array) -> Array:
    """Return the Gelman-Rubin statistic of half chains, for `draws` of shape (chains, draws, ...).

    It is near 1 if all halves sample the same distribution, and infinite if they are constant.
    """
    half_length = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :half_length], draws[:, -half_length:]])
    within_variance = halves.var(axis=1, ddof=1).mean(axis=0)
    between_variance = halves.mean(axis=1).var(axis=0, ddof=1)
    variance_ratio = np.full_like(within_variance, np.inf)
    np.divide(between_variance, within_variance, out=variance_ratio, where=within_variance > 0)
    return np.sqrt(1 - 1 / half_length + variance_ratio)
