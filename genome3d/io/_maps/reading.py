"""`read_contacts`: detect the format, then select, balance and coarsen alike for all formats."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import h5py
import numpy as np
import pandas as pd

from genome3d._data.contacts import ContactMap
from genome3d._data.pixels import with_data
from genome3d.bins import compute_bin_width, find_overlapping_bins, has_positions, parse_size
from genome3d.io._cells.lists import read_unphased_text
from genome3d.io._files import MATRIX_MARKET_SIGNATURE, NUMPY_SIGNATURES, PathLike, read_signature
from genome3d.io._maps.arrays import read_hicexplorer, read_matrix_market, read_numpy
from genome3d.io._maps.bias import attach_bias_file, check_bias_coverage, check_vector_name
from genome3d.io._maps.cooler import CoolerFile
from genome3d.io._maps.overview import make_overview, names_several_chromosomes, read_overview
from genome3d.io._maps.sources import (
    CoolerLike,
    IndexedFile,
    add_bins_to_request,
    find_hicpro_file,
    get_uri,
    open_source,
)
from genome3d.io._maps.text.detection import LAYOUTS
from genome3d.io._maps.unmeasured import mark_unmeasured, rebuild_contact_map
from genome3d.io._request import (
    MAX_POSITION,
    ReadRequest,
    assign_coarse_bins,
    get_uniform_bin_size,
    parse_resolution,
    select_resolution,
)
from genome3d.io._selectors import split_selector


def read_contacts(
    path: PathLike | CoolerLike,
    *,
    region: str | Sequence[str] | None = None,
    resolution: str | int | None = None,
    bins: PathLike | pd.DataFrame | Mapping[str, int] | None = None,
    balance: PathLike | bool | None = None,
    format: str | None = None,
    columns: str | Sequence[str] | None = None,
    ids: Literal["0-based", "1-based", "bp"] | None = None,
    repeats: Literal["sum", "once"] | None = None,
    band: str | int | None = None,
    notes: dict[str, str] | None = None,
) -> ContactMap:
    """Read a contact map as stored, with its diagonal. The format is detected from the content.

    Parameters
    ----------
    path : path or cooler.Cooler
        .cool, .mcool, .hic, .h5, .npy, .npz, .mtx, or text: a matrix, three columns, bg2, BEDPE,
        Fit-Hi-C or read pairs. Any of them may be gzipped. ``file::/group`` selects a cooler, and
        ``file::/cells/NAME`` one cell of a .scool file or of a table.
    region : str or sequence of str, optional
        Such as ``"chr2"``, ``"chr2:10Mb-20Mb"`` or ``"chr2L,chr2R"``.
    resolution : int or str, optional
        In base pairs, or such as ``"100kb"``: a stored bin size or a multiple of one. For a file
        without genomic positions, the size of its bins.
    bins : path, DataFrame or mapping, optional
        The bin table, or the chromosome sizes in base pairs, of a text or NumPy file.
    balance : str, path or bool, optional
        A stored vector, such as ``"weight"`` or ``"KR"``, or a file of divisive biases, to attach
        as the map's bias. True means ``"weight"``. The counts stay raw.
    format : str, optional
        The layout of a text file that matches several: ``"dense"``, ``"sparse"`` for any list of
        pairs, or a name such as ``"bg2"``, ``"bedpe"`` or ``"pairs"``.
    columns : str or sequence of str, optional
        The role of each column of a list, such as ``"chrom1,pos1,chrom2,pos2,-,count"``.
    ids : {"0-based", "1-based", "bp"}, optional
        Whether the first two of three columns hold bin numbers or positions.
    repeats : {"sum", "once"}, optional
        Whether the lines that repeat a pair are summed. By default they are, unless they are
        exact duplicates.
    band : "all", "cis", int or str, optional
        The measured pairs: all, those within chromosomes, or those up to this genomic separation
        in base pairs. By default it is inferred from the counts.
    notes : dict, optional
        Receives a text report: the detected format under ``"Format"``, the numbers of records
        read and excluded under ``"Read"``, and the coverage of `balance` under ``"Vector"``.

    Returns
    -------
    ContactMap
        The counts, of shape (n_bins, n_bins), with their bin table and any bias.

    Raises
    ------
    NeedsResolution
        If the file holds unbinned positions, and neither `resolution` nor `bins` is given.
    ValueError
        If the file is invalid, or ambiguous without another parameter, which the message names.
    """
    _check_choice("format", format, ("dense", "sparse", *LAYOUTS))
    _check_choice("ids", ids, ("0-based", "1-based", "bp"))
    _check_choice("repeats", repeats, ("sum", "once"))
    bin_size = parse_resolution(resolution)
    if isinstance(columns, str):
        columns = re.split(r"\s*,\s*|\s+", columns.strip())
    if isinstance(balance, bool):
        balance = "weight" if balance else None
    bias_path = balance if balance is not None and Path(balance).is_file() else None
    path = get_uri(path)
    if bins is None:
        bins = find_hicpro_file(Path(path), "_abs.bed")
    is_iced = "_iced." in Path(path).name
    request = ReadRequest(
        regions=_list_regions(region),
        resolution=bin_size,
        balance=None if balance is None or bias_path else str(balance),
        format=format,
        columns=columns or (),
        ids=ids,
        repeats=repeats,
        needs_all_bins=bool(bias_path),
        raw_matrix_path=find_hicpro_file(Path(path), ".matrix") if is_iced else None,
        selector=split_selector(path)[1],
        read_report={} if notes is None else notes,
    )
    request = add_bins_to_request(request, bins)

    with open_source(path) as source:
        if isinstance(source, CoolerFile) and bin_size in source.variable_resolutions:
            request = replace(request, resolution=None)  # It names a level, not a bin size.
        if isinstance(source, Path):
            if names_several_chromosomes(request):
                request = replace(request, needs_all_bins=True)
            contacts = _read_unindexed(source, request)
        else:
            contacts = _read_indexed(source, source.select_level(bin_size), request)
        if bias_path:
            is_indexed = not isinstance(source, Path)
            contacts = attach_bias_file(contacts, bias_path, exact_length=is_indexed)
        contacts = mark_unmeasured(contacts, band)
        overview = None
        if request.regions:
            selected = _select_regions(contacts, request)
            if len(selected.lengths) > 1 and not selected.cis_only:
                if not isinstance(source, Path):
                    overview = read_overview(source)
                elif request.needs_all_bins:
                    overview = make_overview(contacts)
            contacts = selected
        if balance is not None:
            check_bias_coverage(contacts, str(balance), request)
        if request.resolution is not None:
            contacts = _coarsen_map(contacts, request.resolution)
        return contacts.noting(by_name=True, overview=overview) if request.regions else contacts


def stored_resolutions(path: PathLike | CoolerLike) -> list[int]:
    """List the bin sizes of a .cool, .mcool or .hic file.

    Parameters
    ----------
    path : path or cooler.Cooler
        A contact map file.

    Returns
    -------
    list of int
        The bin sizes in base pairs, in ascending order. Empty for any other format.
    """
    with open_source(path) as source:
        return [] if isinstance(source, Path) else source.resolutions


def stored_chromosomes(path: PathLike | CoolerLike) -> list[str]:
    """List the chromosomes of a .cool, .mcool or .hic file, without reading its counts.

    Parameters
    ----------
    path : path or cooler.Cooler
        A contact map file.

    Returns
    -------
    list of str
        The chromosome names, in the order of the file. Empty for any other format.
    """
    with open_source(path) as source:
        return [] if isinstance(source, Path) else source.list_chromosomes(source.resolutions[0])


def stored_vectors(path: PathLike | CoolerLike, resolution: str | int | None = None) -> list[str]:
    """List the balancing vectors of a .cool, .mcool or .hic file.

    Parameters
    ----------
    path : path or cooler.Cooler
        A contact map file.
    resolution : int or str, optional
        In base pairs, or such as ``"100kb"``. Required if the file holds several resolutions.

    Returns
    -------
    list of str
        The names that `read_contacts` accepts as `balance`. Empty for any other format.
    """
    bin_size = None if resolution is None else parse_size(resolution)
    with open_source(path) as source:
        if isinstance(source, Path):
            return []
        return source.list_vectors(source.select_level(bin_size))


def _check_choice(parameter: str, value: str | None, choices: Sequence[str]) -> None:
    if value is not None and value not in choices:
        raise ValueError(f"`{parameter}` must be one of {', '.join(choices)}, not {value!r}.")


def _list_regions(region: str | int | Sequence[str] | None) -> list[str]:
    """Convert the parameter `region` to a list of nonblank strings."""
    if region is None:
        return []
    entries = [region] if isinstance(region, str | int) else region
    return [str(entry) for entry in entries if str(entry).strip()]


def _read_unindexed(path: Path, request: ReadRequest) -> ContactMap:
    """Read a file that has no index, and therefore must be parsed in full."""
    check_vector_name(request.balance, stored_names=[])
    signature = read_signature(path)
    if signature.startswith(NUMPY_SIGNATURES):
        request.read_report["Format"] = "a NumPy matrix"
        return read_numpy(path, request)
    if signature == MATRIX_MARKET_SIGNATURE:
        request.read_report["Format"] = "Matrix Market"
        return read_matrix_market(path, request)
    if h5py.is_hdf5(path):
        _check_no_bins(request)
        request.read_report["Format"] = "HiCExplorer .h5"
        return read_hicexplorer(path)
    return read_unphased_text(path, request)


def _read_indexed(source: IndexedFile, stored_resolution: int, request: ReadRequest) -> ContactMap:
    _check_no_bins(request)
    if request.balance:
        check_vector_name(request.balance, source.list_vectors(stored_resolution))
    if request.needs_all_bins:
        request = replace(request, regions=())
    return source.read_level(stored_resolution, request)


def _check_no_bins(request: ReadRequest) -> None:
    if request.bin_table is not None or request.chromosome_sizes is not None:
        raise ValueError("It has its own bin table. Omit `bins`.")


def _select_regions(contacts: ContactMap, request: ReadRequest) -> ContactMap:
    """Return the submatrix of the bins that overlap the requested regions."""
    bins = contacts.bins
    is_selected = np.zeros(len(contacts), bool)
    for chrom, start, end in request.parse_regions(list(bins["chrom"].unique())):
        # An end far beyond the number of bins is in base pairs, not a bin number.
        if not has_positions(bins) and 2 * len(bins) < end < MAX_POSITION:
            raise ValueError("It has no genomic positions. Give `resolution` or `bins`.")
        is_selected[find_overlapping_bins(bins, chrom, start, end)] = True
    if is_selected.all():
        return contacts
    return rebuild_contact_map(contacts.select(is_selected))


def _coarsen_map(contacts: ContactMap, resolution: int) -> ContactMap:
    """Sum the counts into bins of `resolution` base pairs. Integer counts stay integers."""
    bins = contacts.bins
    bin_size = get_uniform_bin_size(bins)
    if bin_size:
        select_resolution([bin_size], resolution)  # Raises unless it is a multiple.
    elif compute_bin_width(bins) > resolution:
        raise ValueError(
            f"Its bins of about {compute_bin_width(bins):,} bp are wider than the resolution "
            f"{resolution}."
        )
    groups = assign_coarse_bins(bins, resolution)
    if groups.max() + 1 == len(contacts):
        return contacts
    coarse_map = contacts.merge(groups)
    if not contacts.has_whole_counts:
        return coarse_map
    if not coarse_map.has_whole_counts:
        rounded_counts = with_data(coarse_map.counts, np.rint(coarse_map.counts.data))
        coarse_map = coarse_map.with_counts(rounded_counts)
    return coarse_map.with_scaling(None) if contacts.bias is None else coarse_map
