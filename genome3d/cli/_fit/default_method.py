"""The default method without scikit-learn, whose import takes longer than a small fit."""

from dataclasses import fields, replace
from typing import Any, Self

from genome3d._data.contacts import ContactMap
from genome3d._fitting.driver import fit_model
from genome3d._models.population.model import GaussianPopulationModel
from genome3d.cli._options import Options

# The fields of the model that are not parameters of `genome3d.PopulationModel`.
_INTERNAL_FIELDS = ("name", "parameters", "normalize", "search_alpha")


class PopulationRunner:
    """The part of `genome3d.PopulationModel` that a fit without refits uses."""

    def __init__(self) -> None:
        self._model = GaussianPopulationModel(name="PopulationModel")

    @property
    def alpha(self) -> float:
        """The parameter `alpha`."""
        return self._model.alpha

    def get_params(self) -> Options:
        """Return the parameters, sorted by name as in scikit-learn."""
        names = sorted({field.name for field in fields(self._model)} - set(_INTERNAL_FIELDS))
        return {name: getattr(self._model, name) for name in names}

    def set_params(self, **parameters: Any) -> Self:
        """Replace parameters by name."""
        self._model = replace(self._model, **parameters)
        return self

    def fit(self, contacts: ContactMap) -> Self:
        """Fit the model, and set the estimator's fitted attributes."""
        model = replace(self._model, parameters=self.get_params())
        vars(self).update(fit_model(model, contacts).attributes)
        return self

    def _validate_parameters(self) -> None:
        self._model.validate()
