"""Structures as tables with a row for each bead: .tsv, Dip-C's .3dg, and bare x y z."""

import re
from collections.abc import Mapping, Sequence
from itertools import zip_longest

import numpy as np
import pandas as pd

from genome3d._data.diploid import HOMOLOG_SUFFIXES
from genome3d._data.structure import EMBEDDING_METADATA, Structure, is_embedding
from genome3d._typing import Array
from genome3d.bins import BIN_COLUMNS, check_bins
from genome3d.io._escaping import escape_name, format_table, unescape_name
from genome3d.io._loci import infer_resolution, locate_positions
from genome3d.io._request import tile_chromosomes
from genome3d.io._sniffing import MISSING_TOKENS
from genome3d.io._table import TextTable

# The comment line that marks a consensus embedding in a table without named columns.
EMBEDDING_COMMENT = "#Coordinates: embedding"
# The coordinate columns.
_AXES = ["x", "y", "z"]
# The columns of a table without a header, by their number.
_DEFAULT_COLUMNS = {3: _AXES, 5: ["chrom", "start", *_AXES], 6: [*BIN_COLUMNS, *_AXES]}
# Column names of other tools.
_COLUMN_ALIASES = {"chr": "chrom", "chromosome": "chrom", "pos": "start", "position": "start"}
# A header line of hickit, with the name and the length of a chromosome.
_HICKIT_CHROMOSOME = re.compile(r"#chromosome:\s+(\S+)\s+(\d+)")


def format_tsv(models: Sequence[Structure]) -> str:
    """Serialize all bins with their tracks, and a last column for an ensemble or an embedding.

    An embedding is marked by a column, because a comment line would break plain table readers.
    """
    frames = []
    for model_number, model in enumerate(models, 1):
        tracks = {escape_name(name, is_track=True): values for name, values in model.tracks.items()}
        frame = pd.concat([_tabulate_beads(model), pd.DataFrame(tracks)], axis=1)
        frames.append(frame.assign(model=model_number) if len(models) > 1 else frame)
    table = pd.concat(frames, ignore_index=True)
    if is_embedding(models):
        table = pd.concat([table, pd.DataFrame(EMBEDDING_METADATA, table.index)], axis=1)
    return format_table(table, header=list(table))


def format_3dg(structure: Structure) -> str:
    """Serialize the chromosome, start and coordinates of the placed bins."""
    beads = _tabulate_beads(structure)[structure.placed].drop(columns="end")
    comment = EMBEDDING_COMMENT + "\n" if is_embedding([structure]) else ""
    return comment + format_table(beads, header=False)


def _tabulate_beads(structure: Structure) -> pd.DataFrame:
    """Return the columns chrom, start, end, x, y and z."""
    x, y, z = structure.coords.T
    return structure.bins[BIN_COLUMNS].assign(x=x, y=y, z=z)


def read_structure_table(table: TextTable) -> list[Structure]:
    """Read all models of a table. Columns with unrecognized names become tracks."""
    # R omits the header field above its row names.
    first_named_column = int(len(table.header) == table.n_columns - 1)
    labels = dict(enumerate(table.header, first_named_column))
    columns = {
        _COLUMN_ALIASES.get(name, name): index
        for name, index in table.get_column_indices().items()
        if not labels[index].startswith("'")  # An escaped name is that of a track.
    }
    if not columns.keys() >= {*_AXES}:
        has_named_bins = columns.keys() >= {"chrom", "start"}
        columns, labels = _infer_unnamed_columns(table, has_named_bins=has_named_bins)
    text_columns = [index for index in labels if not table.is_numeric(index)]
    frame = table.read(text_columns + ([columns["chrom"]] if "chrom" in columns else []))
    for axis in _AXES:
        if columns[axis] not in frame:
            raise ValueError(f"The column {axis} has no values.")
    if "model" in labels.values():
        columns["model"] = max(index for index, label in labels.items() if label == "model")
    elif {"chrom", "start", "model"} <= columns.keys():
        # The models of an ensemble repeat their bins. Otherwise a column "Model" is a track.
        repeats_bins = frame.duplicated([columns["chrom"], columns["start"]]).any()
        if not repeats_bins:
            del columns["model"]
    reserved = {columns[name] for name in [*BIN_COLUMNS, *_AXES, "model"] if name in columns}
    track_columns = {
        unescape_name(label): index
        for index, label in labels.items()
        if label and index not in reserved and index in frame
    }
    if "model" in columns:
        model_frames = [rows for _, rows in frame.groupby(columns["model"], sort=False)]
    else:
        model_frames = [frame]
    models = [_parse_model(table, rows, columns, track_columns) for rows in model_frames]
    for model in models:
        model.metadata |= parse_embedding_comment(table)
        for name in track_columns:
            marker = EMBEDDING_METADATA.get(name.lower())
            if marker and marker in list(model.tracks[name]):
                del model.tracks[name]
                model.metadata |= EMBEDDING_METADATA
    return models


