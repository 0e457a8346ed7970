"""Preprocessing and fitting one map."""

from genome3d import _progress
from genome3d._data.contacts import ContactMap
from genome3d._data.diploid import DiploidContacts
from genome3d._data.structure import Structure
from genome3d.cli._cells import fit_homologs
from genome3d.cli._fit.bootstrap import read_replicates, run_bootstrap
from genome3d.cli._fit.config import FitConfig
from genome3d.cli._fit.summary import summarize_fit
from genome3d.cli._output import Summary
from genome3d.metrics import SUMMARY_PAIRS, dscc
from genome3d.preprocessing._prepare import run_preparation


class RefitError(Exception):
    """The refits of --bootstrap raised `error`, after the fit gave `structure` and `summary`."""

    def __init__(self, error: Exception, structure: Structure, summary: Summary) -> None:
        super().__init__(error, structure, summary)
        self.error = error
        self.structure = structure
        self.summary = summary


def fit_map(config: FitConfig, contacts: ContactMap | DiploidContacts) -> tuple[Structure, Summary]:
    """Preprocess and fit a map; return the structure and the lines of its summary."""
    estimator = config.make_estimator()
    if not config.is_bulk or isinstance(contacts, DiploidContacts):
        return fit_homologs(estimator, contacts)
    if config.n_resamples:
        contacts.require_reads("--bootstrap")
    _progress.add_steps(1)
    with _progress.run_step("Preprocessing"):
        prepared = run_preparation(contacts, **config.preprocessing_options)
    replicates = read_replicates(config, contacts)

    if config.alpha == "cv":
        from genome3d.model_selection import select_by_reads

        selection = select_by_reads(
            estimator, prepared, n_jobs=config.n_jobs, random_state=config.seed
        )
        estimator = selection.best_estimator
    else:
        estimator.fit(prepared)
    # A file of conformations has no embedding from which `report` could compute it again.
    correlation = dscc(prepared, estimator.coords_, max_pairs=SUMMARY_PAIRS)
    estimator.structure_.metadata["dscc"] = correlation
    summary = summarize_fit(config, estimator, prepared)
    if not config.n_resamples:
        return estimator.structure_, summary
    try:
        structure, bootstrap_summary = run_bootstrap(config, estimator, prepared, replicates)
    except Exception as error:  # Each backend has its own exception for a killed worker.
        failure_summary = summary | {"Uncertainty": "none, because the refits failed"}
        raise RefitError(error, estimator.structure_, failure_summary) from error
    return structure, summary | bootstrap_summary
