"""Cooler files of any schema version: .cool, .mcool and ``file::/group``.

They are read with h5py, as hictkpy rejects files that predate the ``format`` attribute.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from scipy import sparse

from genome3d._data.contacts import ContactMap
from genome3d._data.packed_pixels import PackedPixels, PixelPacker
from genome3d._data.pair_rows import split_into_chunks
from genome3d._kernels.threads import parallel_map
from genome3d._progress import refresh_progress
from genome3d._typing import Array
from genome3d.bins import group_consecutive_bins, merge_bins
from genome3d.io._maps.hdf5_column import Hdf5Column
from genome3d.io._request import (
    ReadRequest,
    Region,
    check_bin_count,
    expand_bin_ranges,
    merge_bin_ranges,
    select_resolution,
)

# The column that marks the bins which `write_contacts` added to tile each chromosome from 0.
PADDING_COLUMN = "padding"

# The names of Juicer's vectors, which are divisive. Converters copy them without an attribute
# that says so.
_DIVISIVE_VECTOR_NAMES = re.compile(r"((GW|INTER)_)?(KR|VC|VC_SQRT|SCALE)")
# The versions of hic2cool that inverted those vectors.
_INVERTING_GENERATORS = re.compile(r"hic2cool-0\.[0-4]\.")
# The number of pixels buffered in memory before the columns outside a region are discarded.
_PIXELS_PER_BLOCK = 10_000_000
# The number of pixels that one thread reads at a time.
_PIXELS_PER_CHUNK = 1 << 17
# The maximum number of HDF5 groups that a message lists.
_MAX_LISTED_GROUPS = 20


class CoolerFile:
    """An open HDF5 file with one cooler, or level, for each resolution.

    Attributes
    ----------
    resolutions : list of int
        The bin size of each level in base pairs, ascending. A level with variable bins is
        identified by its group name in a .mcool file, and otherwise by 1.
    variable_resolutions : list of int
        Those of `resolutions` that identify a level with variable bins.
    """

    def __init__(self, path: Path, group: str = "") -> None:
        try:
            self._file = h5py.File(path)
        except OSError as error:
            raise ValueError(f"The HDF5 file is damaged, truncated or in use: {error}") from error
        try:
            self._levels = _find_levels(self._file, group or "/")
        except ValueError:
            self.close()
            raise
        self.resolutions = sorted(self._levels)
        self.variable_resolutions = [
            resolution
            for resolution in self.resolutions
            if _get_bin_size(self._levels[resolution]) != resolution
        ]

    def close(self) -> None:
        self._file.close()

    def select_level(self, resolution: int | None) -> int:
        """Return the stored resolution from which to compute `resolution`; prefer uniform bins."""
        if resolution is None:
            return select_resolution(self.resolutions, None)
        if resolution in self.resolutions:
            return resolution
        uniform_resolutions = sorted(set(self.resolutions) - set(self.variable_resolutions))
        if uniform_resolutions:
            return select_resolution(uniform_resolutions, resolution)
        return self.variable_resolutions[0]

    def list_chromosomes(self, resolution: int) -> list[str]:
        return _read_chromosome_names(self._levels[resolution])

    def count_bins(self, resolution: int) -> int:
        with _translate_read_errors():
            return len(self._levels[resolution]["bins/start"])

    def list_vectors(self, resolution: int) -> list[str]:
        """Return the names of the floating-point columns of the bin table."""
        columns = self._levels[resolution]["bins"]
        return [name for name, column in columns.items() if column.dtype.kind == "f"]

    def read_level(self, resolution: int, request: ReadRequest) -> ContactMap:
        """Read the requested regions and balancing vector at a stored resolution."""
        level = self._levels[resolution]
        request.read_report["Format"] = f"cooler, group {level.name}"
        with _translate_read_errors():
            return _read_contact_map(level, request)

    def read_merged(self, resolution: int, group_size: int) -> ContactMap:
        """Read a whole level, summed over groups of consecutive bins, in bounded memory."""
        with _translate_read_errors():
            return _read_merged_map(self._levels[resolution], group_size)


@contextmanager
def _translate_read_errors() -> Iterator[None]:
    try:
        yield
    except (KeyError, OSError) as error:
        raise ValueError(f"The cooler is damaged or incomplete: {error}") from error


def _find_levels(file: h5py.File, group_name: str) -> dict[int, h5py.Group]:
    """Map each resolution to its cooler, in or below the group `group_name`."""
    root = file.get(group_name)
    if not isinstance(root, h5py.Group):
        raise ValueError(f"It has no group {group_name}.")
    if "pixels" in root:
        return {_get_resolution(root): root}
    coolers = [
        member
        for member in root.get("resolutions", root).values()
        if isinstance(member, h5py.Group) and ("pixels" in member or "resolutions" in member)
    ]
    if len(coolers) == 1:
        return _find_levels(file, coolers[0].name)
    if coolers:
        levels = {_get_resolution(group): group for group in coolers if "pixels" in group}
        # Levels have numeric names. Groups with other names may be different samples.
        has_numeric_names = all(group.name.rpartition("/")[2].isdigit() for group in coolers)
        if has_numeric_names and len(levels) == len(coolers):
            return levels
        choices = " or ".join(f"::{group.name}" for group in coolers[:_MAX_LISTED_GROUPS])
        raise ValueError(f"It holds several maps. Add {choices} to its name.")
    if "cells" in root:
        raise ValueError(f"It holds single cells. Add ::/cells/{next(iter(root['cells']))}.")
    if "edges" in root and "regions" in root:
        raise ValueError(
            "This is FAN-C's HDF5 format, not Juicer's .hic. Convert it with `fanc to-cooler`."
        )
    raise ValueError("This HDF5 file is not a cooler. Convert it to .cool.")


def _get_attribute(level: h5py.Group, name: str) -> str:
    value = level.attrs.get(name)
    return value.decode() if isinstance(value, bytes) else str(value)


def _get_bin_size(level: h5py.Group) -> int | None:
    bin_size = _get_attribute(level, "bin-size")
    return int(bin_size) if bin_size.isdigit() else None


def _get_resolution(level: h5py.Group) -> int:
    match = re.fullmatch(r".*/resolutions/(\d+)", level.name)
    if match:
        return int(match[1])
    return _get_bin_size(level) or 1


def _is_divisive(level: h5py.Group, vector_name: str) -> bool:
    """Return whether counts are divided by a vector, as opposed to multiplied."""
    attribute = level["bins"][vector_name].attrs.get("divisive_weights")
    if attribute is not None:
        return bool(attribute)
    is_inverted = _INVERTING_GENERATORS.match(_get_attribute(level, "generated-by"))
    return bool(_DIVISIVE_VECTOR_NAMES.fullmatch(vector_name)) and not is_inverted


def _read_chromosome_names(level: h5py.Group) -> list[str]:
    return list(level["chroms/name"].asstr("utf-8")[:])


def _read_contact_map(level: h5py.Group, request: ReadRequest) -> ContactMap:
    names = _read_chromosome_names(level)
    chromosome_offsets = level["indexes/chrom_offset"][:]
    n_stored_bins = int(chromosome_offsets[-1])
    if request.regions:
        regions = request.parse_regions(names)
        bin_ranges = [
            _find_bin_range(level, chromosome_offsets, names.index(region.chrom), region)
            for region in regions
        ]
        bin_ranges = merge_bin_ranges(bin_ranges, regions)
    else:
        check_bin_count(n_stored_bins)
        bin_ranges = [(0, n_stored_bins)]

    def read_column(name: str) -> Array:
        return np.concatenate([level["bins"][name][start:stop] for start, stop in bin_ranges])

    bin_ids = expand_bin_ranges(bin_ranges)
    chromosome_codes = np.searchsorted(chromosome_offsets, bin_ids, "right") - 1
    chrom = pd.Categorical.from_codes(chromosome_codes, names)
    bins = pd.DataFrame({"chrom": chrom, "start": read_column("start"), "end": read_column("end")})

    bias = None
    if request.balance:
        bias = read_column(request.balance).astype(np.float64)
        if not _is_divisive(level, request.balance):
            bias = 1 / np.where(bias > 0, bias, np.nan)

    generator = _get_attribute(level, "generated-by")
    if generator.startswith("genome3d") and PADDING_COLUMN in level["bins"]:
        is_map_bin = read_column(PADDING_COLUMN) == 0
        if not is_map_bin.any():
            raise ValueError("No bin of the map lies in the region.")
        bin_ids = bin_ids[is_map_bin]
        bins = bins[is_map_bin]
        bias = None if bias is None else bias[is_map_bin]

    counts = _read_submatrix(level, bin_ids, n_stored_bins)
    return ContactMap(counts, bins=bins, bias=bias, copy=False)


def _read_merged_map(level: h5py.Group, group_size: int) -> ContactMap:
    names = _read_chromosome_names(level)
    codes = np.repeat(np.arange(len(names)), np.diff(level["indexes/chrom_offset"][:]))
    chrom = pd.Categorical.from_codes(codes, names)
    edges = {name: level["bins"][name][:].astype(np.int64) for name in ("start", "end")}
    bins = pd.DataFrame({"chrom": chrom, **edges})
    groups = group_consecutive_bins(bins, group_size)
    membership = sparse.csr_array((np.ones(len(bins)), (np.arange(len(bins)), groups)))
    table = _PixelTable(level, len(bins))
    counts = sparse.csr_array((membership.shape[1],) * 2)
    for start, stop in split_into_chunks(level["indexes/bin1_offset"][:], _PIXELS_PER_BLOCK):
        counts += membership[start:stop].T.tocsr() @ (table.read_rows(start, stop) @ membership)
    return ContactMap(counts, bins=merge_bins(bins, groups), copy=False)


def _find_bin_range(
    level: h5py.Group, chromosome_offsets: Array, chromosome_code: int, region: Region
) -> tuple[int, int]:
    """Return the half-open range of the ids of the bins that overlap `region`."""
    offset = chromosome_offsets[chromosome_code]
    chromosome_bins = slice(offset, chromosome_offsets[chromosome_code + 1])
    start = offset + (level["bins/end"][chromosome_bins] <= region.start).sum()
    stop = offset + (level["bins/start"][chromosome_bins] < region.end).sum()
    return int(start), int(stop)


def _read_submatrix(
    level: h5py.Group, bin_ids: Array, n_stored_bins: int
) -> sparse.csr_array | PackedPixels:
    """Read the pixels between the sorted `bin_ids`; shape (len(bin_ids), len(bin_ids))."""
    table = _PixelTable(level, n_stored_bins)
    if len(bin_ids) == n_stored_bins:
        return table.read_all()
    # A row extends beyond the region, so rows are read and cropped in blocks to bound memory.
    first_id = bin_ids[0]
    pixel_offsets = level["indexes/bin1_offset"][first_id : bin_ids[-1] + 1][bin_ids - first_id]
    ends_block = (np.diff(bin_ids) > 1) | (np.diff(pixel_offsets // _PIXELS_PER_BLOCK) > 0)
    blocks = [
        table.read_rows(block_ids[0], block_ids[-1] + 1)[:, bin_ids]
        for block_ids in np.split(bin_ids, np.flatnonzero(ends_block) + 1)
    ]
    return sparse.vstack(blocks)


class _PixelTable:
    """The pixels of a level. They are sorted and indexed by row, which is the CSR format."""

    def __init__(self, level: h5py.Group, n_bins: int) -> None:
        self._n_bins = n_bins
        self._row_offsets = level["indexes/bin1_offset"]
        self._bin2_ids = Hdf5Column(level["pixels/bin2_id"])
        self._counts = Hdf5Column(level["pixels/count"])

    def read_all(self) -> sparse.csr_array | PackedPixels:
        """Read the whole map, packed if it is an upper triangle of positive integers."""
        if self._counts.dtype.kind not in "iu":
            return self.read_rows(0, self._n_bins)
        indptr = self._read_indptr(0, self._n_bins)
        packer = PixelPacker(indptr - indptr[0])
        self._read_pixels(indptr, packer.store)
        pixels = packer.finish()
        return pixels if pixels.is_canonical else pixels.to_csr()

    def read_rows(self, start_row: int, stop_row: int) -> sparse.csr_array:
        """Read consecutive rows; shape (stop_row - start_row, n_bins)."""
        indptr = self._read_indptr(start_row, stop_row)
        n_pixels = int(indptr[-1] - indptr[0])
        index_dtype = sparse.get_index_dtype(maxval=max(self._n_bins, n_pixels))
        counts = np.empty(n_pixels)
        columns = np.empty(n_pixels, index_dtype)

        def store_chunk(start: int, chunk_columns: Array, chunk_counts: Array) -> None:
            columns[start : start + len(chunk_columns)] = chunk_columns
            counts[start : start + len(chunk_columns)] = chunk_counts

        self._read_pixels(indptr, store_chunk)
        indptr = (indptr - indptr[0]).astype(index_dtype)
        return sparse.csr_array((counts, columns, indptr), (stop_row - start_row, self._n_bins))

    def _read_indptr(self, start_row: int, stop_row: int) -> Array:
        indptr = self._row_offsets[start_row : stop_row + 1].astype(np.int64)
        if (
            len(indptr) <= stop_row - start_row
            or (np.diff(indptr) < 0).any()
            or not 0 <= indptr[0] <= indptr[-1] <= len(self._counts)
        ):
            raise ValueError("The index of the cooler is damaged.")
        return indptr

    def _read_pixels(self, indptr: Array, store: Callable[[int, Array, Array], None]) -> None:
        """Call ``store(start, columns, counts)`` in threads; `start` counts from ``indptr[0]``."""
        first_pixel = int(indptr[0])
        end_pixel = int(indptr[-1])
        # A range shorter than the stored chunks would decompress each of them several times.
        step = max(_PIXELS_PER_CHUNK, self._bin2_ids.chunk_length, self._counts.chunk_length)
        step -= step % (self._bin2_ids.chunk_length or 1)

        def read_chunk(aligned_start: int) -> None:
            start = max(aligned_start, first_pixel)
            stop = min(aligned_start + step, end_pixel)
            bin2_ids = self._bin2_ids.read(start, stop)
            if not 0 <= bin2_ids.min(initial=0) <= bin2_ids.max(initial=0) < self._n_bins:
                raise ValueError(f"A pixel lies outside the {self._n_bins:,} bins of the cooler.")
            store(start - first_pixel, bin2_ids, self._counts.read(start, stop))

        task_arguments = [(start,) for start in range(first_pixel // step * step, end_pixel, step)]
        for n_completed, _ in enumerate(parallel_map(read_chunk, task_arguments), 1):
            refresh_progress(f"Reading, {n_completed / len(task_arguments):.0%}")
