"""The input files that the manual's pages on single cells and homologs read."""

import cooler
import numpy as np
import pandas as pd

from genome3d.datasets import make_genome, simulate_cell, simulate_counts, simulate_phasing


def make_read_table(contacts):
    """Return one row per read: the chromosome, position and phase of both ends."""
    rows, phases, counts = contacts.reads()
    columns = {}
    for end, end_rows, end_phases in zip("12", rows, phases, strict=True):
        bins = contacts.bins.take(end_rows)
        columns[f"chr{end}"] = bins["chrom"].array
        columns[f"pos{end}"] = bins["end"].array
        columns[f"phase{end}"] = np.array(["0", "1", "."])[end_phases]
    table = pd.DataFrame(columns)
    return table.loc[table.index.repeat(counts.astype(int))]


def write_cell_inputs(directory):
    genome = make_genome([30, 20, 30, 20], resolution=100_000)

    cell = simulate_cell(genome, 1500, reach=3)
    cell_reads = make_read_table(simulate_phasing(cell, 0.3))
    con_lines = ("{},{},{}\t{},{},{}\n".format(*row) for row in cell_reads.values)
    (directory / "cell.con").write_text("".join(con_lines))
    unphased_reads = cell_reads.drop(columns=["phase1", "phase2"])
    unphased_reads.to_csv(directory / "cell.pairs.gz", sep="\t", index=False)
    counts = cell.counts.tocoo()
    pixels = pd.DataFrame({"bin1_id": counts.row, "bin2_id": counts.col, "count": counts.data})
    cooler.create_scool(str(directory / "cells.scool"), genome.bins, {"a": pixels, "b": pixels})

    bulk = simulate_phasing(simulate_counts(genome))
    make_read_table(bulk).to_csv(directory / "phased.pairs.gz", sep="\t", index=False)
    for name in ("ambiguous", "partial", "phased"):
        np.save(directory / name, getattr(bulk, name).toarray())
    bulk.bins.to_csv(directory / "homolog.bed", sep="\t", header=False, index=False)
