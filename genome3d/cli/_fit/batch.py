"""Scheduling the tasks of one ``genome3d fit``, and reporting their results."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from genome3d._data.levels import MIN_BEADS
from genome3d._data.structure import Structure
from genome3d.cli._errors import format_error, format_message
from genome3d.cli._fit import execution
from genome3d.cli._fit.config import FitConfig
from genome3d.cli._fit.saving import save_model, save_structures, validate_outputs
from genome3d.cli._fit.tasks import FitTask, plan_tasks
from genome3d.cli._fit.worker import TaskResult, run_task
from genome3d.cli._output import print_summary
from genome3d.io._files import get_extension


def run_batch(config: FitConfig, inputs: Sequence[str], output: str) -> None:
    """Fit every input, and write each output as soon as all of its tasks have finished."""
    config.make_estimator()  # Validates the options before any file is read.
    tasks = plan_tasks(config, inputs, output)
    validate_outputs(config, tasks)

    pending_counts = Counter(task.output_path for task in tasks)
    finished_structures: dict[Path, dict[int, Structure]] = defaultdict(dict)
    failed_names = []
    refit_errors = []
    n_skipped = 0
    for index, result in _run_tasks(config, tasks):
        task = tasks[index]
        if result is None:
            result = TaskResult(error=BrokenExecutor())
        _report_result(task, result, is_only_task=len(tasks) == 1)
        if result.error:
            failed_names.append(task.name)
        if result.refit_error:
            refit_errors.append(result.refit_error)
        if result.is_skipped:
            n_skipped += 1
        if result.structure is not None:
            finished_structures[task.output_path][index] = result.structure
            if task.model_path:
                try:
                    save_model(result.structure, task.model_path)
                except (ValueError, OSError) as error:
                    click.echo(f"Failed: {format_error(error)}", err=True)
                    failed_names.append(str(task.model_path))
        pending_counts[task.output_path] -= 1
        # A .model file holds one fit, so separate chromosomes have only their own.
        has_only_models = task.model_path and get_extension(task.output_path) == ".model"
        if pending_counts[task.output_path] or has_only_models:
            continue

        structure_by_index = finished_structures.pop(task.output_path, {})
        structures = [structure_by_index[key] for key in sorted(structure_by_index)]
        try:
            save_structures(config, structures, task.output_path)
        except (ValueError, OSError) as error:
            if len(pending_counts) == 1:
                raise
            click.echo(f"Failed: {format_error(error)}", err=True)
            failed_names.append(str(task.output_path))

    if failed_names:
        raise ValueError(
            f"{len(failed_names)} of {len(tasks)} fits failed: {', '.join(failed_names)}."
        )
    if refit_errors:
        raise ValueError(
            f"--bootstrap failed, so {len(refit_errors)} fit(s) were saved without uncertainties. "
            f"{format_error(refit_errors[0])}"
        )
    if n_skipped == len(tasks):
        raise ValueError(f"No chromosome has the {MIN_BEADS} bins with contacts that a fit needs.")


def _run_tasks(config: FitConfig, tasks: list[FitTask]) -> Iterable[tuple[int, TaskResult | None]]:
    """Parallelize over tasks, or over the initializations and resamples of a single task."""
    if len(tasks) == 1 and (not config.uses_cluster or _can_distribute_refits(config)):
        return [(0, run_task(config, tasks[0]))]
    calls = [partial(run_task, replace(config, n_jobs=1, scheduler=None), task) for task in tasks]
    if config.uses_cluster:
        return execution.run_on_cluster(calls)
    return execution.run_in_processes(calls, config.n_jobs)


def _can_distribute_refits(config: FitConfig) -> bool:
    """Return whether one task has several fits, and the cluster has several threads for them."""
    if config.method == "nucleus":
        return True  # It divides its conformations among the workers.
    has_refits = (
        config.n_resamples > 0
        or config.estimator_options.get("starts", 1) > 1
        or config.alpha == "cv"
    )
    return has_refits and execution.count_cluster_threads() > 1


def _report_result(task: FitTask, result: TaskResult, *, is_only_task: bool) -> None:
    """Print a task's warnings, and its summary or error. The error of the only task is raised."""
    prefix = "" if is_only_task else f"{task.name}: "
    for message in result.warnings:
        click.echo(f"Warning: {prefix}{format_message(message)}", err=True)
    if result.error is None:
        print_summary({"Input": task.name} | result.summary)
    elif is_only_task:
        raise result.error
    else:
        click.echo(f"Failed: {prefix}{format_error(result.error)}", err=True)
