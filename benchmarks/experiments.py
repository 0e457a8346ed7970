"""What the scripts that repeat a paper's experiments share: options, data, fits and output."""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from genome3d import ContactMap
from genome3d.io import read_contacts

Models = dict[tuple[str, str], Any]  # By method and setting, which is "paper" or "default".
Experiment = Callable[[argparse.Namespace], None]
AUTOSOMES = range(1, 23)
KEYS = ["method", "setting"]


class Fit(NamedTuple):
    model: Any
    summary: dict[str, Any]


def run_experiments(description: str | None, *experiments: Experiment) -> None:
    """Parse the command line, and run the experiments that it names."""
    by_name = {experiment.__name__: experiment for experiment in experiments}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("-o", "--out", type=Path, required=True, help="directory for the results")
    data = Path(__file__).resolve().parents[2] / "shared" / "data"
    parser.add_argument("--data", type=Path, default=data, help="directory of the public data")
    parser.add_argument("--only", nargs="+", choices=by_name, default=list(by_name))
    parser.add_argument("--full", action="store_true", help="the paper's grids and repeats")
    options = parser.parse_args()
    if not (options.data / "gm06990").is_dir():
        parser.error(
            f"{options.data} does not hold the public data; name its directory with --data"
        )
    options.out.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore", ConvergenceWarning)  # The tables have a column for that.
    for name in options.only:
        start = time.process_time()
        by_name[name](options)
        print(f"{name}: {time.process_time() - start:.0f} s of CPU\n", flush=True)


def fit_all(models: Models, contacts: Any) -> Iterator[Fit]:
    for (method, setting), model in models.items():
        start = time.process_time()
        fitted = clone(model).fit(contacts)
        summary = {"method": method, "setting": setting, "fitted alpha": fitted.alpha_}
        yield Fit(
            fitted,
            summary | {"converged": fitted.converged_, "seconds": time.process_time() - start},
        )


def read_gm06990(data: Path, version: str, number: int) -> ContactMap:
    """One chromosome at 1 Mb, already normalized."""
    return read_contacts(data / "gm06990" / version / f"chr{number}.txt.gz")


def truncate_to_shared_bins(first: Any, second: Any) -> tuple[np.ndarray, np.ndarray]:
    """The coordinates of two fits to maps that start at the same bin."""
    n_bins = min(len(first.coords_), len(second.coords_))
    return first.coords_[:n_bins], second.coords_[:n_bins]


def write_report(
    rows: list[dict[str, Any]], path: Path, across: str, values: list[str], log_x: bool = False
) -> None:
    """Write every fit's row, and print, write and plot the means of `values` by `across`."""
    table = pd.DataFrame(rows)
    table.to_csv(path.with_suffix(".tsv"), sep="\t", index=False, float_format="%.5g")
    means = table.pivot_table(values, KEYS, across, sort=False)
    text = f"{path.name}\n{means.to_string(float_format='{:.3f}'.format)}\n"
    path.with_suffix(".txt").write_text(text)
    if means.shape[1] < 20:
        print(text)

    size = 2 + 5 * len(values), 4.5
    figure, axes = plt.subplots(1, len(values), figsize=size, squeeze=False, layout="constrained")
    colors = {method: f"C{k}" for k, method in enumerate(table["method"].unique())}
    for panel, value in zip(axes[0], values, strict=True):
        for (method, setting), line in means[value].iterrows():
            style = "o--" if setting == "paper" else "o-"
            panel.plot(
                line, style, color=colors[method], markersize=3, label=f"{method}, {setting}"
            )
        panel.set(xlabel=across, ylabel=value)
        if log_x:
            panel.set_xscale("log")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside right upper")
    figure.savefig(path.with_suffix(".png"), dpi=130)
    plt.close(figure)
