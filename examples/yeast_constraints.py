"""Fit the budding yeast genome inside its nucleus, in nanometres, and draw it.

    python examples/yeast_constraints.py yeast_genome_10kb.cool yeast.png

It needs the extras ``ipopt`` and ``plot``, and a map with chromosomes chrI to chrXVI.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial.distance import pdist

from genome3d import PoissonModel, Structure
from genome3d.bins import find_region_bins
from genome3d.constraints import BuddingYeast
from genome3d.io import read_contacts
from genome3d.plotting import plot_structure
from genome3d.preprocessing import prepare

CENTROMERES_KB = {
    "I": 151, "II": 238, "III": 114, "IV": 449, "V": 152, "VI": 148, "VII": 497, "VIII": 105,
    "IX": 355, "X": 436, "XI": 440, "XII": 151, "XIII": 268, "XIV": 628, "XV": 326, "XVI": 556,
}  # fmt: skip


def locate_regions(structure: Structure, regions: list[str]) -> np.ndarray:
    """Return the position of each region's first bin, along the chain if it was filtered."""
    rows = [find_region_bins(structure.bins, region)[0] for region in regions]
    return structure.interpolate().coords[rows]


def locate_centromeres(structure: Structure) -> np.ndarray:
    return locate_regions(structure, [f"chr{name}:{kb}kb" for name, kb in CENTROMERES_KB.items()])


def plot_nucleus(structure: Structure) -> Figure:
    """Show the nucleus from two sides."""
    figure = Figure(figsize=(13, 6.5), layout="constrained")
    marks = {
        "centromeres": locate_centromeres(structure),
        "rDNA": locate_regions(structure, ["chrXII:451kb"]),
    }
    for panel, elevation in enumerate((0, 90), 1):
        ax = figure.add_subplot(1, 2, panel, projection="3d", computed_zorder=False)
        plot_structure(structure, legend=False, ax=ax)
        dots = [
            ax.scatter(*points.T, s=70, c=color, depthshade=False, zorder=100)
            for points, color in zip(marks.values(), ("black", "red"), strict=True)
        ]
        ax.view_init(elevation, -90)
    figure.legend(dots, marks, loc="lower center", ncols=2)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description="Fit and draw the budding yeast genome.")
    parser.add_argument("contacts")
    parser.add_argument("output")
    arguments = parser.parse_args()

    model = PoissonModel(fit_alpha=True, constraints=BuddingYeast())
    structure = model.fit(prepare(read_contacts(arguments.contacts))).structure_
    print(f"Centromeres are a mean of {pdist(locate_centromeres(structure)).mean():.0f} nm apart,")
    print(f"and any two beads {pdist(structure.coords[structure.placed]).mean():.0f} nm.")
    plot_nucleus(structure).savefig(arguments.output, dpi=100)


if __name__ == "__main__":
    main()
