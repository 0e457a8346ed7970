"""NucleusModel: its scores on held-out reads, and its speed.

python benchmarks/nucleus.py scores [MAP::RESOLUTION ...]
python benchmarks/nucleus.py prototype     # against ../shared/nucleus_prototype.py
python benchmarks/nucleus.py scaling       # in threads, conformations and beads
python benchmarks/nucleus.py large [--cells N]     # 30,000 beads

The scores are those of ../shared/nucleus_metrics.py.
"""

import argparse
import resource
import runpy
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from common import DATA, SHARED, time_call
from genomes import GENOMES, GPSEQ, METRICS, find_yeast_centromeres
from joblib import cpu_count
from scipy import sparse

from genome3d import ContactMap, NucleusModel
from genome3d._models.nucleus.model import NucleusEnsembleModel
from genome3d.bins import get_chromosome_codes, make_bins
from genome3d.io import read_contacts, read_track
from genome3d.model_selection import thin
from genome3d.preprocessing import prepare

MAPS = GENOMES | {
    "WTC11": (DATA / "nucleus/hic_WTC11_hg38_2Mb_probabilities.cool", "2Mb"),
    "mouse": (DATA / "formats/mouse_float_counts_2500kb.cool", "2.5Mb"),
}


def to_balanced(contacts):
    balanced = np.nan_to_num(np.asarray(contacts))
    np.fill_diagonal(balanced, 0)
    return balanced


def compute_gyration_radii(coords):
    return np.sqrt(coords.var(axis=1).sum(axis=1))


def time_fit(contacts, **parameters):
    """Return the fitted model, and the seconds of the whole fit and of its ensemble alone."""
    seconds = {}
    fit_conformations = NucleusEnsembleModel._fit_conformations

    def time_conformations(*arguments):
        coords, seconds["ensemble s"] = time_call(fit_conformations, *arguments)
        return coords

    with mock.patch.object(NucleusEnsembleModel, "_fit_conformations", time_conformations):
        model, seconds["total s"] = time_call(NucleusModel(**parameters).fit, contacts)
    return model, seconds


def score_map(name, path, resolution):
    """A map that does not hold read counts is scored on the fitted values."""
    contacts = read_contacts(path, resolution=resolution)
    fitted = held_out = contacts
    if contacts.has_whole_counts:
        fitted, held_out = map(prepare, thin(contacts, 0.5))
    model, seconds = time_fit(fitted)
    bins = contacts.bins
    coords = model.conformations_
    codes = get_chromosome_codes(bins)
    scores = METRICS["score_ensemble"](coords, model.bead_bins_, to_balanced(held_out), codes)
    territories = pd.Series(codes[model.bead_bins_]).groupby(
        [codes[model.bead_bins_], model.bead_copies_]
    )
    scores["territory"] = np.mean(
        [compute_gyration_radii(coords[:, beads]) for beads in territories.indices.values()]
        / compute_gyration_radii(coords)
    )
    bead_bins = bins.iloc[model.bead_bins_].reset_index(drop=True)
    if name.startswith("human"):
        radii = pd.Series(np.linalg.norm(coords, axis=2).mean(axis=0))
        truth = pd.Series(-read_track(GPSEQ, bins))
        scores["GPSeq"] = truth.corr(radii.groupby(model.bead_bins_).mean(), "spearman")
    if name.startswith("yeast"):
        beads = find_yeast_centromeres(bead_bins, bead_bins["chrom"].str.removeprefix("chr"))
        centromeres = METRICS["scale_to_unit_ball"](coords)[:, beads]
        scores["centromere Rg"] = compute_gyration_radii(centromeres).mean()
        scores["centromere radius"] = np.linalg.norm(centromeres.mean(axis=1), axis=1).mean()
    return scores | {"beads": coords.shape[1]} | seconds


def report_scores(arguments):
    sources = [source.rpartition("::") for source in arguments.maps]
    maps = {Path(path).name: (path, resolution) for path, _, resolution in sources} or MAPS
    print_table({name: score_map(name, *source) for name, source in maps.items()})


