"""Opening an input by its content, and finding the files that accompany it."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeAlias

import h5py
import pandas as pd

from genome3d.bins import check_bins
from genome3d.io._files import PathLike, annotate_read_errors, decompress_to_path, read_signature
from genome3d.io._maps.arrays import is_hicexplorer
from genome3d.io._maps.cooler import CoolerFile
from genome3d.io._request import ReadRequest
from genome3d.io._selectors import split_selector
from genome3d.io._tracks import read_bins

if TYPE_CHECKING:
    from genome3d.io._maps.hic import HicFile

# A file from which a region can be read without reading the rest.
IndexedFile: TypeAlias = "CoolerFile | HicFile"

# The leading bytes of a Juicer .hic file.
_HIC_SIGNATURE = b"HIC\0"
# The leading bytes of an HDF5 file that has no user block.
_HDF5_SIGNATURE = b"\x89HDF"


class CoolerLike(Protocol):
    """An object that refers to a cooler in a file, such as a ``cooler.Cooler``."""

    @property
    def uri(self) -> str: ...


@contextmanager
def open_source(uri: PathLike | CoolerLike) -> Iterator["IndexedFile | Path"]:
    """Open an indexed file, or yield the path of any other. `uri` may end in ``::/group``."""
    name, group = split_selector(get_uri(uri))
    with annotate_read_errors(name) as path:
        signature = read_signature(path)
        if not signature.startswith((_HIC_SIGNATURE, _HDF5_SIGNATURE)) and not h5py.is_hdf5(path):
            yield path
            return
        with decompress_to_path(path) as decompressed_path:
            if signature.startswith(_HIC_SIGNATURE):
                yield _open_hic(decompressed_path)
            elif is_hicexplorer(decompressed_path):
                yield decompressed_path
            else:
                with closing(CoolerFile(decompressed_path, group)) as source:
                    yield source


def get_uri(source: PathLike | CoolerLike) -> str:
    """Return a path, or the file and group of a cooler, as text."""
    uri = source if isinstance(source, str | os.PathLike) else getattr(source, "uri", None)
    if not isinstance(uri, str | os.PathLike):
        raise TypeError(f"`path` must be a path or a cooler.Cooler, not {type(source).__name__}.")
    return os.fspath(uri)


def _open_hic(path: Path) -> "HicFile":
    # Importing hictkpy 1.4.0 starts a thread that keeps a core busy until the process ends.
    from genome3d.io._maps.hic import HicFile

    return HicFile(path)


def find_hicpro_file(matrix_path: Path, suffix: str) -> Path | None:
    """Find a file such as ``sample_abs.bed`` for ``sample.matrix`` or ``sample_iced.matrix``."""
    match = re.fullmatch(r"(.+?)(_iced)?\.matrix(\.gz)?", matrix_path.name)
    if match is None:
        return None
    raw_directory = Path(*("raw" if part == "iced" else part for part in matrix_path.parent.parts))
    name = match[1] + suffix
    for directory in (matrix_path.parent, raw_directory):
        for candidate in (directory / name, directory / f"{name}.gz"):
            if candidate.is_file():
                return candidate
    return None


def add_bins_to_request(
    request: ReadRequest, bins: PathLike | pd.DataFrame | Mapping[str, int] | None
) -> ReadRequest:
    """Return `request` with the bin table or chromosome sizes that `bins` holds or points to."""
    if bins is None:
        return request
    content = bins if isinstance(bins, pd.DataFrame | Mapping) else read_bins(bins)
    if isinstance(content, Mapping):
        chromosome_sizes = {str(name): int(size) for name, size in content.items()}
        return replace(request, chromosome_sizes=chromosome_sizes)
    bin_table = check_bins(content, len(content))
    bin_ids = bin_table.pop("id").to_numpy() if "id" in bin_table else None
    return replace(request, bin_table=bin_table, bin_ids=bin_ids)
