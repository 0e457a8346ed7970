"""The intervals of a bigWig file, read by pybigtools."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from genome3d.io._files import decompress_to_path
from genome3d.io._homologs import match_homologs

# The leading bytes of a bigWig file, in either byte order.
BIGWIG_SIGNATURES = (b"\x26\xfc\x8f\x88", b"\x88\x8f\xfc\x26")
_RECORD_DTYPE = np.dtype([("start", np.int64), ("end", np.int64), ("value", np.float64)])


def read_bigwig_intervals(path: Path, bins: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Yield ``chrom``, ``start``, ``end`` and ``value`` within `bins`, a chromosome at a time."""
    import pybigtools

    names = list(bins["chrom"].cat.categories)
    extents = bins.groupby("chrom", observed=True).agg({"start": "min", "end": "max"})
    # pybigtools would tell the format of a path by its extension.
    with decompress_to_path(path) as source, source.open("rb") as file:
        try:
            reader = pybigtools.open(file)
            for chrom, size in reader.chroms().items():
                extent = extents.loc[match_homologs(chrom, names)]
                if (extent["start"] < size).any():
                    records = reader.records(chrom, extent["start"].min(), extent["end"].max())
                    yield pd.DataFrame(np.fromiter(records, _RECORD_DTYPE)).assign(chrom=chrom)
        except (pybigtools.BBIReadError, OSError) as error:
            raise ValueError(f"The bigWig file is damaged or truncated: {error}") from error
