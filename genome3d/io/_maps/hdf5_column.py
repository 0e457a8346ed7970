"""Reading a compressed HDF5 column on several threads.

The HDF5 library decompresses under a global lock, so the stored chunks are read raw instead.
"""

import h5py
import numpy as np
from isal import isal_zlib

from genome3d._typing import Array

# The filter pipelines that are decoded here: those of cooler, hic2cool and hictk.
_DEFLATE = (h5py.h5z.FILTER_DEFLATE,)
_SHUFFLED_DEFLATE = (h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_DEFLATE)

_NUMBER_TYPES = np.typecodes["AllInteger"] + "efd"  # Those of at most eight bytes.


class Hdf5Column:
    """A one-dimensional dataset, of which concurrent threads can read ranges.

    `chunk_length` is the number of values in a stored chunk, or 0 if HDF5 decodes the dataset.
    """

    def __init__(self, dataset: h5py.Dataset) -> None:
        self.dtype = dataset.dtype
        self._dataset = dataset
        self._length = len(dataset)
        properties = dataset.id.get_create_plist()
        filters = tuple(properties.get_filter(i)[0] for i in range(properties.get_nfilters()))
        self._is_shuffled = filters == _SHUFFLED_DEFLATE
        self.chunk_length = 0
        if filters in (_DEFLATE, _SHUFFLED_DEFLATE) and self.dtype.char in _NUMBER_TYPES:
            chunk_length = dataset.chunks[0]
            # A chunk that was never written has no stored bytes, only the fill value.
            if dataset.id.get_num_chunks() * chunk_length >= self._length:
                self.chunk_length = chunk_length

    def __len__(self) -> int:
        return self._length

    def read(self, start: int, stop: int) -> Array:
        """Return the values in [start, stop). Raise an OSError if they are absent or damaged."""
        if stop > self._length:
            raise OSError(f"{self._dataset.name} has {self._length:,} values, not {stop:,}.")
        if not self.chunk_length:
            return self._dataset[start:stop]
        first_index = start - start % self.chunk_length
        chunk_starts = range(first_index, stop, self.chunk_length)
        chunks = [self._dataset.id.read_direct_chunk((index,)) for index in chunk_starts]
        if any(skipped_filters for skipped_filters, _ in chunks):
            return self._dataset[start:stop]
        buffer = b"".join([self._inflate(compressed) for _, compressed in chunks])
        values = self._unshuffle(buffer) if self._is_shuffled else np.frombuffer(buffer, self.dtype)
        return values[start - first_index : stop - first_index]

    def _inflate(self, compressed: bytes) -> bytes:
        chunk_bytes = self.chunk_length * self.dtype.itemsize
        try:
            chunk = isal_zlib.decompress(compressed, bufsize=chunk_bytes + 1)
        except isal_zlib.error as error:  # type: ignore[misc]  # Its stub declares an instance.
            raise OSError(f"A chunk of {self._dataset.name} is not readable: {error}") from error
        if len(chunk) != chunk_bytes:
            raise OSError(f"A chunk of {self._dataset.name} does not have {chunk_bytes:,} bytes.")
        return chunk

    def _unshuffle(self, buffer: bytes) -> Array:
        """Join the byte planes of each chunk. Small integers get the narrowest unsigned type."""
        planes = np.frombuffer(buffer, np.uint8).reshape(-1, self.dtype.itemsize, self.chunk_length)
        if self.dtype.str.startswith(">"):
            planes = planes[:, ::-1]
        byte_count = self.dtype.itemsize
        if self.dtype.kind != "f":
            while byte_count > 1 and not planes[:, byte_count // 2 : byte_count].max(initial=0):
                byte_count //= 2
        values = planes[:, byte_count - 1].astype(f"u{byte_count}")
        for byte_index in reversed(range(byte_count - 1)):
            values <<= 8
            values |= planes[:, byte_index]
        kind = self.dtype.kind if byte_count == self.dtype.itemsize else "u"
        return values.reshape(-1).view(f"{kind}{byte_count}")
