"""Explicit conformations as one count model, so that they are judged as an ensemble."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from genome3d._data.contacts import ContactMap
from genome3d._data.count_model import CountModel
from genome3d._data.structure import Structure
from genome3d._typing import Array
from genome3d.analysis._pairs import sample_pairs
from genome3d.bins import BIN_COLUMNS, argsort_bins, get_chromosome_codes
from genome3d.io._homologs import strip_homolog
from genome3d.metrics import MAX_PAIRS, compute_spearman
from genome3d.plotting._chromosomes import get_homolog
from genome3d.plotting._decay import estimate_alpha

# The distance below which two beads are in contact, in median bond lengths.
_CONTACT_RANGE = 2.0


def separate_copies(models: list[Structure]) -> list[Structure]:
    """Split each conformation with chromosomes such as ``chr1(2)`` into haploid structures.

    They are on the bins of the bulk map. A bin with fewer copies than others repeats its beads.
    Models without numbered homologs are returned unchanged.
    """
    bins = models[0].bins
    if not any(get_homolog(name).isdecimal() for name in bins["chrom"].cat.categories):
        return models
    loci = bins[BIN_COLUMNS].assign(chrom=bins["chrom"].astype(str).map(strip_homolog))
    bin_indices = loci.groupby(BIN_COLUMNS, sort=False).ngroup().to_numpy()
    beads_by_bin = np.argsort(bin_indices, kind="stable")
    copy_counts = np.bincount(bin_indices)
    offsets = np.cumsum(copy_counts) - copy_counts
    copy_rows = [beads_by_bin[offsets + copy % copy_counts] for copy in range(copy_counts.max())]
    haploid_bins = loci.iloc[copy_rows[0]]
    return [
        Structure(model.coords[rows], haploid_bins, metadata=model.metadata)
        for model in models
        for rows in copy_rows
    ]


def pool_conformations(models: list[Structure], contacts: ContactMap) -> Structure:
    """Return the first model, with a count model of the mean squared distances over all.

    Its exponent is fitted to `contacts`, and a bin that any model lacks is unplaced.
    """
    modes = np.hstack([model.coords for model in models]) / np.sqrt(len(models))
    is_placed = ~np.isnan(modes.sum(axis=1, keepdims=True))
    pooled = models[0].with_coords(np.where(is_placed, models[0].coords, np.nan))
    count_model = CountModel.of_structure(
        np.where(is_placed, modes, np.nan),
        get_chromosome_codes(contacts.bins),
        contacts.exposure,
        alpha=np.nan,
        beta=1,
    )
    pooled.count_model = replace(count_model, alpha=estimate_alpha(contacts, count_model))
    return pooled


def correlate_contacts(
    models: list[Structure], bead_bins: Array, contacts: ContactMap
) -> dict[str, float]:
    """Return the Spearman correlation of the map with the contacts in `models`, cis and trans.

    `bead_bins` has the row in `contacts` of each row of the models. Pairs without reads count.
    """
    contact_range = _CONTACT_RANGE * np.median(models[0].steps())
    frequencies = sparse.csr_array((len(contacts), len(contacts)))
    for model in models:
        beads = np.flatnonzero(model.placed)
        pairs = KDTree(model.coords[beads]).query_pairs(contact_range, output_type="ndarray")
        indices = tuple(bead_bins[beads[pairs.T]])
        frequencies += sparse.csr_array((np.ones(len(pairs)), indices), frequencies.shape)
    order = argsort_bins(contacts.bins)
    order = order[contacts.mask[order]]
    rows, columns, counts, _ = sample_pairs(contacts.select(order), MAX_PAIRS)
    rows, columns = order[np.array([rows, columns])]
    observed = counts / (contacts.exposure[rows] * contacts.exposure[columns])
    modeled = frequencies[rows, columns] + frequencies[columns, rows]
    codes = get_chromosome_codes(contacts.bins)
    is_cis = codes[rows] == codes[columns]
    masks = {"cis": is_cis, "trans": ~is_cis}
    return {
        name: compute_spearman(observed[mask], modeled[mask])
        for name, mask in masks.items()
        if mask.any()
    }