def parse_embedding_comment(table: TextTable) -> dict[str, str]:
    """Return the metadata of an embedding if the header marks one, and otherwise none."""
    is_marked = any(EMBEDDING_COMMENT in line for line in table.header_lines)
    return dict(EMBEDDING_METADATA) if is_marked else {}


def _infer_unnamed_columns(
    table: TextTable, *, has_named_bins: bool
) -> tuple[dict[str, int], dict[int, str]]:
    """Return the index of each standard column by name, and the track names by index."""
    if table.n_columns not in _DEFAULT_COLUMNS or (has_named_bins and not _names_axes(table)):
        raise ValueError(
            "A structure has the columns chrom, start, end, x, y and z. To color a structure by a "
            "column of this table, run: genome3d view STRUCTURE --track FILE::COLUMN"
        )
    if table.has_numbered_header and all(
        field.lstrip("-").isdigit() for row in table.sample_rows for field in row
    ):
        raise ValueError(
            "Its first row, 0 1 2, may be a header or a bead. Put x, y and z above it."
        )
    names = _DEFAULT_COLUMNS[table.n_columns]
    track_labels = {}
    if table.n_columns == 6:
        # hickit writes no end column, and may append the value of a feature.
        start = table.get_sample_numbers(1)
        end = table.get_sample_numbers(2)
        is_valid_end = (end > start) & (end % 1 == 0)
        if is_valid_end.mean() <= 0.5:
            names = _DEFAULT_COLUMNS[5]
            track_labels[5] = "feature"
    return {name: index for index, name in enumerate(names)}, track_labels


def _names_axes(table: TextTable) -> bool:
    """Return whether the header ends in three names such as x_nm y_nm z_nm, or dim1 dim2 dim3."""
    columns = zip_longest(*(name.lower() for name in table.header[-3:]), fillvalue="")
    differences = ["".join(characters) for characters in columns if len({*characters}) > 1]
    return differences in (["xyz"], ["012"], ["123"])


def parse_coords(table: TextTable, axis_fields: Sequence[pd.Series]) -> Array:
    """Parse the columns x, y and z as (n_rows, 3) coordinates, with NaN for empty rows."""
    coords = np.column_stack(
        [table.parse_numbers(fields, allow_empty=True) for fields in axis_fields]
    )
    is_incomplete = np.isnan(coords).any(axis=1) & ~np.isnan(coords).all(axis=1)
    table.reject_rows(is_incomplete, axis_fields[0], "one of x, y and z is missing")
    return coords


