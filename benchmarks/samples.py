"""The change of the default fit when a public map is edited to simulate an abnormal sample.

python benchmarks/samples.py
"""

import numpy as np
import pandas as pd
from common import DATA, SHARED, compute_error

from genome3d import ContactMap, PopulationModel
from genome3d.bins import get_chromosome_codes
from genome3d.io import read_contacts, read_structure
from genome3d.preprocessing import prepare

FAULTS_DIRECTORY = SHARED / "faults"
# The length of the translocated chromosome ends, in bins.
TRANSLOCATED_BINS = 14


def plant_copy_number(contacts: ContactMap, chrom: str, copies: float) -> ContactMap:
    """Scale the counts as if a chromosome had the relative copy number `copies`."""
    codes = get_chromosome_codes(contacts.bins)
    copy_number = np.where(contacts.bins["chrom"] == chrom, copies, 1)
    factors = np.where(
        np.equal.outer(codes, codes), copy_number, np.outer(copy_number, copy_number)
    )
    return contacts.with_counts(np.asarray(contacts) * factors)


def plant_translocation(human: ContactMap) -> tuple[ContactMap, np.ndarray]:
    """Swap the ends of chromosomes 17 and 18; return the map and the permutation of its bins."""
    first_end = np.flatnonzero(human.bins["chrom"] == "17")[-TRANSLOCATED_BINS:]
    second_end = np.flatnonzero(human.bins["chrom"] == "18")[-TRANSLOCATED_BINS:]
    order = np.arange(len(human))
    order[first_end] = second_end
    order[second_end] = first_end
    return human.with_counts(np.asarray(human)[order][:, order]), order


def fit_coords(contacts: ContactMap) -> np.ndarray:
    return PopulationModel().fit(prepare(contacts)).coords_


def compute_shared_error(reference: np.ndarray, coords: np.ndarray) -> float:
    """Return the error over the bins that have coordinates in both structures."""
    is_valid = ~np.isnan(reference + coords).any(axis=1)
    return compute_error(reference[is_valid], coords[is_valid])


def compute_chromosome_radii(contacts: ContactMap) -> pd.Series:
    """Return each chromosome's mean distance from the centroid, relative to that of all bins."""
    coords = fit_coords(contacts)
    radii = np.linalg.norm(coords - np.nanmean(coords, axis=0), axis=1)
    table = contacts.bins.assign(radius=radii / np.nanmean(radii))
    return table.groupby("chrom", observed=True)["radius"].mean().dropna()


def report_aneuploidy(name: str, contacts: ContactMap, chromosomes: list[str]) -> None:
    baseline = compute_chromosome_radii(contacts)
    x_ratio = baseline["X"] / baseline.drop("X").max()
    print(f"{name}: X at {x_ratio:.2f} of the outermost autosome")
    for chrom in chromosomes:
        for copies in (0.5, 1.5):
            radii = compute_chromosome_radii(plant_copy_number(contacts, chrom, copies))
            change = radii[chrom] / baseline[chrom] - 1
            print(f"  {chrom} x{copies}: radius changes by {change:+.1%}")


def report_edited_counts() -> None:
    chr21 = read_contacts(DATA / "imaging/rao2014_IMR90_chr21_100kb_hg19.RAWobserved.txt")
    reference = fit_coords(chr21)
    outlier_counts = chr21.counts.toarray()
    outlier_counts[200, 400] = 100_000
    variants = {"times 0.6137": 0.6137 * chr21.counts, "with an outlier pixel": outlier_counts}
    for name, counts in variants.items():
        coords = fit_coords(chr21.with_counts(counts))
        print(f"chr21 {name}: {compute_shared_error(reference, coords):.3f}")


def report_scaffolds() -> None:
    fly = read_contacts(FAULTS_DIRECTORY / "fly_with_scaffolds.cool")
    is_chromosome = ~fly.bins["chrom"].str.startswith("Un_").to_numpy(bool)
    reference = fit_coords(fly.select(is_chromosome))
    print(f"300 scaffolds: {compute_shared_error(reference, fit_coords(fly)[is_chromosome]):.3f}")


def report_partial_maps() -> None:
    for name, resolution in (("capture.cool", None), ("microc.pairs.gz", 200)):
        truth = read_structure(FAULTS_DIRECTORY / f"{name.partition('.')[0]}_truth.tsv").coords
        coords = fit_coords(read_contacts(FAULTS_DIRECTORY / name, resolution=resolution))
        print(f"{name}: {compute_shared_error(truth, coords):.3f}")


def report_translocation(human: ContactMap) -> None:
    sample, order = plant_translocation(human)
    coords = fit_coords(sample)
    break_bins = np.flatnonzero(order != np.arange(len(human)))[::TRANSLOCATED_BINS] - 1
    bond_lengths = np.linalg.norm(np.diff(coords, axis=0), axis=1)
    gaps = bond_lengths[break_bins] / np.nanmedian(bond_lengths)
    difference = compute_shared_error(fit_coords(human)[order], coords)
    print(f"translocation: {difference:.3f}, gaps of {gaps.round(1)} bond lengths")


def main() -> None:
    human = read_contacts(DATA / "genomes/rao2014_GM12878_primary_genome_2500kb_hg19.cool")
    mouse = read_contacts(DATA / "formats/mouse_float_counts_2500kb.cool")
    report_aneuploidy("male mouse", mouse, ["3", "11"])
    report_aneuploidy("female human", human, ["4", "18", "19"])
    report_edited_counts()
    report_scaffolds()
    report_partial_maps()
    report_translocation(human)


if __name__ == "__main__":
    main()
