"""Writing contact maps."""

import io
import warnings
from itertools import pairwise
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from scipy import sparse

from genome3d import __version__
from genome3d._data.contacts import ContactMap
from genome3d._data.pixels import get_row_indices, symmetrize
from genome3d.bins import (
    BIN_COLUMNS,
    argsort_bins,
    check_bins,
    format_locus,
    get_chromosome_codes,
    make_bins,
)
from genome3d.io._escaping import format_table
from genome3d.io._files import PathLike, atomic_path, check_writable
from genome3d.io._loci import locate_positions
from genome3d.io._maps.cooler import PADDING_COLUMN
from genome3d.io._request import MAX_BINS, get_uniform_bin_size

# The formats that `write_contacts` supports.
_CONTACT_EXTENSIONS = [".cool", ".bg2", ".npy", ".npz"]
# The maximum size of an HDF5 enum type in bytes. It must fit an object header of 64 kB.
_MAX_ENUM_BYTES = 60_000
# The bytes that a member of an enum takes besides its name: terminator, alignment and value.
_ENUM_MEMBER_BYTES = 13


def check_contacts_output(path: PathLike) -> None:
    """Check that `write_contacts` accepts a path, without writing to it.

    Parameters
    ----------
    path : path
        The output file.

    Raises
    ------
    ValueError
        If the extension is not .cool, .bg2, .npy or .npz, optionally followed by .gz.
    OSError
        If the file cannot be created or replaced.
    """
    check_writable(path, _CONTACT_EXTENSIONS)


def write_contacts(contacts: ContactMap, path: PathLike) -> None:
    """Write the raw counts of a contact map. The file is replaced atomically.

    Parameters
    ----------
    contacts : ContactMap
        The map, of shape (n_bins, n_bins). Its bias is not written.
    path : path
        The extension selects the format: .cool, .bg2, .npy (the dense symmetric matrix) or .npz
        (the sparse upper triangle), optionally followed by .gz. Only .cool stores all bins.
    """
    check_contacts_output(path)
    with atomic_path(path) as temporary_path:
        if temporary_path.suffix == ".npy":
            np.save(temporary_path, symmetrize(contacts.counts).toarray())
        elif temporary_path.suffix == ".npz":
            sparse.save_npz(temporary_path, contacts.counts)
        else:
            sorted_map = contacts.select(argsort_bins(contacts.bins))
            counts = sorted_map.counts
            if sorted_map.has_whole_counts:
                counts = counts.astype(np.int64)
            bins = check_bins(sorted_map.bins[BIN_COLUMNS], len(sorted_map))
            write_pixels = _write_cooler if temporary_path.suffix == ".cool" else _write_bg2
            write_pixels(counts, bins, temporary_path)


def _write_bg2(counts: sparse.csr_array, bins: pd.DataFrame, path: Path) -> None:
    loci = format_table(bins, header=False).split("\n")
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for row_locus, (start, stop) in zip(loci, pairwise(counts.indptr), strict=False):
            columns = counts.indices[start:stop].tolist()
            row_counts = counts.data[start:stop].tolist()
            lines = [
                f"{row_locus}\t{loci[column]}\t{count}\n"
                for column, count in zip(columns, row_counts, strict=True)
            ]
            file.write("".join(lines))


def _pad_bins(bins: pd.DataFrame) -> tuple[pd.DataFrame, int | None]:
    """Fill the gaps before and between sorted bins, as the cooler schema allows none.

    Returns the padded bin table, and its bin size in base pairs, or None if that varies.
    """
    ends_by_chromosome = bins.groupby("chrom", observed=True)["end"]
    chromosome_sizes = ends_by_chromosome.max()
    previous_end = ends_by_chromosome.shift(fill_value=0)
    overlaps_previous = bins["start"] < previous_end
    if overlaps_previous.any():
        locus = format_locus(bins, overlaps_previous.argmax())
        raise ValueError(f"A cooler cannot hold bins that overlap, as {locus} does.")
    bin_size = get_uniform_bin_size(bins)
    if bin_size and chromosome_sizes.sum() // bin_size < MAX_BINS:
        return make_bins(chromosome_sizes.to_dict(), bin_size), bin_size
    gaps = bins.assign(start=previous_end, end=bins["start"])[bins["start"] > previous_end]
    return pd.concat([bins, gaps]).sort_values(["chrom", "start"]), None


def _make_chromosome_dtype(names: list[str]) -> np.dtype:
    """Return the enum by which cooler names the chromosome of a bin, or int32 if too large."""
    if sum(len(name.encode()) + _ENUM_MEMBER_BYTES for name in names) >= _MAX_ENUM_BYTES:
        return np.dtype(np.int32)
    return h5py.enum_dtype({name: code for code, name in enumerate(names)}, np.int32)


def _write_cooler(counts: sparse.csr_array, bins: pd.DataFrame, path: Path) -> None:
    """Write the upper triangle `counts` of the sorted `bins` in version 3 of the cooler schema."""
    padded_bins, bin_size = _pad_bins(bins)
    n_padded_bins = len(padded_bins)
    bin_ids = locate_positions(padded_bins, bins["chrom"].array, bins["start"].to_numpy())
    chromosome_codes = get_chromosome_codes(padded_bins)
    chromosome_sizes = padded_bins.groupby("chrom", observed=True)["end"].max()
    names = list(chromosome_sizes.index)
    non_ascii_names = [name for name in names if not name.isascii()]
    if non_ascii_names:
        message = f"cooler cannot open a file with a name such as {non_ascii_names[0]}."
        warnings.warn(message, stacklevel=3)

    bin1_offset = counts.indptr[np.searchsorted(bin_ids, np.arange(n_padded_bins + 1))]
    datasets = {
        "chroms/name": np.array([name.encode() for name in names]),
        "chroms/length": chromosome_sizes.to_numpy(),
        "bins/chrom": chromosome_codes.astype(_make_chromosome_dtype(names)),
        "bins/start": padded_bins["start"].to_numpy(),
        "bins/end": padded_bins["end"].to_numpy(),
        "pixels/bin1_id": bin_ids[get_row_indices(counts)],
        "pixels/bin2_id": bin_ids[counts.indices],
        "pixels/count": counts.data,
        "indexes/chrom_offset": np.searchsorted(chromosome_codes, np.arange(len(names) + 1)),
        "indexes/bin1_offset": bin1_offset.astype(np.int64),
    }
    if len(bins) < n_padded_bins:
        is_padding = np.isin(np.arange(n_padded_bins), bin_ids, invert=True)
        datasets[f"bins/{PADDING_COLUMN}"] = is_padding.astype(np.int8)
    attributes = {
        "format": "HDF5::Cooler",
        "format-version": 3,
        "generated-by": f"genome3d-{__version__}",
        "storage-mode": "symmetric-upper",
        "bin-type": "fixed" if bin_size else "variable",
        "bin-size": bin_size or "null",
        "nbins": n_padded_bins,
        "nchroms": len(names),
        "nnz": counts.nnz,
        "sum": counts.data.sum(),
    }

    # The HDF5 library may crash on a full disk, so the file is built in memory.
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        for name, values in datasets.items():
            file.create_dataset(name, data=values, compression="gzip", shuffle=True)
        file.attrs.update(attributes)
    path.write_bytes(buffer.getbuffer())
