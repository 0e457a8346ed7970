"""The summary that ``genome3d fit`` prints for a bulk map."""

from typing import TYPE_CHECKING

from genome3d._data.contacts import ContactMap
from genome3d._data.structure import Structure
from genome3d._models.structure.objective import ALPHA_RANGE
from genome3d.bins import format_size
from genome3d.cli._fit.config import FitConfig
from genome3d.cli._fit.nucleus_summary import summarize_nucleus
from genome3d.cli._fit.preprocessing_summary import describe_balancing, summarize_preprocessing
from genome3d.cli._output import Summary

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

# A fitted alpha within this distance of a bound is reported as at the bound.
_ALPHA_BOUND_TOLERANCE = 0.02


def summarize_fit(config: FitConfig, estimator: "BaseEstimator", prepared: ContactMap) -> Summary:
    """Describe a fitted estimator, and the preprocessed map that it was fitted to."""
    structure = estimator.structure_
    n_placed = structure.placed.sum()
    status = "converged" if estimator.converged_ else "DID NOT CONVERGE"
    summary = {
        "Method": f"{config.method}, {describe_balancing(prepared)}",
        "Bins": f"{n_placed:,} placed, {len(prepared) - n_placed:,} excluded",
        "Alpha": f"{estimator.alpha_:.3g} ({_describe_alpha_source(config, estimator)})",
        "Fit": f"dSCC {structure.metadata['dscc']:.3f}, {status}",
    }
    summary |= summarize_preprocessing(prepared)
    if prepared.max_separation is not None:
        summary["Band"] = (
            f"only pairs within {format_size(prepared.max_separation)} were measured, so longer "
            "distances and the overall shape are not determined"
        )
    if "radial_description" in structure.metadata:
        summary["Radial positions"] = structure.metadata["radial_description"]
    if structure.ensemble is not None:
        is_ploidy_explicit = "ploidy" in config.estimator_options
        summary |= summarize_nucleus(
            structure, estimator.ploidy_, is_ploidy_explicit=is_ploidy_explicit
        )
    if "constraints" in config.estimator_options:
        summary["Constraints"] = f"all met by one structure, in {structure.metadata['units']}"
    return summary


def _describe_alpha_source(config: FitConfig, estimator: "BaseEstimator") -> str:
    if config.alpha == "cv":
        return "chosen by held-out reads"
    if estimator.alpha_ == estimator.alpha:
        return "fixed"
    if any(abs(estimator.alpha_ - bound) < _ALPHA_BOUND_TOLERANCE for bound in ALPHA_RANGE):
        return "at its bound, not fitted"
    return "fitted"


def describe_output(config: FitConfig, structure: Structure, *, saves_model: bool) -> Summary:
    """Say what the output of a Gaussian population holds. Other fits need no such line."""
    count_model = structure.count_model
    if count_model is None or not count_model.is_population or structure.ensemble is not None:
        return {}
    if config.n_conformations:
        description = (
            f"{config.n_conformations:,} Gaussian conformations. They have no excluded volume and "
            "no envelope, so beads may overlap"
        )
        if "radial_source" in structure.metadata:
            description += "; --method nucleus gives physical, diploid ones"
    elif saves_model:
        description = "the population model, for `measure`, and its consensus embedding, for `view`"
    else:
        description = (
            "the consensus embedding, which is for figures. To measure distances, write a .model "
            "file; --cells samples conformations"
        )
    return {"Output": description}
