"""Wall time of everything public, in Python and as a command, at three sizes.

python benchmarks/interfaces.py [--sizes 400 4000 40000] [--only PATTERN]

The input is a simulated genome with biases, of 1,000 counts per bin. The last column is the
power of the number of bins with which the time grows between the two largest sizes.
"""

import argparse
import contextlib
import re
import subprocess
import sys
import tempfile
import warnings
from functools import partial

import numpy as np
from common import time_call
from matplotlib.figure import Figure
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline

import genome3d
from genome3d import ContactMap, PoissonModel, PopulationModel, analysis, io, metrics, plotting
from genome3d import preprocessing as steps
from genome3d.constraints import Nucleus
from genome3d.datasets import make_genome, simulate_cell, simulate_counts, simulate_phasing
from genome3d.model_selection import select_by_reads, thin
from genome3d.reliability import bootstrap

MAX_DENSE_BINS = 10_000  # Bins. A dense result is skipped beyond.


class Case:
    """A map, its truth and its fit, also as files in the working directory."""

    def __init__(self, n_bins):
        rng = np.random.default_rng(n_bins)
        self.lengths = [round(fraction * n_bins) for fraction in (0.35, 0.3, 0.2, 0.15)]
        self.truth = make_genome(self.lengths, random_state=rng)
        features = {name: rng.uniform(0.6, 1, n_bins) for name in ("length", "gc", "mappability")}
        self.simulate = partial(simulate_counts, bias=features["mappability"], random_state=rng)
        self.raw = ContactMap(
            self.simulate(self.truth).counts, bins=self.truth.bins.assign(**features)
        )
        self.contacts = steps.prepare(self.raw)
        self.model = PoissonModel().fit(self.contacts)
        self.structure = self.model.structure_
        self.is_dense = n_bins <= MAX_DENSE_BINS
        io.write_contacts(self.raw, "map.cool")
        io.write_structure(self.truth, "truth.tsv")
        io.write_structure(self.structure, "fit.tsv")
        self.population_model = PopulationModel().fit(self.contacts)
        io.write_structure(self.population_model.structure_, "out.model")
        self.truth.bins.assign(value=features["gc"]).to_csv("gc.bedGraph", sep="\t", index=False)
        self.halves = thin(self.raw)
        for name, half in zip("ab", self.halves, strict=True):
            io.write_contacts(half, f"{name}.cool")
        ends = self.truth.bins.iloc[:, :3].sample(2000, replace=True, random_state=0).to_numpy()
        np.savetxt("pairs.bedpe", ends.reshape(-1, 6), fmt="%s", delimiter="\t")

    def simulate_population(self):
        """The sum of four conformations that differ, which no single structure explains."""
        rng = np.random.default_rng(0)
        size = np.cbrt(len(self.truth))
        conformations = (
            self.truth.coords
            + size / 3 * np.sin(self.truth.coords @ rng.normal(size=(3, 3)) / size * 3)
            for _ in range(4)
        )
        counts = sum(self.simulate(cell, counts_per_bin=250).counts for cell in conformations)
        return steps.prepare(ContactMap(counts, bins=self.truth.bins))


def estimators(case):
    contacts = case.contacts
    held_out = np.arange(len(case.raw)) % 10 == 5
    for name in genome3d.estimators.__all__:
        yield f"`{name}`", partial(getattr(genome3d, name)().fit, contacts)
    population = case.population_model
    yield (
        "`PopulationModel`, four conformations",
        partial(PopulationModel().fit, case.simulate_population()),
    )
    yield "`sample`, 100 conformations", partial(population.sample, 100)
    yield "`mean_distances` of 400 bins", partial(population.mean_distances, np.arange(400))
    yield "`score` of the population", partial(population.score, contacts)
    yield (
        "`PoissonModel` in a `Nucleus`",
        partial(PoissonModel(constraints=Nucleus(1)).fit, contacts),
    )
    part = PoissonModel().fit(contacts.select(~held_out))
    rows = contacts[np.ix_(held_out, ~held_out)]
    yield "`transform`, a tenth of the bins", partial(part.transform, rows)
    yield "`score`", partial(case.model.score, contacts)
    if case.is_dense:
        yield "`predict_contacts`", case.model.predict_contacts


