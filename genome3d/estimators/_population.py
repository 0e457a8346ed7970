"""The estimator of the Gaussian population model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from genome3d._data.contacts import compute_band_positions
from genome3d._data.count_model import CountModel
from genome3d._models.bulk import BulkModel
from genome3d._models.population.model import GaussianPopulationModel
from genome3d._models.radial import Centromeres, RadialTrack
from genome3d._models.structure.losses import PoissonLoss
from genome3d._models.structure.methods.poisson import PoissonMethod
from genome3d._typing import Array, Seed
from genome3d.bins import find_region_bins
from genome3d.constraints import as_constraints
from genome3d.estimators._iterative import SolverEstimator
from genome3d.estimators._poisson import PoissonModel

BinSelection: TypeAlias = str | Sequence[str] | slice | ArrayLike | None


@dataclass(eq=False, repr=False)
class PopulationModel(SolverEstimator):
    """The default of ``genome3d fit``: the population of conformations that a bulk map averages.

    Each conformation is a Gaussian chain; see `genome3d.CountModel`. `mean_distances`, `sample`,
    `predict_contacts` and `score` describe the population. `coords_` is only an embedding of its
    mean distances, and resembles no single conformation. Raw counts first go through
    `genome3d.preprocessing.prepare`. Here `tol` bounds the change in the log of the distances.

    Constraints bound the coordinates of one structure, which a Gaussian population cannot obey.
    With them, this fits the structure of `PoissonModel`, and all results describe it. The default
    `alpha` is then replaced by that estimator's, and `circular` by that of `ChainLength`.

    Parameters
    ----------
    alpha : float
        Negative: counts decay with the RMS distance to this power.
    fit_alpha : bool
        Whether to optimize `alpha`. It is weakly identified, and on deep maps it reaches -8.
    fit_bias : "auto" or bool
        Refit each bin's bias: with "auto" by about 2%, and with True by about 20%. Biases that
        `prepare` estimated are first corrected along the chain. False keeps all biases fixed.
    anchor : "auto" or float
        The spring constant that ties the embedding to the population's principal axes, relative
        to the curvature of a bead's pairs. "auto" is 0.015 for a real chromosome, and for a genome
        a fraction of the pull of its trans pairs. 0 frees the embedding, and 100 gives those axes.
        It does not affect the population.
    circular : bool or sequence of str
        All chromosomes, or the named ones, are rings.
    radial_track : path or array of shape (n_bins,), optional
        A measurement that sets the radial order of a genome's bins, such as lamin DamID or GPSeq,
        in place of the trans contacts. High values are peripheral, unless the path ends in
        ``::central`` or names GPSeq.
    centromeres : path or DataFrame, optional
        BED intervals. They state that the nucleus has a Rabl configuration.
    {shared}
    sharpening_ : float
        The embedding represents the mean distances within chromosomes to this power.
    spread_ : float
        The length that is added in quadrature to embedded distances between chromosomes, in the
        units of `coords_`; 0 for one chromosome, and for a genome that is embedded as a nucleus.

    Examples
    --------
    >>> from genome3d.datasets import make_genome, simulate_counts
    >>> model = PopulationModel().fit(simulate_counts(make_genome([120, 80])))
    >>> model.coords_.shape, model.mean_distances("chr2").shape, model.sample(10).shape
    ((200, 3), (80, 80), (10, 200, 3))
    """

    alpha: float = GaussianPopulationModel.alpha
    fit_alpha: bool = GaussianPopulationModel.fit_alpha
    fit_bias: bool | str = GaussianPopulationModel.fit_bias
    anchor: float | str = GaussianPopulationModel.anchor
    circular: bool | Sequence[str] = GaussianPopulationModel.circular
    radial_track: RadialTrack = field(default=None, kw_only=True)
    centromeres: Centromeres = field(default=None, kw_only=True)
    tol: float = field(default=GaussianPopulationModel.tol, kw_only=True)

    def mean_distances(self, region: BinSelection = None, other: BinSelection = None) -> Array:
        """Compute the RMS distances over the population.

        Parameters
        ----------
        region : str, sequence of str, or bin indices, optional
            The rows, such as ``"chr2:10Mb-20Mb"``. By default, all bins.
        other : str, sequence of str, or bin indices, optional
            The columns. By default, `region`.

        Returns
        -------
        array of shape (n_rows, n_columns)
            NaN for excluded bins, and for pairs beyond the band of a banded map. The median
            distance between consecutive bins is 1. With constraints, they are those of `coords_`.
        """
        count_model = self._get_count_model()
        rows = self._resolve_bins(region)
        columns = rows if other is None else self._resolve_bins(other)
        if not count_model.is_population:
            count_model = replace(count_model, wobble=np.zeros(len(count_model)))
        squared_distances = count_model.squared_matrix(rows, columns)
        band = self.structure_.metadata.get("max_separation")
        if band is not None:
            positions, cutoff = compute_band_positions(self.structure_.bins, band)
            for row, position in zip(squared_distances, positions[rows], strict=True):
                row[np.abs(positions[columns] - position) > cutoff] = np.nan
        return np.sqrt(squared_distances, out=squared_distances)

    def sample(
        self, n_cells: int = 1, random_state: Seed = 0, *, region: BinSelection = None
    ) -> Array:
        """Sample conformations. They have no excluded volume, so their beads may overlap.

        Parameters
        ----------
        n_cells : int
            The number of conformations.
        random_state : int, Generator or None
        region : str, sequence of str, or bin indices, optional
            As for `mean_distances`.

        Returns
        -------
        array of shape (n_cells, n_bins, 3)
            In the units of `mean_distances`, with NaN for excluded bins.
        """
        if not isinstance(n_cells, int | np.integer) or n_cells < 1:
            raise ValueError(f"`n_cells` must be an integer of at least 1, not {n_cells!r}.")
        count_model = self._get_count_model().select(self._resolve_bins(region))
        if not count_model.is_population:
            raise ValueError("A fit with `constraints` is one structure, so it cannot be sampled.")
        return count_model.sample(n_cells, random_state)

    @property
    def sharpening_(self) -> float:
        return self.alpha_ / self._get_embedding_parameters()["alpha"]

    @property
    def spread_(self) -> float:
        return self._get_embedding_parameters()["spread"]

    def _make_model(self) -> BulkModel[Any]:
        population = self._instantiate(GaussianPopulationModel)
        if not as_constraints(self.constraints):
            return population
        population.validate()
        if self.radial_track is not None or self.centromeres is not None:
            raise ValueError(
                "`radial_track` and `centromeres` do not apply to a fit with `constraints`. Use a "
                "Tether constraint to place a locus."
            )
        alpha = PoissonModel.alpha if self.alpha == GaussianPopulationModel.alpha else self.alpha
        loss = PoissonLoss(float(alpha), bool(self.fit_alpha))
        fit_bias = self.fit_bias != "auto" and bool(self.fit_bias)
        return self._instantiate(PoissonMethod, loss=loss, fit_bias=fit_bias, normalize="auto")

    def _get_embedding_parameters(self) -> dict[str, float]:
        """Return the alpha and the trans offset that relate `coords_` to the counts."""
        metadata = self.structure_.metadata
        return metadata.get("picture", metadata)

    def _get_count_model(self) -> CountModel:
        check_is_fitted(self)
        assert self.structure_.count_model is not None
        return self.structure_.count_model

    def _resolve_bins(self, selection: BinSelection) -> Array:
        """Convert region strings or a NumPy index to an array of bin indices."""
        bins = self.structure_.bins
        if selection is None:
            return np.arange(len(bins))
        if isinstance(selection, slice):
            return np.arange(len(bins))[selection]
        items = np.atleast_1d(selection)
        if len(items) == 0:
            return np.arange(0)
        if all(isinstance(item, str) for item in items):
            return np.concatenate([find_region_bins(bins, str(region)) for region in items])
        return np.arange(len(bins))[items]
