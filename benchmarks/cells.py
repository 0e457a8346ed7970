"""Single cells and both homologs, compared with hickit.

    python benchmarks/cells.py [PART ...] [--hickit BINARY] [--keep DIRECTORY]

hickit (github.com/lh3/hickit) takes minutes for each structure. Its results are cached in --keep.
Times are CPU seconds on one thread, without compilation.
"""

import argparse
import gzip
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA, make_confined_walk

from genome3d import DiploidContacts, DiploidModel, PoissonModel, SingleCellModel, Structure
from genome3d.bins import get_chromosome_codes, make_bins
from genome3d.datasets import make_genome, simulate_cell, simulate_counts, simulate_phasing
from genome3d.io import read_diploid, read_structure
from genome3d.metrics import procrustes_error

CELL_DIRECTORY = DATA / "cells"
HICKIT_FILTERS = "-r1m -c1 -r10m -c5"
# hickit's levels, by the final resolution.
HICKIT_SCHEDULES = {100_000: "-b4m -b1m -b200k -D5 -b100k", 1_000_000: "-b4m -b1m"}
END_COLUMNS = ["chr1", "pos1", "chr2", "pos2"]
PHASE_COLUMNS = ["phase0", "phase1"]
PAIRS_COLUMNS = ["readID", *END_COLUMNS, "strand1", "strand2", *PHASE_COLUMNS]
SEEDS = (0, 41, 42, 43, 44)


