"""The estimator of physical conformations of a whole nucleus."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from genome3d._data.ensemble import NucleusEnsemble
from genome3d._models.nucleus.distances import compute_squared_matrix
from genome3d._models.nucleus.model import NucleusEnsembleModel
from genome3d._typing import Array, Seed
from genome3d.bins import get_chromosome_codes
from genome3d.estimators._population import BinSelection, PopulationModel


class _NucleusAttributes:
    """The types of the attributes that a fit of the nucleus adds."""

    conformations_: Array
    bead_bins_: Array
    bead_copies_: Array
    ploidy_: int


@dataclass(eq=False, repr=False, kw_only=True)
class NucleusModel(_NucleusAttributes, PopulationModel):
    """Physical conformations of a whole nucleus, whose contacts together reproduce a bulk map.

    Each copy of a chromosome is a chain of beads with excluded volume, inside a nuclear envelope.
    The fit starts with that of `PopulationModel`, and takes its parameters too, except for
    `constraints`. That population supplies `coords_`, `transform`, `predict_contacts` and `score`.
    `conformations_`, `mean_distances` and `sample` describe the physical ensemble.

    Parameters
    ----------
    n_cells : int
        The number of conformations. Fewer than 24 are taken from a fit of 24.
    ploidy : "auto" or int
        The number of copies of most of the genome. "auto" is 1 for a genome under 60 Mb, such as
        a yeast's, and otherwise 2. It multiplies the relative copy numbers of the preprocessed
        map, so a male has one X and one Y.
    nuclear_radius : float or array of shape (3,), optional
        The radius of the nucleus in nm, or the semi-axes of an ellipsoid along x, y and z. By
        default, the nucleus is a sphere of radius 1.
    scheduler : str, optional
        The address of a Dask scheduler, among whose workers the conformations are divided. The
        result does not depend on it.

    Attributes
    ----------
    conformations_ : float32 array of shape (n_cells, n_beads, 3)
        Centered on the nucleus. They are in nm given `nuclear_radius`, and otherwise in nuclear
        radii.
    bead_bins_ : int array of shape (n_beads,)
        Each bead's row of the input. A diploid bin has two beads. A bin that preprocessing masked
        takes up space, but its beads are omitted unless `unplaced` is "interpolate".
    bead_copies_ : int array of shape (n_beads,)
        Each bead's homolog, numbered from 0. The numbers do not denote parents.
    ploidy_ : int
    coords_ : array of shape (n_bins, 3)
        The consensus embedding of `PopulationModel`, with a median bond length of 1.
    structure_ : Structure
        Its `ensemble` holds the conformations, so a .model file stores them.

    Examples
    --------
    >>> from genome3d.datasets import make_genome, simulate_counts
    >>> contacts = simulate_counts(make_genome([20, 15, 15]))
    >>> model = NucleusModel(n_cells=10, ploidy=2, nuclear_radius=5000).fit(contacts)
    >>> len(model.conformations_), model.mean_distances("chr2").shape
    (10, (15, 15))
    """

    n_cells: int = NucleusEnsembleModel.n_cells
    ploidy: int | str = NucleusEnsembleModel.ploidy
    nuclear_radius: float | ArrayLike | None = None
    scheduler: str | None = None

    def mean_distances(self, region: BinSelection = None, other: BinSelection = None) -> Array:
        """Compute the RMS distances over the conformations.

        Two bins of one chromosome are measured on the same homolog. Bins of different chromosomes
        are measured on all combinations of homologs.

        Parameters
        ----------
        region : str, sequence of str, or bin indices, optional
            The rows, such as ``"chr2:10Mb-20Mb"``. By default, all bins.
        other : str, sequence of str, or bin indices, optional
            The columns. By default, `region`.

        Returns
        -------
        array of shape (n_rows, n_columns)
            In the units of `conformations_`, with NaN for bins without beads.
        """
        ensemble = self._get_ensemble()
        rows = self._resolve_bins(region)
        columns = rows if other is None else self._resolve_bins(other)
        chromosomes = get_chromosome_codes(self.structure_.bins)
        squared_distances = compute_squared_matrix(ensemble, chromosomes, rows, columns)
        return np.sqrt(squared_distances, out=squared_distances)

    def sample(
        self, n_cells: int = 1, random_state: Seed = 0, *, region: BinSelection = None
    ) -> Array:
        """Select some of the fitted conformations at random, without replacement.

        Parameters
        ----------
        n_cells : int
            The number of conformations, at most that of the fit.
        random_state : int, Generator or None
        region : str, sequence of str, or bin indices, optional
            Keep only the beads of these bins, in the order of `bead_bins_`.

        Returns
        -------
        array of shape (n_cells, n_beads, 3)
            In the units of `conformations_`.
        """
        ensemble = self._get_ensemble()
        if not isinstance(n_cells, int | np.integer) or not 1 <= n_cells <= len(ensemble):
            raise ValueError(
                f"`n_cells` must be an integer from 1 to the {len(ensemble):,} fitted "
                f"conformations, not {n_cells!r}."
            )
        indices = np.random.default_rng(random_state).choice(len(ensemble), n_cells, replace=False)
        is_selected = np.isin(ensemble.bead_bins, self._resolve_bins(region))
        return ensemble.conformations[np.ix_(indices, is_selected)]

    def _make_model(self) -> NucleusEnsembleModel:
        return self._instantiate(NucleusEnsembleModel)

    def _get_ensemble(self) -> NucleusEnsemble:
        check_is_fitted(self)
        assert self.structure_.ensemble is not None
        return self.structure_.ensemble
