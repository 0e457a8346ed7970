"""Base classes of the estimators that run a solver on a bulk map."""

from dataclasses import dataclass
from typing import ClassVar, TypeVar

from genome3d._models.structure.losses import Loss
from genome3d._models.structure.model import StructureModel
from genome3d._typing import PathLike
from genome3d.constraints import ConstraintSpec
from genome3d.estimators._base import MultiStartEmbedder, StructureEstimator

MethodT = TypeVar("MethodT", bound=StructureModel)

_NORMALIZE_DOC = """\
    normalize : "auto", "ice", "scn" or "none"
        "auto" passes raw counts with biases through `genome3d.preprocessing.prepare`, as
        ``genome3d fit`` does. The biases are shrunk by their evidence, so normalized maps and
        simulations without biases are fitted as they are. "ice" and "scn" always balance, and
        "none" never does.
"""
_SHARED_DOC = """\
    init : "auto", "random", array of shape (n, 3) or Structure
        "auto" goes from coarse to fine through a fourth dimension. "random" is the papers'
        initialization. An array or a Structure, of any resolution, is a warm start.
    n_init : int
        Independent initializations. The best is kept, and all are in `ensemble_`.
    max_iter : int
        Iterations on the method's own loss, after the initialization.
    tol : float
        Stop when five iterations move the beads by less than this fraction of the radius of
        gyration.
    constraints : list of constraints, "yeast" or path of a TOML file, optional
        See `genome3d.constraints`. They need IPOPT, and give the coordinates their units and frame.
    solver : "auto", "lbfgs" or "ipopt"
        "auto" is IPOPT with constraints, and L-BFGS without.
    unplaced : "nan" or "interpolate"
        What bins without contacts get: NaN, or a point on the chain between their neighbors.
    checkpoint : path, optional
        A directory in which each finished level is saved, so that the same fit can resume.
    n_threads : int, optional
        Kernel threads, by default all usable cores. The result does not depend on it.
    n_jobs : int, optional
        Initializations that run at once, through joblib.
    random_state : int, Generator or None
    verbose : int
        1 shows a progress bar, and 2 also IPOPT's log.

    Attributes
    ----------
    coords_ : array of shape (n_bins, 3)
        One row for each input bin. Without constraints, the median bond length is 1. The
        map cannot tell a structure from its mirror image.
    structure_ : Structure
    ensemble_ : array of shape (n_init, n_bins, 3)
        The result of every initialization, aligned to `coords_` unless there are constraints.
    alpha_, beta_ : float
        The transfer function; see `predict_contacts`.
    bias_ : array of shape (n_bins,)
        The biases of the fitted model.
    loss_ : float
        The final value of the objective. It compares fits of one method and alpha to one map.
    n_iter_ : int
    converged_ : bool
"""


@dataclass(eq=False, repr=False, kw_only=True)
class SolverEstimator(MultiStartEmbedder, StructureEstimator):
    """An estimator of a bulk map with a choice of solver, constraints and checkpoints."""

    solver: str = "auto"
    constraints: ConstraintSpec = None
    checkpoint: PathLike | None = None

    _shared_doc: ClassVar = _SHARED_DOC


@dataclass(eq=False, repr=False, kw_only=True)
class IterativeEstimator(SolverEstimator):
    """One structure that minimizes the loss of `make_loss`, which a subclass supplies.

    Parameters
    ----------
    {shared}
    """

    normalize: str = StructureModel.normalize

    _shared_doc: ClassVar = _NORMALIZE_DOC + _SHARED_DOC

    def make_loss(self) -> Loss:
        """Build the loss from the estimator's parameters.

        Returns
        -------
        Loss
            The loss at the given alpha, or at the first one to try.
        """
        raise NotImplementedError

    def _make_model(self) -> StructureModel:
        return self._instantiate_method(StructureModel)

    def _instantiate_method(self, method_type: type[MethodT], **arguments: object) -> MethodT:
        loss = self.make_loss()
        return self._instantiate(method_type, loss=loss, fit_alpha=loss.fit_alpha, **arguments)
