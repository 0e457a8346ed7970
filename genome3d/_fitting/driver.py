"""What all fits share: validate, preprocess, run the initializations, check and publish."""

from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, effective_n_jobs

from genome3d import __version__, _progress
from genome3d._data.contacts import ContactMap
from genome3d._data.diploid import DiploidContacts
from genome3d._data.structure import Structure
from genome3d._fitting.memory import check_memory
from genome3d._kernels.precompile.launcher import compile_in_parallel
from genome3d._kernels.threads import get_thread_count, limit_threads
from genome3d._local_paths import strip_directories
from genome3d._models.base import FitResult, Model, ProblemT, SolutionT
from genome3d._solvers.context import open_context
from genome3d._warnings import warn_not_converged


def fit_model(model: Model[Any, Any], data: ContactMap | DiploidContacts) -> FitResult:
    """Fit `model` to `data`. The result's `attributes` are an estimator's fitted attributes."""
    model.validate()
    model.validate_data(data)
    with (
        limit_threads(model.n_threads),
        compile_in_parallel(model.name),
        _progress.show_progress(bool(model.verbose), 1),
    ):
        with _progress.run_step("Preprocessing"):
            contacts = data.pooled() if isinstance(data, DiploidContacts) else data
            check_memory(contacts, *model.get_memory_requirement(data))
            problem = model.make_problem(data, model.preprocess(contacts))
        solutions = _run_initializations(model, problem)
        best = min(solutions, key=lambda solution: solution.cost)
        model.check(problem, best)
        if not best.converged:
            warn_not_converged(
                f"{model.name} did not converge in {best.n_iter} iterations, so the structure is "
                "not final. Try a coarser `resolution`, or raise max_iter or tol."
            )
        with open_context(model.n_threads) as context:
            result = model.make_result(problem, solutions, best, context)

    result.structure.metadata = _describe_model(model) | result.structure.metadata
    common_attributes = {
        "coords_": result.structure.coords,
        "structure_": result.structure,
        "loss_": float(best.loss_value),
        "n_iter_": best.n_iter,
        "converged_": best.converged,
    }
    result.attributes = common_attributes | best.attributes | result.attributes
    return result


def _run_initializations(model: Model[ProblemT, SolutionT], problem: ProblemT) -> list[SolutionT]:
    """Solve once for each of `n_init` seeds, dividing the threads among `n_jobs` workers."""
    seeds = np.random.default_rng(model.random_state).integers(2**63, size=model.n_init)
    job_count = min(effective_n_jobs(model.n_jobs), model.n_init)
    thread_count = model.n_threads or max(1, get_thread_count(None) // job_count)
    tasks = (delayed(_solve)(model, problem, seed, thread_count) for seed in seeds)
    return Parallel(job_count)(tasks)


def _solve(
    model: Model[ProblemT, SolutionT], problem: ProblemT, seed: int, thread_count: int
) -> SolutionT:
    with open_context(thread_count, bool(model.verbose), model.checkpoint, seed) as context:
        return model.solve(problem, context)


def _describe_model(model: Model[Any, Any]) -> dict[str, object]:
    parameters = {
        name: _to_json_value(strip_directories(value)) for name, value in model.parameters.items()
    }
    return {"version": __version__, "method": model.name, "parameters": parameters}


def _to_json_value(value: object) -> object:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str | int | float | None):
        return value
    is_data = isinstance(value, np.ndarray | pd.Series | pd.DataFrame | Structure)
    return type(value).__name__ if is_data else repr(value)
