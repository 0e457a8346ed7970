"""Binary matrix files without an index: .npy, .npz, .mtx and HiCExplorer's .h5."""

from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import scipy
from numpy.lib.npyio import NpzFile
from scipy import sparse

from genome3d._data.contacts import ContactMap
from genome3d._typing import Array
from genome3d.io._files import decompress_to_path, open_bytes
from genome3d.io._loci import infer_chromosome_name
from genome3d.io._request import ReadRequest, check_bin_count, tile_chromosomes


def read_numpy(path: Path, request: ReadRequest) -> ContactMap:
    """Read a .npy file, a SciPy sparse .npz file, or an .npz archive with one 2D array."""
    with decompress_to_path(path) as decompressed_path:
        content = np.load(decompressed_path, mmap_mode="r", allow_pickle=False)
        if isinstance(content, np.ndarray):
            return make_contact_map(content, path, request)
        with content as archive:
            if is_sparse_npz(archive):
                return make_contact_map(load_sparse_npz(decompressed_path), path, request)
            return make_contact_map(_load_only_matrix(archive), path, request)


def is_sparse_npz(archive: NpzFile) -> bool:
    """Return whether `scipy.sparse.save_npz` wrote `archive`."""
    return "format" in archive and "shape" in archive


def load_sparse_npz(path: Path) -> sparse.sparray:
    """Load a SciPy sparse .npz file that is not gzipped, and validate its indices."""
    matrix = sparse.load_npz(path)
    if hasattr(matrix, "check_format"):
        matrix.check_format()
    return matrix


def _load_only_matrix(archive: NpzFile) -> Array:
    members = list(archive.values())
    if not all(isinstance(member, np.ndarray) for member in members):
        raise ValueError("This is a zip archive or a workbook. Unpack it, or save it as CSV.")
    matrices = [member for member in members if member.ndim == 2]
    if len(matrices) != 1:
        raise ValueError(f"It must hold one matrix, but has {', '.join(archive) or 'none'}.")
    return matrices[0]


def load_matrix_market(path: Path) -> Array | sparse.sparray:
    with open_bytes(path) as file:
        return scipy.io.mmread(file, spmatrix=False)


def read_matrix_market(path: Path, request: ReadRequest) -> ContactMap:
    return make_contact_map(load_matrix_market(path), path, request)


def is_hicexplorer(path: Path) -> bool:
    with suppress(OSError), h5py.File(path) as file:
        return "matrix/indptr" in file and "intervals/chr_list" in file
    return False


def read_hicexplorer(path: Path) -> ContactMap:
    """Read the values as stored, which already include any correction factors of the file."""
    import hdf5plugin  # noqa: F401  The import registers the Blosc filter with h5py.

    try:
        with h5py.File(path) as file:
            intervals = file["intervals"]
            check_bin_count(len(intervals["start_list"]))
            bins = pd.DataFrame(
                {
                    "chrom": intervals["chr_list"].asstr("utf-8")[:],
                    "start": intervals["start_list"][:],
                    "end": intervals["end_list"][:],
                }
            )
            csr_arrays = tuple(file["matrix"][name][:] for name in ("data", "indices", "indptr"))
            masked_bins = file["nan_bins"][:] if "nan_bins" in file else []
    except (KeyError, OSError) as error:
        raise ValueError(f"The HiCExplorer file is damaged or incomplete: {error}") from error
    n_bins = len(bins)
    counts = sparse.csr_array(csr_arrays, shape=(n_bins, n_bins))
    counts.check_format()
    return ContactMap(counts, bins=bins, mask=~np.isin(np.arange(n_bins), masked_bins))


def make_contact_map(
    matrix: Array | sparse.sparray,
    path: Path,
    request: ReadRequest,
    label_bins: pd.DataFrame | None = None,
) -> ContactMap:
    """Validate a matrix of shape (n_bins, n_bins), and attach its bins.

    In order of precedence, these are the requested bin table, the `label_bins` that the file
    names, the bins of the requested chromosome sizes, or one chromosome of uniform bins.
    """
    if matrix.dtype.kind not in "biuf" or matrix.ndim != 2:
        raise ValueError(
            f"It holds {matrix.dtype} of shape {matrix.shape}, not a matrix of counts."
        )
    n_rows, n_columns = matrix.shape
    if n_rows != n_columns:
        raise ValueError(
            f"A contact map is square, but this has {n_rows:,} rows and {n_columns:,} columns. "
            "Either the file is truncated, or it is a trans block between two regions, which "
            "has no structure of its own."
        )
    check_bin_count(n_rows)
    bins = label_bins
    if bins is None or request.bin_table is not None:
        bins = request.resolve_bins()
    if bins is None:
        bin_size = request.resolution or 1
        chrom = infer_chromosome_name(path, request)
        bins = tile_chromosomes({chrom: n_rows * bin_size}, bin_size)
    return ContactMap(matrix, bins=bins)