def homologs(case):
    cell = simulate_cell(case.truth, 5 * len(case.truth))
    yield "`SingleCellModel`, 5 contacts a bin", partial(genome3d.SingleCellModel().fit, cell)
    if case.is_dense:
        twice = make_genome([length // 2 for length in case.lengths] * 2)
        phased = simulate_phasing(simulate_counts(twice))
        yield "`DiploidModel`, on half the bins", partial(genome3d.DiploidModel().fit, phased)


def nuclei(case):
    model = genome3d.NucleusModel(n_cells=24, ploidy=1, nuclear_radius=5000)
    yield "`NucleusModel`, 24 conformations", partial(model.fit, case.contacts)
    if not hasattr(model, "structure_"):
        return
    yield "`measure_bins` of that nucleus", partial(analysis.measure_bins, model.structure_)
    for kind in ("model", "cif", "csv"):
        write = partial(io.write_structure, model.structure_, f"nucleus.{kind}")
        yield f"`write_structure` of that nucleus, .{kind}", write
    yield from make_commands(
        "fit map.cool -o nucleus.model --method nucleus --ploidy 1 --cells 24",
        "measure nucleus.model -o tracks.tsv",
        "view nucleus.model",
        "report nucleus.model map.cool",
    )


def workflows(case):
    pipeline = make_pipeline(steps.FilterBins(), steps.ICE(), PoissonModel(fit_alpha=True))
    search = GridSearchCV(PoissonModel(), {"alpha": [-4, -3, -2]}, cv=KFold(3, shuffle=True))
    by_reads = partial(select_by_reads, PoissonModel(), case.contacts, n_splits=1)
    yield "`FilterBins`, `ICE`, `PoissonModel`", partial(pipeline.fit, case.raw)
    yield "`GridSearchCV`, 10 fits", partial(search.fit, case.contacts)
    yield "`select_by_reads`, 4 fits", partial(by_reads, values=[-4, -3, -2])
    yield "`bootstrap`, 2 refits", partial(bootstrap, case.model, case.contacts, 2, prefit=True)
    for name in ("FilterBins", "ICE", "SCN", "HiCNorm", "Coarsen"):
        yield f"`{name}`", partial(getattr(steps, name)().fit_transform, case.raw)
    yield "`prepare`", partial(steps.prepare, case.raw)
    yield "`thin`", partial(thin, case.raw)
    yield "`make_genome`", partial(make_genome, case.lengths)
    yield "`simulate_counts`", partial(simulate_counts, case.truth)


def measures(case):
    for name in metrics.__all__:
        if name not in ("snr", "separation_dscc"):
            yield f"`{name}`", partial(getattr(metrics, name), case.truth, case.structure)
    yield "`dscc` with a map", partial(metrics.dscc, case.contacts, case.structure)
    yield "`separation_dscc`", partial(metrics.separation_dscc, case.contacts)
    population = case.population_model.structure_
    chromosome, _, end = population.bins[population.placed].iloc[0, :3]
    for name in ("radial_position", "compaction"):
        yield f"`{name}`", partial(getattr(analysis, name), population)
    yield "`neighbors`", partial(analysis.neighbors, population, f"{chromosome}:{end - 1}")
    pairs = analysis.read_pairs("pairs.bedpe")
    yield "`distances`, 1,000 pairs", partial(analysis.distances, population, pairs)
    yield "`measure_chromosomes`", partial(analysis.measure_chromosomes, population)
    yield "`diff`, two halves", partial(analysis.diff, *case.halves)
    yield "`diff`, 1,000 pairs", partial(analysis.diff, *case.halves, pairs=pairs)
    if case.is_dense:
        yield "`snr`", partial(metrics.snr, case.raw, case.model.predict_contacts())


def files(case):
    for kind in ("cool", "bg2", "npz", *["npy"] * case.is_dense):
        yield f"`write_contacts`, .{kind}", partial(io.write_contacts, case.raw, f"out.{kind}")
        yield f"`read_contacts`, .{kind}", partial(io.read_contacts, f"out.{kind}")
    for kind in ("tsv", "cif", "3dg", "xyz", *["pdb"] * (max(case.lengths) < 10_000)):
        yield f"`write_structure`, .{kind}", partial(io.write_structure, case.truth, f"out.{kind}")
        yield f"`read_structure`, .{kind}", partial(io.read_structure, f"out.{kind}")
    yield "`read_track`", partial(io.read_track, "gc.bedGraph", case.truth.bins)


def plots(case):
    def save_plot(plot, *arguments, **axes):
        plot(*arguments, ax=Figure().add_subplot(**axes)).figure.savefig("out.png")

    both = case.contacts, case.structure
    yield "`plot_structure`", partial(save_plot, plotting.plot_structure, both[1], projection="3d")
    yield "`plot_contact_maps`", partial(save_plot, plotting.plot_contact_maps, *both)
    yield "`plot_count_distance`", partial(save_plot, plotting.plot_count_distance, *both)
    yield "`write_view`", partial(plotting.write_view, case.structure, "out.html")
    yield "`write_report`", partial(plotting.write_report, *both[::-1], "out.html")


def commands(case):
    return make_commands(
        "fit map.cool -o out.model",
        "measure out.model -o tracks.tsv",
        "measure out.model --pairs pairs.bedpe -o pairs.tsv",
        "plot out.model -o distances.png",
        "plot out.model --radial -o radial.png",
        "diff --a a.cool --b b.cool --pairs pairs.bedpe -o pairs.tsv",
        "view out.model",
        "report out.model map.cool",
        "fit map.cool -o out.tsv --per-chromosome",
        "fit map.cool -o out.tsv --method 3dmax",
        "fit map.cool -o out.cif --cells 10",
        "info map.cool",
        "compare truth.tsv fit.tsv",
        "simulate truth.tsv -o out.cool",
    )


def make_commands(*lines):
    for line in lines:
        command = [sys.executable, "-m", "genome3d", *line.split()]
        yield (
            f"`genome3d {line}`",
            partial(subprocess.run, command, check=True, capture_output=True),
        )


def time_interfaces(n_bins, only):
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        case = Case(n_bins)
        for group in (estimators, homologs, nuclei, workflows, measures, files, plots, commands):
            for name, call in group(case):
                if re.search(only, name) or only == group.__name__:
                    seconds = time_call(call)[1]
                    # A short run is repeated, since the first may have loaded a kernel.
                    yield name, min(seconds, time_call(call)[1]) if seconds < 4 else seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[400, 4000, 40_000])
    parser.add_argument("--only", default="", metavar="PATTERN")
    options = parser.parse_args()
    table = {}
    warnings.simplefilter("ignore")
    for size in options.sizes:
        for name, seconds in time_interfaces(size, options.only):
            table.setdefault(name, {})[size] = seconds
            print(f"{size} {name} {seconds:.3g}", file=sys.stderr, flush=True)
    print("| Seconds for |", *(f"{size:,} bins |" for size in options.sizes), "Power |")
    print("|---" * (len(options.sizes) + 2) + "|")
    for name, row in table.items():
        columns = (
            f"{float(f'{row[size]:.2g}'):g} |" if size in row else "|" for size in options.sizes
        )
        sizes, seconds = np.log(list(row.items())[-2:]).T
        print(
            f"| {name} |",
            *columns,
            f"{np.diff(seconds)[0] / np.ptp(sizes):z.1f} |" if len(row) > 1 else "|",
        )


if __name__ == "__main__":
    main()