class Cell:
    """The reads of a .pairs file."""

    def __init__(self, file_name):
        path = CELL_DIRECTORY / file_name
        with gzip.open(path, "rt") as file:
            size_lines = [line.split() for line in file if line.startswith("#chromsize")]
        self.sizes = {name: int(size) for _, name, size in size_lines}
        self.reads = pd.read_csv(path, sep="\t", comment="#", header=None)
        self.reads.columns = PAIRS_COLUMNS[: self.reads.shape[1]]

    def locate_reads(self, reads, resolution):
        """Return the bin index of both ends: shape (2, n_reads)."""
        lengths = -(-pd.Series(self.sizes) // resolution)
        offsets = lengths.cumsum() - lengths
        return np.array(
            [reads[f"chr{end}"].map(offsets) + reads[f"pos{end}"] // resolution for end in "12"]
        )

    def bin_reads(self, reads, resolution):
        rows = self.locate_reads(reads, resolution)
        bins = make_bins(self.sizes, resolution)
        if "phase0" not in reads:
            return DiploidContacts.from_reads(rows, np.full_like(rows, -1), bins).pooled()
        phases = reads[PHASE_COLUMNS].astype(str).map({"0": 0, "1": 1, ".": -1}.get).to_numpy().T
        return DiploidContacts.from_reads(rows, phases, bins)

    def write_pairs(self, reads, path):
        header = [f"#chromsize: {name} {size}\n" for name, size in self.sizes.items()]
        with path.open("w") as file:
            file.writelines(["## pairs format v1.0\n", *header, f"#columns: {' '.join(reads)}\n"])
            reads.to_csv(file, sep="\t", header=False, index=False)


class Hickit:
    def __init__(self, binary, cache_directory):
        self.binary = binary
        self.cache_directory = Path(cache_directory)

    def run_command(self, name, cell, reads, options):
        """Return the output path and the CPU seconds, from the cache if it has them."""
        input_path = self.cache_directory / f"{name}.pairs"
        output_path = self.cache_directory / f"{name}.out"
        time_path = self.cache_directory / f"{name}.time"
        if not time_path.exists():
            cell.write_pairs(reads, input_path)
            arguments = [input_path if word == "INPUT" else word for word in options.split()]
            start_time = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
            subprocess.run([self.binary, *arguments, output_path], check=True, capture_output=True)
            end_time = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
            time_path.write_text(str(end_time - start_time))
        return output_path, float(time_path.read_text())

    def fit(self, name, cell, reads, resolution):
        options = f"-s1 -P1 -i INPUT {HICKIT_FILTERS} {HICKIT_SCHEDULES[resolution]} -O"
        output_path, seconds = self.run_command(name, cell, reads, options)
        beads = pd.read_csv(output_path, sep="\t", comment="#", header=None)
        ends = beads.groupby(0)[1].shift(-1).fillna(beads[1] + resolution)
        bins = pd.DataFrame({"chrom": beads[0], "start": beads[1], "end": ends})
        structure = Structure(beads[[2, 3, 4]], bins).resample(make_bins(cell.sizes, resolution))
        return structure.coords, seconds


def measure_cpu_time(function, *arguments):
    start_time = time.process_time()
    result = function(*arguments)
    return result, time.process_time() - start_time


def fit_genome3d(name, cell, reads, resolution, seed=0):
    model = SingleCellModel(n_threads=1, random_state=seed)
    return measure_cpu_time(model.fit_transform, cell.bin_reads(reads, resolution))


def read_published_model(cell, resolution):
    """Return the mean of the published model's beads in every bin."""
    model = read_structure(CELL_DIRECTORY / "stevens2017_cell1_published_100kb.3dg.gz")
    beads = model.bins.astype({"chrom": str})
    loci = pd.DataFrame(
        {column: beads["chrom" if "chr" in column else "start"] for column in END_COLUMNS}
    )
    means = pd.DataFrame(model.coords).groupby(cell.locate_reads(loci, resolution)[0]).mean()
    bins = make_bins(cell.sizes, resolution)
    return Structure(means.reindex(range(len(bins))), bins)


def mask_unplaced(coords, reference):
    """Return `coords` with NaN for the bins that the structure `reference` does not place."""
    return np.where(reference.placed[:, None], coords, np.nan)


def compute_auc(coords, bins, rows):
    """Return how often a contact is closer than a control pair: cis over 2 Mb, and trans."""
    rng = np.random.default_rng(0)
    codes = get_chromosome_codes(bins)
    lengths = np.bincount(codes)
    offsets = np.cumsum(lengths) - lengths
    first, second = np.sort(rows, axis=0).repeat(20, axis=1)
    is_cis = codes[first] == codes[second]
    separations = is_cis * (second - first)
    control_first = offsets[codes[first]] + rng.integers(lengths[codes[first]] - separations)
    trans_second = offsets[codes[second]] + rng.integers(lengths[codes[second]])
    control_second = np.where(is_cis, control_first + separations, trans_second)
    distances = np.linalg.norm(coords[first] - coords[second], axis=1)
    is_closer = distances < np.linalg.norm(coords[control_first] - coords[control_second], axis=1)
    return is_closer[separations > 20].mean(), is_closer[~is_cis].mean()


def benchmark_real_cell(hickit):
    print("Stevens cell 1 at 100 kb: seconds, AUC cis and trans, to the published model, halves")
    cell = Cell("stevens2017_cell1.pairs.gz")
    reads = cell.reads
    published = read_published_model(cell, 100_000)
    uniform = np.random.default_rng(0).random(len(reads))
    methods = {"genome3d": fit_genome3d} | ({"hickit": hickit.fit} if hickit else {})
    for name, fit in methods.items():
        coords, seconds = fit("train", cell, reads[uniform < 0.9], 100_000)
        halves = [
            fit(f"half{half}", cell, reads[(uniform < 0.5) == half], 100_000)[0] for half in (0, 1)
        ]
        held_out_rows = cell.locate_reads(reads[uniform >= 0.9], 100_000)
        cis, trans = compute_auc(coords, published.bins, held_out_rows)
        error = procrustes_error(published, coords)
        split_error = procrustes_error(*(mask_unplaced(half, published) for half in halves))
        print(f"  {name:9}{seconds:6.1f}  {cis:.3f} {trans:.3f}  {error:.3f}  {split_error:.3f}")


def simulate_reads(truth, n_contacts, seed):
    """Return the contacts of `simulate_cell` as reads, at random positions in their bins."""
    pixels = simulate_cell(truth, n_contacts, random_state=seed).counts.tocoo()
    rng = np.random.default_rng(seed)
    reads = {"readID": "."}
    for end, rows in zip("12", (pixels.row, pixels.col), strict=True):
        bins = truth.bins.take(rows.repeat(pixels.data.astype(int)))
        reads[f"chr{end}"] = bins["chrom"].astype(str).to_numpy()
        reads[f"pos{end}"] = rng.integers(bins["start"], bins["end"])
    return pd.DataFrame(reads).assign(strand1="+", strand2="+")


def benchmark_known_structure(hickit):
    print("A known structure: the error for five seeds, and hickit's for the first")
    cell = Cell("stevens2017_cell1.pairs.gz")
    fine = read_published_model(cell, 100_000)
    coarse = read_published_model(cell, 1_000_000)
    cases = {
        "100,000 contacts at 100 kb": (fine, 100_000, fine),
        "30,000 at 1 Mb, sampled among 1 Mb beads": (coarse, 30_000, coarse),
        "30,000 at 1 Mb, sampled among 100 kb beads": (fine, 30_000, coarse),
    }
    if hickit:
        reads = cell.reads[np.random.default_rng(0).random(len(cell.reads)) < 0.9]
        coords, _ = hickit.fit("train", cell, reads, 100_000)
        hickit_fine = fine.with_coords(mask_unplaced(coords, fine))
        groups = np.cumsum(fine.bins["start"] % 1_000_000 == 0).to_numpy()
        means = coarse.with_coords(pd.DataFrame(hickit_fine.coords).groupby(groups).mean())
        cases["the same, with hickit's structure as the truth"] = (hickit_fine, 30_000, means)
    for index, (name, (source, n_contacts, truth)) in enumerate(cases.items()):
        resolution = truth.bins["end"][0]
        samples = [simulate_reads(source, n_contacts, seed) for seed in SEEDS]
        fits = [
            fit_genome3d("", cell, reads, resolution, seed) for seed, reads in enumerate(samples)
        ]
        if hickit:
            fits.append(hickit.fit(f"known{index}", cell, samples[0], resolution))
        print(f"  {name:48}", *(f"{procrustes_error(truth, coords):.3f}" for coords, _ in fits))


def benchmark_phase_imputation(hickit):
    print("The Dip-C cell with nine in ten phases hidden: recall and precision of contacts")
    cell = Cell("tan2018_gm12878_11_imputed.pairs.gz")
    reads = cell.reads.copy()
    truth = cell.reads[PHASE_COLUMNS].to_numpy()
    visible = np.where(np.random.default_rng(0).random(truth.shape) < 0.1, truth, -1)
    reads[PHASE_COLUMNS] = np.where(visible < 0, ".", visible.astype(str))
    contacts = cell.bin_reads(reads, 100_000)
    model, seconds = measure_cpu_time(SingleCellModel(n_threads=1).fit, contacts)
    probabilities = model.predict_phases(cell.locate_reads(reads, 100_000), visible.T)
    results = {"genome3d": (probabilities, seconds)}
    if hickit:
        output_path, seconds = hickit.run_command("phases", cell, reads, "-s1 -i INPUT -u -o")
        table = pd.read_csv(output_path, sep="\t", comment="#", header=None)
        table = table.drop_duplicates([1, 2, 3, 4]).set_index([1, 2, 3, 4]).iloc[:, -4:]
        table = table.reindex(pd.MultiIndex.from_frame(reads[END_COLUMNS]))
        results["hickit"] = (table.fillna(0).to_numpy(), seconds)
    is_trans = (reads["chr1"] != reads["chr2"]).to_numpy()
    for name, (probabilities, seconds) in results.items():
        is_correct = probabilities.argmax(axis=1) == truth @ [2, 1]
        for threshold in (0.75, 0.9, 0.95):
            is_called = probabilities.max(axis=1) >= threshold
            overall = format_recall_and_precision(is_called, is_correct)
            trans = format_recall_and_precision(is_called[is_trans], is_correct[is_trans])
            print(f"  {name:9}{seconds:5.1f} s, p >= {threshold:.2f}: all {overall}, trans {trans}")


def format_recall_and_precision(is_called, is_correct):
    return f"{(is_called & is_correct).mean():.3f} {is_correct[is_called].mean():.3f}"


def benchmark_fine_resolution(hickit):
    print("The Dip-C cell: beads, chains, seconds, peak GB so far, to the published model")
    published = read_structure(CELL_DIRECTORY / "tan2018_gm12878_11_published_100kb.3dg.gz")
    for resolution in ("100kb", "20kb"):
        path = CELL_DIRECTORY / "tan2018_gm12878_11_imputed.pairs.gz"
        contacts = read_diploid(path, resolution=resolution)
        model, seconds = measure_cpu_time(SingleCellModel(n_threads=1).fit, contacts)
        peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        structure = model.structure_
        n_chains = structure.bins["chrom"][structure.placed].nunique()
        error = procrustes_error(published, structure.resample(published.bins))
        print(
            f"  {resolution:6}{len(structure):8,} {n_chains} {seconds:5.1f} {peak_gb:.2f} "
            f"{error:.3f}"
        )


def benchmark_bulk_homologs(hickit):
    print("Bulk, 10% of ends phased: seconds, and each seed's error over that from the truth")
    truth_factories = {
        "2 walks of 150": lambda seed: Structure(
            make_confined_walk(300, seed=seed), lengths=[150] * 2
        ),
        "2 walks of 500": lambda seed: Structure(
            make_confined_walk(1000, seed=seed), lengths=[500] * 2
        ),
        "2 globules of 300": lambda seed: make_genome([300] * 2, random_state=seed),
        "4 pairs of 240 to 60": lambda seed: make_genome(
            [240, 180, 120, 60] * 2, random_state=seed
        ),
    }
    for name, make_truth in truth_factories.items():
        errors = []
        for seed in range(70, 75):
            truth = make_truth(seed)
            counts = simulate_counts(truth, counts_per_bin=6667, random_state=seed)
            reads = simulate_phasing(counts, random_state=seed)
            coords, seconds = measure_cpu_time(DiploidModel(n_threads=1).fit_transform, reads)
            reference_error = procrustes_error(truth, DiploidModel(init=truth).fit_transform(reads))
            errors.append(f"{procrustes_error(truth, coords):.3f}/{reference_error:.3f}")
        print(f"  {name:22}{seconds:5.2f}", *errors)
    truth = make_genome([1100, 800, 600] * 2)
    counts = simulate_counts(truth, counts_per_bin=2000)
    for model_type, X in ((PoissonModel, counts), (DiploidModel, simulate_phasing(counts))):
        runs = [measure_cpu_time(model_type(n_threads=1).fit_transform, X) for _ in range(2)]
        coords, seconds = min(runs, key=lambda run: run[1])
        error = procrustes_error(truth, coords)
        print(f"  5,000: {model_type.__name__:13}{seconds:5.1f} {error:.3f}")


def benchmark_inactive_x(hickit):
    print("Patski chrX: the best boundary in Mb, and distances across it over those elsewhere")
    reads = read_diploid(CELL_DIRECTORY / "bonora2018_patski_chrX_1Mb.npz")
    coords = DiploidModel().fit_transform(reads)
    for name, chain in zip(("inactive", "active"), np.split(coords, 2), strict=True):
        first, second = np.triu_indices(len(chain), 2)
        distances = np.linalg.norm(chain[first] - chain[second], axis=1)
        pairs = pd.DataFrame({"first": first, "second": second, "distance": distances})
        pairs = pairs[second - first <= 40].dropna()
        expected = pairs.groupby(pairs["second"] - pairs["first"])["distance"].transform("mean")
        ratios = pairs["distance"] / expected
        scores = pd.Series(np.nan, index=range(20, len(chain) - 20))
        for boundary in scores.index:
            crosses = (pairs["first"] < boundary) & (pairs["second"] >= boundary)
            scores[boundary] = ratios[crosses].mean() / ratios[~crosses].mean()
        dxz4_score = scores.loc[73:78].max()
        print(f"  {name:9}{scores.idxmax():4} {scores.max():.2f}; Dxz4 {dxz4_score:.2f}")


def compile_kernels():
    counts = simulate_counts(make_genome([30, 30]))
    SingleCellModel().fit(counts)
    SingleCellModel().fit(simulate_phasing(counts))
    DiploidModel().fit(simulate_phasing(counts))


PARTS = {
    "fine": benchmark_fine_resolution,
    "real": benchmark_real_cell,
    "known": benchmark_known_structure,
    "phases": benchmark_phase_imputation,
    "bulk": benchmark_bulk_homologs,
    "patski": benchmark_inactive_x,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--hickit", metavar="BINARY")
    parser.add_argument("--keep", metavar="DIRECTORY")
    arguments = parser.parse_args()
    compile_kernels()
    with tempfile.TemporaryDirectory() as temporary_directory:
        cache_directory = arguments.keep or temporary_directory
        hickit = Hickit(arguments.hickit, cache_directory) if arguments.hickit else None
        for part in arguments.parts or PARTS:
            PARTS[part](hickit)
