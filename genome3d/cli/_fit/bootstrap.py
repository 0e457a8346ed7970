"""``genome3d fit --bootstrap``, with or without ``--replicate``."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from genome3d.cli._fit.config import FitConfig
from genome3d.cli._output import Summary, strip_selector

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from genome3d._data.contacts import ContactMap
    from genome3d._data.structure import Structure


def resolve_replicate_paths(paths: Sequence[str]) -> list[str]:
    """Check before the fit that the replicates exist, and return absolute paths for workers."""
    for path in paths:
        Path(strip_selector(path)).expanduser().stat()
    return [str(Path(path).expanduser().absolute()) for path in paths]


def read_replicates(config: FitConfig, contacts: "ContactMap") -> list["ContactMap"]:
    """Read and preprocess each replicate on the chromosomes of `contacts`."""
    from genome3d.io import read_contacts
    from genome3d.io._loci import encode_chromosomes
    from genome3d.preprocessing._prepare import run_preparation

    replicates = []
    for path in config.replicate_paths:
        library = read_contacts(path, **config.read_options)
        is_shared = encode_chromosomes(contacts.bins, library.bins["chrom"].array) >= 0
        if not is_shared.any():
            raise ValueError(f"{path} has none of the input's chromosomes.")
        library = library.select(is_shared)
        replicates.append(run_preparation(library, **config.preprocessing_options))
    return replicates


def run_bootstrap(
    config: FitConfig,
    estimator: "BaseEstimator",
    prepared: "ContactMap",
    replicates: list["ContactMap"],
) -> tuple["Structure", Summary]:
    """Return a fitted estimator's structure with its uncertainty track, and summary lines."""
    from genome3d.reliability import bootstrap

    result = bootstrap(
        estimator,
        prepared,
        config.n_resamples,
        replicates=replicates,
        prefit=True,
        n_jobs=config.n_jobs,
        random_state=config.seed,
    )
    if replicates:
        sources = f"counting noise, and the difference from {len(replicates)} replicate(s)"
    else:
        sources = "only counting noise; another library will differ by more. Add --replicate"
    summary = {
        "Reproducibility": f"distance Spearman {result.reproducibility:.3f} over "
        f"{config.n_resamples} refits; each bin's uncertainty is in the output",
        "Uncertainty": f"covers {sources}",
        "Intervals": "a .model file keeps the refits, for the confidence intervals of measure",
    }
    return result.structure, summary
