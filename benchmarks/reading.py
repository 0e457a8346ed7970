"""CPU time of `read_contacts` against hictkpy alone and against `pandas.read_csv`.

python benchmarks/reading.py [DATA_DIRECTORY]    # the public data; by default ../shared/data
"""

import gzip
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import hictkpy
import numpy as np
import pandas as pd
from scipy import sparse

from genome3d.io import read_contacts, write_contacts

# The index of runs, of which the fastest is reported.
N_REPEATS = 7
# The maximum acceptable time for an indexed file, relative to hictkpy.
MAX_INDEXED_RATIO = 1.5
# The maximum acceptable time for a text file, relative to pandas.
MAX_TEXT_RATIO = 2.0
# The file, resolution and region of each indexed case.
INDEXED_CASES = [
    ("genomes/yeast_W303_G1_genome_2kb.cool", None, None),
    ("genomes/yeast_W303_G1_genome_2kb.cool", None, "chr4"),
    ("genomes/drosophila_genome_100kb_1Mb_dm6.mcool", 100_000, None),
    ("maps/mouse_chr1_20kb_sparse.cool", None, None),
    ("formats/mouse_float_counts_2500kb.cool", None, None),
    ("formats/drosophila_100kb_v9.hic", 100_000, None),
]
# The file and resolution of each text case.
TEXT_CASES = [
    ("maps/rao2014_chr20_25kb_hg19.txt.gz", None),
    ("maps/dixon2012_hESC_chr1_40kb_banded.fithic.gz", None),
    ("imaging/rao2014_IMR90_chr21_100kb_hg19.RAWobserved.txt", None),
    ("genomes/ccrescentus_SRX263925_9958.matrix", None),
    ("formats/GM12878_2Mb.bg2.gz", None),
    ("formats/GM12878_headerless_pairs.txt.gz", 2_000_000),
    ("formats/4dn_with_header.pairs.gz", 2_000_000),
    ("formats/cworld_mouse_NPC_chr14-16_500kb.matrix.gz", None),
]


def measure_min_times(*readers: Callable[[], object]) -> list[float]:
    """Return each reader's minimum CPU time in seconds. Runs alternate to share any load."""
    min_times = [float("inf")] * len(readers)
    for _ in range(N_REPEATS):
        for index, read in enumerate(readers):
            start = time.process_time()
            read()
            min_times[index] = min(min_times[index], time.process_time() - start)
    return min_times


def read_with_hictkpy(path: Path, resolution: int | None, region: str | None) -> sparse.coo_matrix:
    return hictkpy.File(path, resolution).fetch(region, count_type="float").to_coo()


def read_with_pandas(path: Path) -> pd.DataFrame:
    header = 0 if "cworld" in path.name else None
    return pd.read_csv(path, sep="\t", header=header, comment="#" if "4dn" in path.name else None)


def write_large_text_files(data_directory: Path, output_directory: Path) -> list[Path]:
    """Write the largest public map in three layouts, not gzipped, which pandas reads fastest."""
    source = data_directory / TEXT_CASES[0][0]
    contacts = read_contacts(source)
    triplet_path = output_directory / "rao2014_chr20_25kb.txt"
    triplet_path.write_bytes(gzip.decompress(source.read_bytes()))
    bg2_path = triplet_path.with_suffix(".bg2")
    write_contacts(contacts, bg2_path)
    dense_path = triplet_path.with_suffix(".dense")
    np.savetxt(dense_path, contacts, fmt="%d", delimiter="\t")
    return [triplet_path, bg2_path, dense_path]


def print_comparison(
    label: str,
    reader: Callable[[], object],
    baseline_reader: Callable[[], object],
    max_ratio: float,
) -> None:
    seconds, baseline_seconds = measure_min_times(reader, baseline_reader)
    ratio = seconds / baseline_seconds
    verdict = "" if ratio <= max_ratio else f"  over {max_ratio}"
    print(f"{label:<54}{seconds:>9.3f}s{baseline_seconds:>9.3f}s{ratio:>7.2f}{verdict}")


def main(data_directory: Path) -> None:
    print(f"{'file':<54}{'genome3d':>10}{'library':>10}{'ratio':>7}")
    for name, resolution, region in INDEXED_CASES:
        path = data_directory / name
        reader = partial(read_contacts, path, resolution=resolution, region=region)
        baseline_reader = partial(read_with_hictkpy, path, resolution, region)
        print_comparison(f"{path.name} {region or ''}", reader, baseline_reader, MAX_INDEXED_RATIO)
    with tempfile.TemporaryDirectory() as output_directory:
        generated_cases = [
            (path, None) for path in write_large_text_files(data_directory, Path(output_directory))
        ]
        for path, resolution in generated_cases + [
            (data_directory / name, resolution) for name, resolution in TEXT_CASES
        ]:
            reader = partial(read_contacts, path, resolution=resolution)
            print_comparison(path.name, reader, partial(read_with_pandas, path), MAX_TEXT_RATIO)


if __name__ == "__main__":
    default_directory = Path(__file__).resolve().parents[2] / "shared" / "data"
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else default_directory)
