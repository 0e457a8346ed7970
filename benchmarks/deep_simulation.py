"""Write a simulated deep map as a cooler, block by block, so that memory does not limit its size.

python benchmarks/deep_simulation.py OUT.cool {genome_10000,genome_30000,human_25kb} [--seed N]

The expected count of a pair is the sum of distance**-3 over eight unrelated conformations, times
two biases. Another --seed draws other reads from the same expected counts.
"""

import argparse
from pathlib import Path

import h5py
import numpy as np
from isal import isal_zlib
from numba import njit

from genome3d.bins import get_chromosome_codes
from genome3d.datasets import make_genome

# fmt: off
HUMAN_MEGABASES = [
    248, 242, 198, 190, 182, 171, 159, 145, 138, 134, 135, 133,
    114, 107, 102, 90, 83, 80, 59, 64, 47, 51, 156,
]
# fmt: on
# The bins of each chromosome, the bin size in base pairs, and the expected reads of a bin.
MAPS = {
    "genome_10000": ([3000, 2500, 2000, 1500, 1000], 10_000, 145_000),
    "genome_30000": ([9000, 7500, 6000, 4500, 3000], 10_000, 180_000),
    "human_25kb": ([40 * megabases for megabases in HUMAN_MEGABASES], 25_000, 90_000),
}
CONFORMATION_COUNT = 8
CHUNK_PIXELS = 8192  # In a chunk of the HDF5 datasets.
BLOCK_ROWS = 64  # Rows that are drawn at a time.
PIXEL_DTYPES = {"bin1_id": np.int64, "bin2_id": np.int64, "count": np.int32}


@njit(fastmath=True, error_model="numpy")
def compute_means(conformations, bias, row, first_column):
    """Return a row of expected counts at unit depth. `conformations` is (n, 3, n_bins)."""
    means = np.zeros(len(bias) - first_column, np.float32)
    for coords in conformations:
        x = coords[0, first_column:]
        y = coords[1, first_column:]
        z = coords[2, first_column:]
        row_x, row_y, row_z = coords[:, row]
        for k in range(len(means)):
            squared = (x[k] - row_x) ** 2 + (y[k] - row_y) ** 2 + (z[k] - row_z) ** 2
            squared = max(squared, np.float32(0.25))
            means[k] += np.float32(1) / (squared * np.sqrt(squared))
    return means * bias[row] * bias[first_column:]


@njit
def draw_row(rng, means, depth):
    """Draw Poisson counts. Small ones are the arrivals of one Poisson process along the row."""
    counts = np.zeros(len(means), np.int32)
    waiting_time = rng.standard_exponential()
    for k in range(len(means)):
        mean = depth * means[k]
        if mean > 10:
            counts[k] = rng.poisson(mean)
            continue
        waiting_time -= mean
        while waiting_time < 0:
            counts[k] += 1
            waiting_time += rng.standard_exponential()
    columns = np.flatnonzero(counts)
    return columns, counts[columns]


class ChunkWriter:
    """Appends to a shuffled, deflated dataset, with a faster compressor than that of HDF5."""

    def __init__(self, file, name, dtype):
        self.dataset = file.create_dataset(
            name, (0,), dtype, maxshape=(None,), chunks=(CHUNK_PIXELS,), compression=1, shuffle=True
        )
        self.pending = np.zeros(0, dtype)

    def append(self, values):
        offset = len(self.dataset) - len(self.pending)
        values = np.concatenate([self.pending, values], dtype=self.pending.dtype)
        self.dataset.resize((offset + len(values),))
        for start in range(0, len(values), CHUNK_PIXELS):
            chunk = np.resize(values[start : start + CHUNK_PIXELS], CHUNK_PIXELS)
            shuffled = chunk.view(np.uint8).reshape(CHUNK_PIXELS, -1).T.tobytes()
            self.dataset.id.write_direct_chunk((offset + start,), isal_zlib.compress(shuffled))
        self.pending = values[len(values) // CHUNK_PIXELS * CHUNK_PIXELS :]


def write_deep_map(path, name, seed=0):
    """Write the map `name` of MAPS, with the reads of `seed`."""
    lengths, bin_size, reads_per_bin = MAPS[name]
    genomes = [
        make_genome(lengths, resolution=bin_size, random_state=index)
        for index in range(CONFORMATION_COUNT)
    ]
    conformations = np.array([genome.coords.T for genome in genomes], np.float32, order="C")
    bins = genomes[0].bins
    n_bins = len(bins)
    bias = np.random.default_rng(0).lognormal(0, 0.2, n_bins).astype(np.float32)
    sampled_rows = range(0, n_bins, n_bins // 50)
    row_sums = [compute_means(conformations, bias, row, 0).sum() for row in sampled_rows]
    depth = reads_per_bin / float(np.mean(row_sums))

    rng = np.random.default_rng([1, seed])
    row_lengths = []
    with h5py.File(path, "w") as file:
        writers = [ChunkWriter(file, f"pixels/{key}", dtype) for key, dtype in PIXEL_DTYPES.items()]
        for rows in np.array_split(np.arange(n_bins), n_bins // BLOCK_ROWS):
            draws = [draw_row(rng, compute_means(conformations, bias, i, i), depth) for i in rows]
            block_lengths = [len(offsets) for offsets, _ in draws]
            row_lengths += block_lengths
            bin1_ids = np.repeat(rows, block_lengths)
            offsets, counts = map(np.concatenate, zip(*draws, strict=True))
            for writer, values in zip(writers, (bin1_ids, bin1_ids + offsets, counts), strict=True):
                writer.append(values)
        file["chroms/name"] = np.array(bins["chrom"].cat.categories, "S")
        file["chroms/length"] = np.multiply(lengths, bin_size)
        file["bins/chrom"] = get_chromosome_codes(bins)
        file["bins/start"] = bins["start"].to_numpy()
        file["bins/end"] = bins["end"].to_numpy()
        file["indexes/chrom_offset"] = np.cumsum([0, *lengths])
        file["indexes/bin1_offset"] = np.cumsum([0, *row_lengths])
        file.attrs.update({"format": "HDF5::Cooler", "bin-size": bin_size, "nnz": sum(row_lengths)})
    print(f"{path}: {n_bins:,} bins, {sum(row_lengths):,} non-zero pairs")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("name", choices=MAPS)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    write_deep_map(options.path, options.name, options.seed)
