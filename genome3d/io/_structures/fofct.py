"""The core table of the 4DN FISH Omics Format for Chromatin Tracing (FOF-CT), version 2.0.

A bead is a spot, a copy of a chromosome is a trace, and a conformation is a cell.
"""

import json
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from genome3d import __version__
from genome3d._data.ensemble import name_homologs
from genome3d._data.structure import Structure, argsort_placed_bins, is_embedding
from genome3d.bins import BIN_COLUMNS, get_chromosome_codes
from genome3d.io._escaping import escape_name
from genome3d.io._homologs import strip_homolog
from genome3d.io._structures.tables import EMBEDDING_COMMENT, parse_coords, parse_embedding_comment
from genome3d.io._table import TextTable, normalize_column_name

# The mandatory columns, in their mandatory order.
_COLUMNS = ["Spot_ID", "Trace_ID", "X", "Y", "Z", "Chrom", "Chrom_Start", "Chrom_End"]
# The nanometers in each unit that the specification allows.
_NANOMETERS_BY_UNIT = {"nm": 1.0, "micron": 1e3, "mm": 1e6}
# The value of a mandatory header field that a structure does not determine.
_UNKNOWN = "unknown"


def format_fofct(models: Sequence[Structure]) -> str:
    """Serialize the placed bins of `models`, which must be in nm."""
    frames = []
    for index, model in enumerate(models):
        units = model.metadata.get("units", "model units")
        if units != "nm":
            raise ValueError(
                f"FOF-CT (.csv) holds physical lengths, and this structure is in {units}. Fit with "
                "`nuclear_radius`, calibrate it with a `known` distance, or write .tsv."
            )
        rows = argsort_placed_bins(model)
        codes = get_chromosome_codes(model.bins)[rows]
        names = [escape_name(strip_homolog(name)) for name in model.bins["chrom"].cat.categories]
        columns = [
            index * len(names) + codes + 1,
            *model.coords[rows].T,
            np.array(names, object)[codes],
            model.bins["start"].to_numpy()[rows],
            model.bins["end"].to_numpy()[rows],
        ]
        frames.append(pd.DataFrame(dict(enumerate(columns))).assign(cell_id=index + 1))
    spots = pd.concat(frames, ignore_index=True)
    spots.index += 1
    return _format_header(models) + spots.to_csv(
        header=False, float_format="%.3f", lineterminator="\n"
    )


def _format_header(models: Sequence[Structure]) -> str:
    """Return the header lines, in the order of the specification's template."""
    metadata = models[0].metadata
    parameters = {key: metadata[key] for key in ("method", "parameters") if key in metadata}
    content = "A consensus embedding" if is_embedding(models) else "Conformations"
    lines = [
        "##FOF-CT_Version=v2.0",
        "##Table_Namespace=4dn_FOF-CT_core",
        f"##Genome_Assembly={metadata.get('assembly', _UNKNOWN)}",
        "##XYZ_Unit=nm",
        f"#Lab_Name: {_UNKNOWN}",
        f"#Experimenter_Name: {_UNKNOWN}",
        f"#Experimenter_Contact: {_UNKNOWN}",
        f"#Description: {content} computed by genome3d and not imaged. Each spot is a bead. Each "
        "trace is one copy of a chromosome. Each Cell_ID is one model.",
        "#Software_Title: genome3d",
        "#Software_Type: Other",
        "#Software_Authors: The genome3d developers",
        f"#Software_Description: genome3d {__version__} infers 3D genomes from Hi-C contact maps.",
        f"#Software_Parameters: {json.dumps(parameters, default=str)}",
        f"#Software_Repository: {_UNKNOWN}",
        f"#Software_PreferredCitationID: {_UNKNOWN}",
        "#Additional_Tables:",
        *([EMBEDDING_COMMENT] if is_embedding(models) else []),
        f"##Columns=({', '.join(_COLUMNS)}, Cell_ID)",
    ]
    return "".join(" ".join(line.split()) + "\n" for line in lines)


def is_fofct(table: TextTable) -> bool:
    """Return whether the header of `table` states a FOF-CT version."""
    return _find_header_value(table, "FOF-CT_Version") is not None


def read_fofct(table: TextTable) -> list[Structure]:
    """Read a model in nm for each cell, or for each trace if there is no ``Cell_ID``."""
    unit = _find_header_value(table, "XYZ_Unit")
    if unit not in _NANOMETERS_BY_UNIT:
        raise ValueError(f"Its XYZ_Unit is {unit!r}, not one of {', '.join(_NANOMETERS_BY_UNIT)}.")
    declared_names = re.findall(r"\w+", _find_header_value(table, "Columns") or "")
    names = [normalize_column_name(name) for name in declared_names]
    mandatory_names = [normalize_column_name(name) for name in _COLUMNS]
    if names[: len(_COLUMNS)] != mandatory_names or table.n_columns < len(_COLUMNS):
        raise ValueError(f"A FOF-CT core table starts with the columns {', '.join(_COLUMNS)}.")
    has_cells = "cellid" in names[: table.n_columns]
    model_column = names.index("cellid" if has_cells else "traceid")
    frame = table.read(text_columns=[*map(names.index, ("traceid", "chrom")), model_column])
    fields = {name: frame[index] for index, name in enumerate(mandatory_names)}
    coords = parse_coords(table, [fields[axis] for axis in "xyz"]) * _NANOMETERS_BY_UNIT[unit]

    model_indices = pd.factorize(frame[model_column], use_na_sentinel=False)[0]
    chrom = pd.Series(table.parse_names(fields["chrom"]))
    traces = pd.Series(pd.factorize(fields["traceid"])[0])
    copies = traces.groupby([model_indices, chrom], observed=True).rank("dense").astype(int) - 1
    spots = pd.DataFrame(
        {
            "chrom": name_homologs(chrom, copies.to_numpy()),
            "start": table.parse_positions(fields["chromstart"]),
            "end": table.parse_positions(fields["chromend"]),
        }
    )
    is_repeated = spots.assign(model=model_indices).duplicated()
    table.reject_rows(is_repeated, frame[0], "its trace has another spot at the same locus")
    spots["chrom"] = pd.Categorical(spots["chrom"], spots["chrom"].unique())
    loci = spots.groupby(BIN_COLUMNS, observed=True)
    bins = loci.size().index.to_frame(index=False)
    model_coords = np.full((model_indices.max() + 1, len(bins), 3), np.nan)
    model_coords[model_indices, loci.ngroup().to_numpy()] = coords

    metadata = {"units": "nm"} | parse_embedding_comment(table)
    assembly = _find_header_value(table, "Genome_Assembly")
    if assembly and assembly != _UNKNOWN:
        metadata["assembly"] = assembly
    return [Structure(member, bins, metadata=metadata) for member in model_coords]


def _find_header_value(table: TextTable, key: str) -> str | None:
    """Return the value of the line ``##key=value``, without a spreadsheet's quotes and padding."""
    match = re.search(f"##{key}=(.*)", "\n".join(table.header_lines), re.IGNORECASE)
    return match[1].strip('",;\t ') if match else None
