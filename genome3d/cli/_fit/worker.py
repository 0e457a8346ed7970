"""Running one task, possibly in another process."""

import time
from dataclasses import dataclass, field

import numpy as np

from genome3d import _progress
from genome3d._data.diploid import DiploidContacts
from genome3d._data.levels import MIN_BEADS
from genome3d._data.structure import Structure
from genome3d._kernels.precompile.launcher import compile_in_parallel
from genome3d._kernels.threads import limit_threads
from genome3d.cli._fit.config import FitConfig
from genome3d.cli._fit.execution import capture_warnings
from genome3d.cli._fit.pipeline import RefitError, fit_map
from genome3d.cli._fit.summary import describe_output
from genome3d.cli._fit.tasks import FitTask
from genome3d.cli._output import Summary
from genome3d.io import check_output
from genome3d.io._files import get_extension
from genome3d.io._request import MissingVectorError


@dataclass
class TaskResult:
    """The outcome of a task, with the warnings and the error that a worker has to return.

    After a failed or skipped fit, `structure` has NaN coordinates if the map could be read. If
    only --bootstrap failed, `structure` is the fit and `refit_error` is set.
    """

    structure: Structure | None = None
    summary: Summary = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    error: Exception | None = None
    refit_error: Exception | None = None

    @property
    def is_skipped(self) -> bool:
        """Whether the task's chromosome was skipped, which is not a failure."""
        return "Skipped" in self.summary


def run_task(config: FitConfig, task: FitTask) -> TaskResult:
    """Read and fit the map of a task, capturing warnings and user errors."""
    result = TaskResult(summary=dict(task.read_report))
    with (
        capture_warnings() as messages,
        limit_threads(config.estimator_options.get("threads")),
        compile_in_parallel(config.estimator_name),
        _progress.show_progress(bool(config.estimator_options.get("verbose")), step_count=1),
    ):
        try:
            _read_and_fit(config, task, result)
        except (ValueError, OSError, MemoryError) as error:
            if isinstance(error, MissingVectorError) and task.chromosome:
                vector_name = config.read_options["balance"]
                result = TaskResult(summary={"Skipped": f"the vector {vector_name} is missing"})
            else:
                result.error = error
    if not result.is_skipped:
        result.warnings = list(dict.fromkeys(messages))
    return result


def _read_and_fit(config: FitConfig, task: FitTask, result: TaskResult) -> None:
    """Fill in `result` step by step, so that it keeps the bins if the fit raises."""
    start_time = time.perf_counter()
    with _progress.run_step("Reading"):
        contacts = task.read_map(config, result.summary)
    bins = contacts.homolog_bins if isinstance(contacts, DiploidContacts) else contacts.bins
    result.structure = Structure(np.full((len(bins), 3), np.nan), bins)
    if task.chromosome is None:
        check_output(task.working_directory / task.output_path, bins)
    else:
        pooled = contacts.pooled() if isinstance(contacts, DiploidContacts) else contacts
        n_covered_bins = np.count_nonzero(pooled.coverage())
        if n_covered_bins < MIN_BEADS:  # Such as chrM.
            result.summary = {"Skipped": f"{n_covered_bins} bin(s) with contacts are too few"}
            return
        if task.skip_reason:
            result.summary = {"Skipped": task.skip_reason}
            return
    try:
        result.structure, fit_summary = fit_map(config, contacts)
    except RefitError as failure:
        result.structure = failure.structure
        result.refit_error = failure.error
        fit_summary = failure.summary
    saves_model = task.model_path is not None or get_extension(task.output_path) == ".model"
    result.summary |= fit_summary
    result.summary |= describe_output(config, result.structure, saves_model=saves_model)
    result.summary["Time"] = f"{time.perf_counter() - start_time:.2f} s"
