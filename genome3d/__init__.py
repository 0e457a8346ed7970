"""3D genome structures from Hi-C contact maps."""

from typing import TYPE_CHECKING

from genome3d._lazy import make_lazy_loader

if TYPE_CHECKING:
    from genome3d._data.contacts import ContactMap as ContactMap
    from genome3d._data.count_model import CountModel as CountModel
    from genome3d._data.diploid import DiploidContacts as DiploidContacts
    from genome3d._data.ensemble import NucleusEnsemble as NucleusEnsemble
    from genome3d._data.structure import Structure as Structure
    from genome3d.estimators import *  # noqa: F403
    from genome3d.estimators import DiploidModel as DiploidModel
    from genome3d.estimators import NucleusModel as NucleusModel
    from genome3d.estimators import SingleCellModel as SingleCellModel

__version__ = "0.1.0"

# Loaded on first use, so that `genome3d --help` does not wait for scikit-learn and Numba.
_SUBMODULES = {
    "ContactMap": "_data.contacts",
    "CountModel": "_data.count_model",
    "DiploidContacts": "_data.diploid",
    "NucleusEnsemble": "_data.ensemble",
    "Structure": "_data.structure",
    "ChromSDE": "estimators",
    "ContactThresholdModel": "estimators",
    "DiploidModel": "estimators",
    "LorentzianMDS": "estimators",
    "MaxLikelihood3D": "estimators",
    "MetricMDS": "estimators",
    "NegativeBinomialModel": "estimators",
    "NonMetricMDS": "estimators",
    "NucleusModel": "estimators",
    "PoissonModel": "estimators",
    "PopulationModel": "estimators",
    "PosteriorSampler": "estimators",
    "ShortestPathMDS": "estimators",
    "SingleCellModel": "estimators",
}
__all__ = list(_SUBMODULES)
__getattr__, __dir__ = make_lazy_loader(__name__, _SUBMODULES)
