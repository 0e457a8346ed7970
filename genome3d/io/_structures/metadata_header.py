"""The JSON header in which a molecular format stores the bins, the scale and the metadata.

Those formats list only the placed bins, in genomic order. The JSON keys are stored keys.
"""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from genome3d import __version__
from genome3d._data.structure import Structure, argsort_placed_bins
from genome3d._typing import Array
from genome3d.bins import get_chromosome_codes, rank_within_groups
from genome3d.io._request import check_bin_count

# How every header starts.
HEADER_PREFIX = '{"genome3d"'


def format_header(models: Sequence[Structure], scale: float, track: str | None = None) -> str:
    """Serialize the header. `scale` is in ångströms per unit, and `track` names the B-factor."""
    header = {
        "genome3d": __version__,
        "scale": scale,
        "b_factor": track,
        "models": [
            {"metadata": model.metadata, "unplaced": _find_true_runs(~model.placed)}
            for model in models
        ],
        "bins": _encode_bins(models[0].bins),
    }
    return json.dumps(header, default=_convert_to_json, separators=(",", ":"))


def restore_models(header_text: str, atom_tables: Sequence[Array]) -> list[Structure]:
    """Rebuild the models from their header and their atoms.

    Each of `atom_tables` has shape (n_placed, 3), or (n_placed, 4) with the B-factor last.
    """
    try:
        header = json.loads(header_text)
        bins = _decode_bins(header["bins"])
        return [
            _restore_model(header, model_header, bins, atoms)
            for model_header, atoms in zip(header["models"], atom_tables, strict=True)
        ]
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"Its atoms do not match its genome3d header: it was edited or truncated ({error})."
        ) from error


def _restore_model(
    header: dict[str, Any], model_header: dict[str, Any], bins: pd.DataFrame, atoms: Array
) -> Structure:
    """Scatter `atoms` to the placed bins, and undo the scaling."""
    values = np.zeros((len(bins), atoms.shape[1]))
    for start, stop in model_header["unplaced"]:
        values[start:stop] = np.nan
    rows = argsort_placed_bins(Structure(values[:, :3], bins))
    if len(rows) != len(atoms):
        raise ValueError(f"{len(atoms):,} atoms for {len(rows):,} placed bins")
    values[rows] = atoms
    coords = values[:, :3] / header["scale"]
    tracks = {header["b_factor"]: values[:, 3]} if header["b_factor"] else {}
    return Structure(coords, bins, tracks=tracks, metadata=model_header["metadata"])


def _convert_to_json(value: object) -> object:
    """Convert NumPy values to Python values, and any other object to its repr."""
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else repr(value)


def _find_true_runs(mask: Array) -> Array:
    """Return the (n_runs, 2) start and stop indices of the runs of True."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def _encode_bins(bins: pd.DataFrame) -> list[list[str | int]]:
    """Run-length encode adjacent bins of equal width as [chromosome, start, width, count]."""
    start = bins["start"].to_numpy()
    end = bins["end"].to_numpy()
    width = end - start
    continues_run = (start[1:] == end[:-1]) & (np.diff(width) == 0)
    continues_run &= np.diff(get_chromosome_codes(bins)) == 0
    first_rows = np.flatnonzero(np.concatenate([[True], ~continues_run]))
    run_lengths = np.diff(first_rows, append=len(bins))
    chrom = bins["chrom"].array[first_rows]
    runs = zip(chrom, start[first_rows], width[first_rows], run_lengths, strict=True)
    return [list(run) for run in runs]


def _decode_bins(runs: list[list[str | int]]) -> pd.DataFrame:
    """Invert `_encode_bins`."""
    chrom, run_starts, widths, run_lengths = map(np.array, zip(*runs, strict=True))
    check_bin_count(int(run_lengths.sum()))
    run_indices = np.repeat(np.arange(len(runs)), run_lengths)
    start = run_starts[run_indices] + widths[run_indices] * rank_within_groups(run_indices)
    end = start + widths[run_indices]
    return pd.DataFrame({"chrom": chrom[run_indices], "start": start, "end": end})
