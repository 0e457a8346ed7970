"""The default's embedding of whole genomes, fitted to half of the reads and scored on the others.

python benchmarks/genomes.py [MAP::RESOLUTION ...]     # by default, the public genomes
python benchmarks/genomes.py --figure docs/genomes.png

The scores are those of ../shared/nucleus_metrics.py. For an earlier version, put its checkout on
PYTHONPATH.
"""

import argparse
import runpy
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA, SHARED

from genome3d import PopulationModel
from genome3d.analysis import radial_position
from genome3d.io import read_contacts, read_track
from genome3d.metrics import procrustes_error
from genome3d.model_selection import thin
from genome3d.preprocessing import prepare

METRICS = runpy.run_path(str(SHARED / "nucleus_metrics.py"))
GENOMES = {
    "human": (DATA / "genomes/rao2014_GM12878_primary_genome_2500kb_hg19.cool", "2.5Mb"),
    "yeast": (DATA / "genomes/yeast_genome_10kb.cool", "10kb"),
    "fly": (DATA / "genomes/drosophila_genome_100kb_1Mb_dm6.mcool", "100kb"),
    "yeast W303": (DATA / "genomes/yeast_W303_G1_genome_2kb.cool", "10kb"),
    "human, shallow": (DATA / "formats/human_2500kb_v8.hic", "2.5Mb"),
}
GPSEQ = f"{DATA}/nucleus/gpseq_HAP1_hg19_1Mb_refcoords.tsv.gz::value"


def score_halves(name, path, resolution):
    halves = [prepare(half) for half in thin(read_contacts(path, resolution=resolution), 0.5)]
    start_time = time.process_time()
    models = [PopulationModel(n_threads=1).fit(half) for half in halves]
    seconds = (time.process_time() - start_time) / 2
    is_placed = np.logical_and(*(model.structure_.count_model.placed for model in models))
    bins = halves[0].bins[is_placed].reset_index(drop=True)
    names = bins["chrom"].astype(str).str.removeprefix("chr")
    coords = METRICS["scale_to_unit_ball"](models[0].coords_[is_placed])
    balanced = np.nan_to_num(np.asarray(halves[1].select(is_placed)))
    np.fill_diagonal(balanced, 0)
    scores = METRICS["score_embedding"](coords, balanced, pd.factorize(names)[0])
    scores["halves"] = procrustes_error(coords, models[1].coords_[is_placed])
    radii = pd.Series(np.linalg.norm(coords, axis=1))
    mean_radii = radii.groupby(names).mean()
    if name.startswith("human"):
        truth = pd.Series(-read_track(GPSEQ, bins))
        measured = radial_position(models[0].structure_)["radial"].to_numpy()[is_placed]
        scores["GPSeq"] = truth.corr(radii, "spearman")
        scores["GPSeq, measured"] = truth.corr(pd.Series(measured), "spearman")
        scores["18 / 19"] = mean_radii["18"] / mean_radii["19"]
    if "X" in mean_radii and not name.startswith("yeast"):
        scores["X / autosome"] = (
            mean_radii["X"] / mean_radii.drop(["X", "Y"], errors="ignore").max()
        )
    if name.startswith("yeast"):
        centromeres = coords[find_yeast_centromeres(bins, names)]
        scores["centromere Rg"] = np.sqrt(centromeres.var(axis=0).sum())
        scores["centromere radius"] = np.linalg.norm(centromeres.mean(axis=0))
    bond_lengths = models[0].structure_.steps()
    scores["longest bond"] = bond_lengths.max() / np.median(bond_lengths)
    return scores | {"deviance": -models[0].score(halves[1]), "CPU s": seconds}


def find_yeast_centromeres(bins, names):
    """Return the nearest bin to each centromere. Chromosomes have Roman or Arabic numbers."""
    table = pd.read_csv(DATA / "nucleus/centromeres_sacCer3.tsv", sep="\t")
    midpoints = (bins["start"] + bins["end"]) / 2
    rows = []
    for number, (chrom, start, _) in enumerate(table.itertuples(index=False), 1):
        on_chromosome = names.isin([str(number), chrom.removeprefix("chr")])
        rows.append((midpoints[on_chromosome] - start).abs().idxmin())
    return rows


def save_readme_figure(path):
    from genome3d.cli._figure import save_figure

    titles = {"yeast": "Yeast, 10 kb", "human": "Human GM12878, 2.5 Mb"}
    panels = {
        title: PopulationModel().fit(read_contacts(GENOMES[name][0])).structure_
        for name, title in titles.items()
    }
    save_figure(panels, path, legend=False, dpi=200)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maps", nargs="*")
    parser.add_argument("--figure")
    options = parser.parse_args()
    if options.figure:
        save_readme_figure(options.figure)
        return
    genomes = {Path(entry).name: entry.rsplit("::", 1) for entry in options.maps} or GENOMES
    scores = {name: score_halves(name, *source) for name, source in genomes.items()}
    print(pd.DataFrame(scores).to_string(float_format="{:.2f}".format, na_rep=""))


if __name__ == "__main__":
    main()
