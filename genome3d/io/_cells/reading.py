"""`read_diploid`, and the cells of a .scool file or a table."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

import h5py
import numpy as np
import pandas as pd

from genome3d._data.diploid import NO_PHASES_MESSAGE, DiploidContacts
from genome3d._typing import PathLike
from genome3d.bins import merge_bins
from genome3d.io._cells.lists import (
    is_con_file,
    open_cell_format,
    open_phased_pairs,
    update_read_report,
)
from genome3d.io._cells.matrices import Matrix, infer_matrix_kind, read_matrices
from genome3d.io._cells.selection import find_cell_column, list_cells, select_cell
from genome3d.io._files import annotate_read_errors
from genome3d.io._loci import infer_chromosome_name
from genome3d.io._maps.sources import add_bins_to_request, open_source
from genome3d.io._maps.text.read_pairs import bin_read_pairs
from genome3d.io._request import (
    ReadRequest,
    assign_coarse_bins,
    get_uniform_bin_size,
    parse_resolution,
    select_resolution,
    tile_chromosomes,
)
from genome3d.io._selectors import split_selector
from genome3d.io._table import TextTable


def read_diploid(
    paths: PathLike | Sequence[PathLike],
    *,
    region: str | Sequence[str] | None = None,
    resolution: str | int | None = None,
    bins: PathLike | pd.DataFrame | Mapping[str, int] | None = None,
    format: str | None = None,
    columns: str | Sequence[str] | None = None,
    ids: Literal["0-based", "1-based"] | None = None,
    notes: dict[str, str] | None = None,
) -> DiploidContacts:
    """Read contacts with their phases.

    Parameters
    ----------
    paths : path or sequence of paths
        A .pairs file with phases, HiC-Pro's validPairs with allele tags, Dip-C's .con, or an .npz
        file with ASHIC's matrices or with ``ambiguous``, ``partial`` and ``phased``. Or PASTIS's
        matrices, in any order: .npy, .npz, .mtx or text.
    region : str or sequence of str, optional
        Chromosomes or ranges, such as ``"chr1:10Mb-20Mb"``. By default, everything.
    resolution : int or str, optional
        The bin size, in base pairs or as in ``"1Mb"``. A list of reads requires it or `bins`.
    bins : path, DataFrame or mapping, optional
        The bin table or the chromosome sizes of one homolog.
    format : str, optional
        The layout of a text file, as for `read_contacts`. By default, it is detected.
    columns : str or sequence of str, optional
        The names of the columns of a text file, as for `read_contacts`.
    ids : {"0-based", "1-based"}, optional
        How a matrix of three columns numbers its bins.
    notes : dict, optional
        It receives the detected format, and what was read and excluded.

    Returns
    -------
    DiploidContacts
        Raw counts, over the bins of one homolog.
    """
    paths = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not paths:
        raise ValueError("`paths` is empty. Pass at least one file.")
    request = ReadRequest(
        regions=[region] if isinstance(region, str) else list(region or ()),
        resolution=parse_resolution(resolution),
        format=format,
        columns=re.findall(r"[^,\s]+", columns) if isinstance(columns, str) else columns or (),
        ids=ids,
        selector=split_selector(paths[0])[1],
        read_report={} if notes is None else notes,
    )
    request = add_bins_to_request(request, bins)
    if len(paths) == 1 and has_phases(paths[0], request):
        return _read_phased_list(paths[0], request)
    return _read_matrix_files(paths, request)


def has_phases(path: PathLike, request: ReadRequest | None = None) -> bool:
    """Return whether a file is a list of reads with columns for their phases."""
    with suppress(ValueError, OSError), open_source(path) as source:
        if isinstance(source, Path):
            return is_con_file(source) or bool(open_phased_pairs(source, request or ReadRequest()))
    return False


def stored_cells(path: PathLike) -> list[str]:
    """List the cells of a .scool file, or of a table with a column such as ``cell_id``.

    Parameters
    ----------
    path : str or path
        A contact file.

    Returns
    -------
    list of str
        Every NAME for which `read_contacts` reads ``path::/cells/NAME``. It is empty for any
        other file.
    """
    with suppress(OSError), h5py.File(Path(path).expanduser()) as file:
        cells = file.get("cells")
        if isinstance(cells, h5py.Group):
            return list(cells)
    with suppress(ValueError, OSError), annotate_read_errors(path) as source:
        table = TextTable(source)
        cell_column = find_cell_column(table)
        if cell_column is not None:
            return list_cells(table, cell_column[0])
    return []


def _read_phased_list(path: PathLike, request: ReadRequest) -> DiploidContacts:
    file_name, _ = split_selector(path)
    with annotate_read_errors(file_name) as source, open_cell_format(source) as cell_reads:
        reads = cell_reads or open_phased_pairs(source, request)
        assert reads is not None
        request = select_cell(reads.table, request)
        binned = bin_read_pairs(reads.table, reads.columns, request)
        update_read_report(reads, request)
        contacts = DiploidContacts.from_reads(
            rows=binned.locus_bins[binned.locus_indices],
            phases=binned.pixels[["phase1", "phase2"]].to_numpy(np.int8).T,
            bins=binned.bins,
            counts=binned.pixels["reads"],
        )
        return _apply_request(contacts, request)


def _read_matrix_files(paths: Sequence[PathLike], request: ReadRequest) -> DiploidContacts:
    contents = [_read_matrix_file(path, request) for path in paths]
    bins = request.resolve_bins()
    if bins is None:
        shapes = [content.shape for content in contents if not isinstance(content, dict)]
        n_bins = min((min(shape, default=0) for shape in shapes), default=0)
    else:
        n_bins = len(bins)
    matrices: dict[str, Matrix] = {}
    for path, content in zip(paths, contents, strict=True):
        with annotate_read_errors(path):
            if not isinstance(content, dict):
                content = {infer_matrix_kind(content, n_bins): content}
            duplicates = sorted(content.keys() & matrices.keys())
            if duplicates:
                raise ValueError(f"It is a second {duplicates[0]} matrix. Pass one of each kind.")
            matrices |= content
    with annotate_read_errors(paths[0]) as first_path:
        if matrices.keys() == {"ambiguous"}:
            raise ValueError(f"{NO_PHASES_MESSAGE} If this matrix is the phased one, pass `bins`.")
        contacts = DiploidContacts(**matrices, bins=bins)
        request.read_report["Format"] = f"matrices: {', '.join(sorted(matrices))}"
        if bins is None:
            bin_size = request.resolution or 1
            sizes = {infer_chromosome_name(first_path, request): len(contacts) * bin_size}
            rows, phases, counts = contacts.reads()
            bins = tile_chromosomes(sizes, bin_size)
            contacts = DiploidContacts.from_reads(rows, phases, bins, counts)
        return _apply_request(contacts, request)


def _read_matrix_file(path: PathLike, request: ReadRequest) -> dict[str, Matrix] | Matrix:
    with open_source(path) as source:
        if not isinstance(source, Path) or h5py.is_hdf5(source):
            raise ValueError(f"This format stores no phases. {NO_PHASES_MESSAGE}")
        return read_matrices(source, request)


def _apply_request(contacts: DiploidContacts, request: ReadRequest) -> DiploidContacts:
    """Select the regions and coarsen to the resolution, which a bin table may not have."""
    bins = contacts.bins
    request.parse_regions(list(bins["chrom"].cat.categories))  # Raises for an unknown region.
    is_selected = request.overlaps_regions(
        bins["chrom"].array, bins["start"].to_numpy(), bins["end"].to_numpy()
    )
    if not is_selected.any():
        raise ValueError("No bin of the map lies in the `region`.")
    if not is_selected.all():
        contacts = contacts.select(is_selected)
        bins = contacts.bins
    if request.resolution is None:
        return contacts
    stored_resolution = get_uniform_bin_size(bins)
    if stored_resolution == request.resolution:
        return contacts
    select_resolution([stored_resolution or 1], request.resolution)  # Raises for a non-multiple.
    groups = assign_coarse_bins(bins, request.resolution)
    rows, phases, counts = contacts.reads()
    return DiploidContacts.from_reads(groups[rows], phases, merge_bins(bins, groups), counts)