def read_human():
    path, resolution = MAPS["human"]
    return read_contacts(path, resolution=resolution)


def warm_up():
    """Compile or load all kernels."""
    NucleusModel(n_cells=1).fit(make_human(2_000_000, read_count=1_000_000))


def compare_prototype(arguments):
    prototype = runpy.run_path(str(SHARED / "nucleus_prototype.py"))
    contacts = prepare(read_human())
    codes = get_chromosome_codes(contacts.bins)
    is_kept = np.isin(codes, codes[contacts.mask])
    balanced = to_balanced(contacts.select(is_kept))
    inputs = (balanced, codes[is_kept], [2] * len(set(codes[is_kept])))
    prototype["fit_ensemble"](*inputs, 1)
    warm_up()
    rows = {"prototype": {"ensemble s": time_call(prototype["fit_ensemble"], *inputs)[1]}}
    for count in (1, 2):
        rows[f"{count} thread(s)"] = time_fit(contacts, n_threads=count)[1]
    print_table(rows)


def make_human(resolution, read_count=20_000_000):
    """Resample the reads of the human map into finer bins, with a decay of 1/s at short range."""
    rng = np.random.default_rng(0)
    human = prepare(read_human())
    coarse = human.bins
    is_kept = coarse["chrom"].isin(coarse["chrom"][human.mask])
    sizes = coarse[is_kept].groupby("chrom", observed=True)["end"].max()
    bins = make_bins(sizes.to_dict(), resolution)
    first_bins = bins.groupby("chrom", observed=True).indices
    offsets = coarse["chrom"].astype(str).map(lambda name: first_bins.get(name, [0])[0]).to_numpy()
    starts = offsets + coarse["start"].to_numpy() / resolution
    widths = (coarse["end"] - coarse["start"]).to_numpy() / resolution
    pixels = sparse.coo_array(human.pairs())
    reads = np.repeat(np.arange(pixels.nnz), rng.poisson(pixels.data * read_count / pixels.sum()))
    ends = [
        starts[indices] + widths[indices] * rng.random(len(reads))
        for indices in (pixels.row[reads], pixels.col[reads])
    ]
    is_near = pixels.col[reads] - pixels.row[reads] == 1
    near_range = 1.5 * widths.max()
    ends[1][is_near] = ends[0][is_near] + near_range ** rng.random(is_near.sum())
    rows, columns = np.sort(np.minimum(ends, len(bins) - 1).astype(np.int32), axis=0)
    counts = sparse.coo_array((np.ones(len(rows)), (rows, columns)), (len(bins), len(bins)))
    return ContactMap(counts.tocsr(), bins=bins)


def report_scaling(arguments):
    warm_up()
    human = prepare(read_human())
    rows = {}
    for count in 2 ** np.arange(int(np.log2(cpu_count())) + 1):
        rows[f"{count} thread(s)"] = time_fit(human, n_threads=int(count))[1]
    for count in (100, 200, 400, 800):
        rows[f"{count} conformations"] = time_fit(human, n_cells=count)[1]
    for resolution in (1_600_000, 800_000, 400_000, 200_000):
        model, seconds = time_fit(make_human(resolution))
        rows[f"{len(model.bead_bins_):,} beads"] = seconds
    print_table(rows)


def report_large(arguments):
    warm_up()
    contacts = make_human(200_000)
    model, row = time_fit(contacts, n_cells=arguments.cells)
    row["peak GB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print_table({f"{model.conformations_.shape[:2]}": row})


def print_table(rows):
    print(pd.DataFrame.from_dict(rows, orient="index").round(3).to_string(na_rep=""), flush=True)


if __name__ == "__main__":
    commands = {
        "scores": report_scores,
        "prototype": compare_prototype,
        "scaling": report_scaling,
        "large": report_large,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=commands)
    parser.add_argument("maps", nargs="*")
    parser.add_argument("--cells", type=int, default=100)
    parsed = parser.parse_intermixed_args()
    commands[parsed.command](parsed)