def _parse_model(
    table: TextTable, frame: pd.DataFrame, columns: dict[str, int], track_columns: dict[str, int]
) -> Structure:
    """Convert the rows of one model. Both dictionaries map names to column indices."""
    coords = parse_coords(table, [frame[columns[axis]] for axis in _AXES])
    tracks = {name: _parse_track(table, frame, index) for name, index in track_columns.items()}
    if "chrom" not in columns:
        return Structure(coords, tracks=tracks)
    chrom_fields = frame[columns["chrom"]]
    if "start" not in columns:
        codes = pd.factorize(chrom_fields)[0]
        reappears = np.diff(codes, prepend=0) < 0
        table.reject_rows(reappears, chrom_fields, "{} comes twice, and no start orders its beads")
        return Structure(coords, lengths=np.bincount(codes), tracks=tracks)
    chrom = table.parse_names(chrom_fields)
    start = table.parse_positions(frame[columns["start"]])
    bins = pd.DataFrame({"chrom": chrom, "start": start})
    table.reject_rows(bins.duplicated(), frame[0], "the bin is listed twice")
    if "end" not in columns:
        header_text = "\n".join(table.header_lines)
        sizes = {name: int(size) for name, size in _HICKIT_CHROMOSOME.findall(header_text)}
        structure = build_from_starts(bins, coords, tracks, sizes)
        homolog_names = _name_hickit_homologs(sizes)
        structure.bins["chrom"] = structure.bins["chrom"].cat.rename_categories(homolog_names)
        return structure
    bins["end"] = table.parse_positions(frame[columns["end"]])
    return Structure(coords, bins, tracks=tracks)


def _parse_track(table: TextTable, frame: pd.DataFrame, column: int) -> Array:
    """Convert a column to numbers, or else to unescaped strings."""
    if table.is_numeric(column):
        return table.parse_numbers(frame[column], allow_empty=True)
    text = frame[column].astype(str)
    return np.array(text.mask(text.isin(MISSING_TOKENS)).map(unescape_name, na_action="ignore"))


def _name_hickit_homologs(sizes: Mapping[str, int]) -> dict[str, str]:
    """Map hickit's chr1a and chr1b to chr1(pat) and chr1(mat), as Dip-C's converter does.

    Homologs have equal `sizes`, unlike the chimpanzee's chr2a and chr2b. Beside homologs, a single
    X is maternal and a Y is paternal.
    """
    paternal, maternal = HOMOLOG_SUFFIXES
    names: dict[str, str] = {}
    for name, size in sizes.items():
        stem = name[:-1]
        if name.endswith("a") and sizes.get(stem + "b") == size:
            names |= {name: stem + paternal, stem + "b": stem + maternal}
    if names:
        for name, suffix in (("X", maternal), ("Y", paternal)):
            names |= {name: name + suffix, f"chr{name}": f"chr{name}{suffix}"}
    return names


def build_from_starts(
    starts: pd.DataFrame, coords: Array, tracks: dict[str, Array], sizes: Mapping[str, int]
) -> Structure:
    """Infer the bins of a table that, like .3dg, has only ``chrom`` and ``start`` of placed bins.

    On a regular grid and without tracks, the omitted bins are restored as unplaced, up to the
    length in `sizes` if there is one. Otherwise each bin ends where the next one starts.
    """
    start = starts["start"].to_numpy()
    resolution = infer_resolution(start)
    starts_by_chromosome = starts.sort_values("start").groupby("chrom", observed=True)["start"]
    is_irregular = resolution is None and starts_by_chromosome.diff().median() > 1
    resolution = resolution or 1
    if tracks or is_irregular:
        end = starts_by_chromosome.shift(-1).fillna(starts["start"] + resolution)
        return Structure(coords, starts.assign(end=end), tracks=tracks)
    last_starts = starts_by_chromosome.max()
    chromosome_sizes = {
        chrom: int(last_starts[chrom] // resolution + 1) * resolution
        for chrom in starts["chrom"].unique()
    }
    chromosome_sizes |= {
        chrom: sizes[chrom]
        for chrom in chromosome_sizes
        if sizes.get(chrom, 0) > last_starts[chrom]
    }
    bins = tile_chromosomes(chromosome_sizes, resolution)
    rows = locate_positions(check_bins(bins, len(bins)), starts["chrom"].array, start)
    grid_coords = np.full((len(bins), 3), np.nan)
    grid_coords[rows] = coords
    return Structure(grid_coords, bins)
