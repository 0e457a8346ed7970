"""HDF5 files in which every value that is read is covered by a checksum.

From file format 1.8 on, HDF5 checksums its own metadata, attributes included. It does not check
the data, so each dataset has a CRC-32 as an attribute. Nor does it check the global heap of
variable-length strings, so all strings have a fixed length.
"""

import mmap
import re
import zlib
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np
from numpy.typing import ArrayLike

from genome3d._typing import Array

# The attribute of a dataset that holds the CRC-32 of its bytes, in C order.
_CHECKSUM_ATTRIBUTE = "crc32"
# The start of a global heap collection: its signature, version 1 and three reserved bytes.
_HEAP_SIGNATURE = b"GCOL\x01\0\0\0"
# The size of the header of a heap collection or a heap object. Its last 8 bytes hold a size.
_HEAP_HEADER_SIZE = 16


def create_file(stream: IO[bytes]) -> h5py.File:
    """Create an HDF5 file with checksummed metadata in a seekable binary stream."""
    return h5py.File(stream, "w", libver=("v108", "v108"))


def write_dataset(group: h5py.Group, path: str, values: ArrayLike, dtype: str) -> None:
    """Create a dataset with its checksum. The `dtype` "str" stands for fixed-length UTF-8."""
    if dtype == "str":
        encoded = np.char.encode(np.asarray(values, str), "utf-8")
        array = encoded.astype(h5py.string_dtype(length=max(encoded.itemsize, 1)))
    else:
        array = np.asarray(values, dtype)
    dataset = group.create_dataset(path, data=array)
    dataset.attrs[_CHECKSUM_ATTRIBUTE] = np.uint32(_compute_checksum(array))


def read_dataset(dataset: h5py.Dataset, *, has_checksum: bool) -> Any:
    """Read an array or a scalar, with strings decoded. Raise OSError if its checksum differs."""
    array = dataset[...]
    if has_checksum and _compute_checksum(array) != dataset.attrs[_CHECKSUM_ATTRIBUTE]:
        raise OSError(f"{dataset.name[1:]} does not match its checksum")
    return dataset.asstr()[()] if h5py.check_string_dtype(dataset.dtype) else array[()]


def check_global_heaps(path: Path) -> None:
    """Raise OSError for a zeroed heap object, on which the HDF5 library loops without end.

    The layout is that of "Global Heap" in the HDF5 File Format Specification, with 8-byte sizes.
    """
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        for start in [match.start() for match in re.finditer(_HEAP_SIGNATURE, content)]:
            offset = start + _HEAP_HEADER_SIZE
            end = min(start + int.from_bytes(content[offset - 8 : offset], "little"), len(content))
            while offset + _HEAP_HEADER_SIZE <= end:
                header = content[offset : offset + _HEAP_HEADER_SIZE]
                size = int.from_bytes(header[8:], "little")
                is_free_space = header[:2] == b"\0\0"
                if is_free_space and size != end - offset:
                    raise OSError(f"its strings are invalid at byte {offset:,}")
                offset += size if is_free_space else _HEAP_HEADER_SIZE + -(-size // 8) * 8


def _compute_checksum(array: Array) -> int:
    return zlib.crc32(array.reshape(-1).view(np.uint8).data)
