"""The reconstruction methods, as scikit-learn estimators."""

from genome3d.estimators._cells.diploid import DiploidModel as DiploidModel
from genome3d.estimators._cells.single import SingleCellModel as SingleCellModel
from genome3d.estimators._contact_threshold import ContactThresholdModel
from genome3d.estimators._mds import MetricMDS, NonMetricMDS
from genome3d.estimators._nucleus import NucleusModel as NucleusModel
from genome3d.estimators._poisson import NegativeBinomialModel, PoissonModel
from genome3d.estimators._population import PopulationModel
from genome3d.estimators._posterior import PosteriorSampler
from genome3d.estimators._searching import ChromSDE, LorentzianMDS, MaxLikelihood3D
from genome3d.estimators._shortest_path import ShortestPathMDS

# The methods for an ordinary bulk map, which are interchangeable.
__all__ = [
    "ChromSDE",
    "ContactThresholdModel",
    "LorentzianMDS",
    "MaxLikelihood3D",
    "MetricMDS",
    "NegativeBinomialModel",
    "NonMetricMDS",
    "PoissonModel",
    "PopulationModel",
    "PosteriorSampler",
    "ShortestPathMDS",
]
