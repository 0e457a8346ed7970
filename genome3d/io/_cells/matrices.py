"""PASTIS's three matrices, each in a file or all in one .npz, and ASHIC's six."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

import numpy as np
from scipy import sparse

from genome3d._data.diploid import NO_PHASES_MESSAGE
from genome3d._typing import Array
from genome3d.io._files import (
    MATRIX_MARKET_SIGNATURE,
    NUMPY_SIGNATURES,
    decompress_to_path,
    read_signature,
)
from genome3d.io._maps.arrays import is_sparse_npz, load_matrix_market, load_sparse_npz
from genome3d.io._request import ReadRequest, check_bin_count
from genome3d.io._table import TextTable

Matrix: TypeAlias = Array | sparse.sparray

_PASTIS_KEYS = ("ambiguous", "partial", "phased")
# A read end is maternal (a), paternal (b) or unphased (x). Our first homolog is the paternal one.
_ASHIC_KEYS = ("aa", "ab", "bb", "ax", "bx", "xx")


def read_matrices(path: Path, request: ReadRequest) -> dict[str, Matrix] | Matrix:
    """Return a file's matrices by their kinds, or its only one, whose shape gives its kind."""
    signature = read_signature(path)
    if signature == MATRIX_MARKET_SIGNATURE:
        return load_matrix_market(path)
    if not signature.startswith(NUMPY_SIGNATURES):
        return _read_text_matrix(TextTable(path, numbered_header=False), request)
    with decompress_to_path(path) as decompressed_path:
        content = np.load(decompressed_path, allow_pickle=False)
        if isinstance(content, np.ndarray):
            return content
        with content as archive:
            if is_sparse_npz(archive):
                return load_sparse_npz(decompressed_path)
            return _read_archive(archive)


def infer_matrix_kind(matrix: Matrix, n_bins: int) -> str:
    """Return "ambiguous", "partial" or "phased", from the shape of `matrix`."""
    n_beads = 2 * n_bins
    kind_by_shape = {
        (n_bins, n_bins): "ambiguous",
        (n_beads, n_bins): "partial",
        (n_bins, n_beads): "partial",
        (n_beads, n_beads): "phased",
    }
    if matrix.shape not in kind_by_shape:
        raise ValueError(
            f"Its shape is {matrix.shape}, but for {n_bins} bins each dimension must be {n_bins} "
            f"or {n_beads}."
        )
    return kind_by_shape[matrix.shape]


def _read_archive(archive: Mapping[str, Array]) -> dict[str, Matrix]:
    """Return PASTIS's matrices from an .npz archive with its keys, or with ASHIC's."""
    if any(key in archive for key in _PASTIS_KEYS):
        return {key: archive[key] for key in _PASTIS_KEYS if key in archive}
    if not all(key in archive for key in _ASHIC_KEYS):
        raise ValueError(f"It has neither {', '.join(_PASTIS_KEYS)}, nor {', '.join(_ASHIC_KEYS)}.")
    aa, ab, bb, ax, bx, xx = (archive[key] for key in _ASHIC_KEYS)
    phased = np.block([[_fold_to_upper(bb), ab.T], [np.zeros_like(aa), _fold_to_upper(aa)]])
    return {"ambiguous": xx, "partial": np.vstack([bx, ax]), "phased": phased}


def _fold_to_upper(matrix: Array) -> Array:
    return np.triu(np.fmax(matrix, matrix.T))


def _read_text_matrix(table: TextTable, request: ReadRequest) -> Matrix:
    """Read a dense matrix, or three columns of row, column and count."""
    columns = range(table.n_columns)
    if not all(map(table.is_numeric, columns)) or table.n_columns < 3:
        raise ValueError(f"It is not a matrix, and has no columns of phases. {NO_PHASES_MESSAGE}")
    frame = table.read()
    if table.n_columns > 3 or request.format == "dense":
        return np.column_stack([table.parse_counts(frame[column]) for column in columns])
    bins = request.resolve_bins()
    if bins is None:
        raise ValueError("Three columns do not show where the second homolog starts. Pass `bins`.")
    n_bins = len(bins)
    check_bin_count(2 * n_bins)
    indices = np.array([table.parse_positions(frame[column]) for column in (0, 1)])
    if request.ids not in ("0-based", "1-based") and indices.min() > 0 and indices.max() % n_bins:
        raise ValueError("Its bins may count from 0 or 1. Pass `ids='0-based'` or `ids='1-based'`.")
    is_one_based = indices.min() > 0 if request.ids is None else request.ids == "1-based"
    if is_one_based:
        indices -= 1
    is_out_of_range = ((indices < 0) | (indices >= 2 * n_bins)).any(axis=0)
    message = f"a bin lies outside the {2 * n_bins:,} of both homologs"
    table.reject_rows(is_out_of_range, frame[0], message)
    shape = tuple((indices.max(axis=1) // n_bins + 1) * n_bins)
    return sparse.csr_array((table.parse_counts(frame[2]), indices), shape)
