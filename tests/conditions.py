"""Conditions with known differences, and the edits that imitate a library's quality."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist, squareform

from genome3d import ContactMap
from genome3d.bins import get_chromosome_codes, make_bins

RESOLUTION = 100_000


def compute_rms_distances(lengths, compartment_strength=1.5, moved=slice(0), extension=1.0):
    """The exact RMS distances of centered random walks with two compartments.

    The bins `moved` fluctuate as a block, away from all others. `extension` multiplies the mean
    squared length of the first few bonds of any segment.
    """
    chains = np.repeat(np.arange(len(lengths)), lengths)
    positions = np.concatenate([np.arange(length) for length in lengths])
    sizes = np.repeat(lengths, lengths)
    separations = np.abs(positions[:, None] - positions)
    squared_radii = sizes * (1 / 3 - positions / sizes * (1 - positions / sizes))
    cis = separations + 3 * (extension - 1) * (1 - np.exp(-separations / 3))
    trans = squared_radii[:, None] + squared_radii + 32
    features = np.zeros((len(chains), 2))
    features[:, 0] = compartment_strength * np.tanh(2 * np.sin(np.arange(len(chains)) / 4.5))
    features[moved, 1] = 4
    squared_distances = np.where(chains[:, None] == chains, cis, trans)
    return np.sqrt(squared_distances + squareform(pdist(features, "sqeuclidean")))


def simulate_library(rms_distances, lengths, rng, counts_per_bin=10_000):
    """Poisson counts that fall with the fourth power of the distance, with random biases."""
    bias = rng.lognormal(0, 0.2, len(rms_distances))
    means = squareform(np.outer(bias, bias), checks=False) * squareform(rms_distances) ** -4
    counts = rng.poisson(means * counts_per_bin * len(bias) / 2 / means.sum())
    sizes = {f"chr{number}": RESOLUTION * length for number, length in enumerate(lengths, 1)}
    return ContactMap(squareform(counts), bins=make_bins(sizes, RESOLUTION))


def compute_true_ratios(first, second, bins):
    """The log2 ratio of two distance matrices, centered over log-uniform cis separations."""
    rows, columns = np.triu_indices(len(bins), 1)
    codes = get_chromosome_codes(bins)
    sizes = np.bincount(codes)[codes[rows]]
    separations = columns - rows
    is_cis = codes[rows] == codes[columns]
    weights = np.log1p(1 / separations) / np.log(sizes) * sizes / np.maximum(sizes - separations, 1)
    ratios = np.log2(second[rows, columns] / first[rows, columns])
    return squareform(ratios - np.average(ratios, weights=is_cis * weights))


def make_pair_table(bins, rows, columns):
    """The BEDPE table of pairs of bins."""
    loci = bins[["chrom", "start", "end"]]
    first = loci.iloc[rows].add_suffix("1").reset_index(drop=True)
    second = loci.iloc[columns].add_suffix("2").reset_index(drop=True)
    return pd.concat([first, second], axis=1)


def add_ligations(contacts, fraction, rng):
    """Add reads that join two random read ends, until they are `fraction` of all reads."""
    counts = contacts.counts.toarray()
    ends = counts.sum(axis=0) + counts.sum(axis=1)
    means = np.triu(np.outer(ends, ends), 1)
    means *= fraction / (1 - fraction) * counts.sum() / means.sum()
    return contacts.with_counts(counts + rng.poisson(means))
