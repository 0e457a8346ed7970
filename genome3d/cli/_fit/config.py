"""The configuration of ``genome3d fit``, and the estimator that it describes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import genome3d
from genome3d.cli._fit.options import PARAMETER_BY_OPTION
from genome3d.cli._options import Options, format_flag

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

# Each method's estimator class and fixed parameters. Classes are named, so --help imports none.
METHODS: dict[str, tuple[str, Options]] = {
    "population": ("PopulationModel", {}),
    "nucleus": ("NucleusModel", {}),
    "cell": ("SingleCellModel", {}),
    "poisson": ("PoissonModel", {}),
    "nb": ("NegativeBinomialModel", {}),
    "3dmax": ("MaxLikelihood3D", {}),
    "3dmax1": ("MaxLikelihood3D", {"solver": "adagrad"}),
    "mds1": ("MetricMDS", {"weighted": False}),
    "mds2": ("MetricMDS", {}),
    "nmds": ("NonMetricMDS", {}),
    "shrec3d": ("ShortestPathMDS", {}),
    "lordg": ("LorentzianMDS", {}),
    "chromsde": ("ChromSDE", {}),
    "mogen": ("ContactThresholdModel", {}),
}
# The default of --method.
DEFAULT_METHOD = "population"
# The methods that take --cells.
_SAMPLING_METHODS = (DEFAULT_METHOD, "nucleus")


@dataclass(frozen=True, kw_only=True)
class FitConfig:
    """How each map is read, preprocessed and fitted. It is pickled for worker processes.

    Attributes
    ----------
    method : str
        A key of METHODS.
    alpha : str
        A number, ``"auto"`` or ``"cv"``.
    estimator_options, preprocessing_options, read_options : dict
        The options that are set, by name.
    n_conformations, n_resamples : int
        The values of --cells and --bootstrap; 0 if unset.
    replicate_paths : sequence of str
        The absolute paths of --replicate.
    n_jobs : int
        -1 on a Dask cluster.
    scheduler : str or None
        The address of that cluster, if this process may send work to it.
    """

    method: str = DEFAULT_METHOD
    diploid: bool = False
    alpha: str = "auto"
    estimator_options: Options = field(default_factory=dict)
    preprocessing_options: Options = field(default_factory=dict)
    read_options: Options = field(default_factory=dict)
    per_chromosome: bool = False
    n_conformations: int = 0
    n_resamples: int = 0
    replicate_paths: Sequence[str] = ()
    seed: int = 0
    n_jobs: int = 1
    scheduler: str | None = None

    @property
    def is_bulk(self) -> bool:
        """Whether the fit is neither of a single cell nor of both homologs."""
        return not self.diploid and self.method != "cell"

    @property
    def uses_cluster(self) -> bool:
        """Whether --scheduler is set."""
        return self.n_jobs == -1

    @property
    def estimator_name(self) -> str:
        """The name of the estimator's class."""
        if self.diploid and self.method != "cell":
            return "DiploidModel"
        if self.method == DEFAULT_METHOD and "constraints" in self.estimator_options:
            return "PoissonModel"
        class_name, _ = METHODS[self.method]
        return class_name

    def make_estimator(self) -> "BaseEstimator":
        """Build the estimator. Raise ValueError for options that do not apply to it."""
        _, fixed_parameters = METHODS[self.method]
        method_flag = f"--method {self.method}"
        if self.diploid and self.method != "cell":
            if self.method not in (DEFAULT_METHOD, "poisson"):
                raise ValueError(f"--diploid does not apply to {method_flag}.")
            method_flag = "--diploid"
        elif self.method == DEFAULT_METHOD and "constraints" in self.estimator_options:
            method_flag = "a fit with --constraints, which is one structure"
        estimator = self._get_estimator_type()(**fixed_parameters)
        unsupported_flags = self._list_unsupported_flags(estimator)
        if unsupported_flags:
            raise ValueError(f"{unsupported_flags[0]} does not apply to {method_flag}.")

        if "constraints" in self.estimator_options and "solver" in fixed_parameters:
            estimator.set_params(solver="auto")  # The paper's optimizer supports no constraints.
        estimator.set_params(**self._collect_parameters(estimator.get_params()))
        estimator._validate_parameters()
        return estimator

    def _get_estimator_type(self) -> type:
        """Return the estimator class. Only refits need the default method's scikit-learn class."""
        if self.estimator_name != "PopulationModel" or self.n_resamples or self.alpha == "cv":
            return getattr(genome3d, self.estimator_name)
        from genome3d.cli._fit.default_method import PopulationRunner

        return PopulationRunner

    def _list_unsupported_flags(self, estimator: "BaseEstimator") -> list[str]:
        """Return the flags that are set, but do not apply to `estimator`."""
        flags = []
        if not self.is_bulk:
            normalize = self.preprocessing_options.get("normalize", "none")
            is_set_by_flag = {
                "--bootstrap": self.n_resamples > 0,
                "--alpha cv": self.alpha == "cv",
                "--normalize": normalize not in ("auto", "none"),
                "--copy-number": "copy_number" in self.preprocessing_options,
            }
            flags += [flag for flag, is_set in is_set_by_flag.items() if is_set]
        if self.method == "nucleus":
            is_set_by_flag = {
                "--bootstrap": self.n_resamples > 0,
                "--alpha cv": self.alpha == "cv",
                "--per-chromosome": self.per_chromosome,
                "--constraints": "constraints" in self.estimator_options,
            }
            flags += [flag for flag, is_set in is_set_by_flag.items() if is_set]
        parameters = estimator.get_params()
        for option in self.estimator_options:
            if PARAMETER_BY_OPTION.get(option, option) not in parameters:
                flags.append(format_flag(option))
        is_one_structure = self.diploid or "constraints" in self.estimator_options
        if self.n_conformations and (is_one_structure or self.method not in _SAMPLING_METHODS):
            flags.append("--cells")
        return flags

    def _collect_parameters(self, defaults: Options) -> Options:
        """Return the parameters to set on an estimator whose current ones are `defaults`."""
        parameters = {
            PARAMETER_BY_OPTION.get(option, option): value
            for option, value in self.estimator_options.items()
        }
        # With --alpha auto, the default method keeps its own default, and the others fit alpha.
        fit_alpha = self.alpha == "auto" and (
            self.method not in (DEFAULT_METHOD, "nucleus") or defaults.get("fit_alpha")
        )
        optional = {"random_state": self.seed, "n_jobs": self.n_jobs, "fit_alpha": fit_alpha}
        parameters |= {name: value for name, value in optional.items() if name in defaults}
        if self.method == "nucleus":
            parameters["n_cells"] = self.n_conformations or defaults["n_cells"]
            parameters["scheduler"] = self.scheduler
        if self.alpha not in ("auto", "cv"):
            try:
                parameters["alpha"] = float(self.alpha)
            except ValueError:
                raise ValueError(f"--alpha is a number, auto or cv, not {self.alpha!r}.") from None
        return parameters
