"""Samples from the posteriors of BACH and MCMC5C."""

from dataclasses import dataclass, field

from genome3d._models.structure.losses import Loss, PoissonLoss
from genome3d._models.structure.methods.posterior import GaussianLoss, PosteriorMethod
from genome3d.constraints import ConstraintSpec
from genome3d.estimators._iterative import IterativeEstimator


@dataclass(eq=False, repr=False)
class PosteriorSampler(IterativeEstimator):
    """Sample structures by Hamiltonian Monte Carlo, under a flat prior on the coordinates.

    The samples show how well the reads determine the structure, not how cells differ. Each of
    the `n_init` initializations is optimized and then runs a chain, at its optimum's alpha and
    beta.
    `coords_` is the best optimum. These attributes describe the samples:

    - `ensemble_`, of shape (n_init * n_samples, n_bins, 3), aligned to `coords_`;
    - the track ``posterior_spread`` of `structure_`, each bead's RMS distance from its mean;
    - `acceptance_rate_`;
    - `r_hat_`, the largest split R-hat of the likelihood and of the distances between eight
      beads along the chain. Above 1.2, `fit` warns and `converged_` is false.

    Parameters
    ----------
    alpha, fit_alpha
        As in `PoissonModel`. This estimator takes no constraints.
    likelihood : "poisson" or "gaussian"
        BACH's, or MCMC5C's: a count is normal around the same mean, with variance count + 10.
    n_samples, n_warmup : int
        Trajectories per chain that are kept, and that tune the step before those.
    n_steps : int
        Leapfrog steps per trajectory.
    {shared}

    Examples
    --------
    >>> from genome3d.datasets import make_globule, simulate_counts
    >>> PosteriorSampler().fit(simulate_counts(make_globule(60))).ensemble_.shape
    (100, 60, 3)
    """

    alpha: float = -3.0
    fit_alpha: bool = False
    likelihood: str = "poisson"
    n_samples: int = 100
    n_warmup: int = 30
    n_steps: int = 50
    constraints: ConstraintSpec = field(default=None, init=False)

    def make_loss(self) -> Loss:
        self._validate_choice("likelihood", "poisson", "gaussian")
        loss_type = GaussianLoss if self.likelihood == "gaussian" else PoissonLoss
        return loss_type(self._validate_alpha(sign=-1), self._validate_flag("fit_alpha"))

    def _make_model(self) -> PosteriorMethod:
        return self._instantiate_method(PosteriorMethod)
