"""`genome3d fit` on deep maps, beside an earlier version, each in a process of its own.

python benchmarks/deep_maps.py DIRECTORY [--earlier CHECKOUT] [--maps genome_30000 human_25kb]
python benchmarks/deep_maps.py DIRECTORY --deviance [--all-pairs] [--earlier CHECKOUT]

The simulated maps of deep_simulation.py are kept in DIRECTORY. The earlier version skips
human_25kb, for which it would need over 20 GiB. --deviance fits half of each map's reads, and
scores the other half. --all-pairs adds the score of this version without clusters.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

from common import DATA, ROOT
from deep_simulation import MAPS, write_deep_map

REAL_MAPS = {
    "human_chr20": DATA / "maps" / "rao2014_chr20_25kb_hg19.txt.gz",
    "yeast_2kb": DATA / "genomes" / "yeast_W303_G1_genome_2kb.cool",
}
# Its arguments are a map, and "all" to replace this version's clusters with all pairs.
DEVIANCE_SCRIPT = """
import sys
from genome3d import PopulationModel
from genome3d.io import read_contacts
from genome3d.model_selection import thin
train, test = thin(read_contacts(sys.argv[1]), 0.5, random_state=0)
if sys.argv[2:] == ["all"]:
    from genome3d._models.population import model
    model._MIN_SOURCES = len(train)
print(-PopulationModel().fit(train).score(test))
"""


def start_python(checkout, *arguments):
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, cwd=checkout, env=environment, stdout=subprocess.PIPE)


def time_command(checkout, path, directory):
    """Return the wall time in seconds, and the peak memory in GiB."""
    start_time = time.perf_counter()
    process = start_python(checkout, "-m", "genome3d", "fit", path, "-o", directory / "out.tsv")
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start_time, usage.ru_maxrss / 2**20


def compute_deviance(checkout, *arguments):
    output, _ = start_python(checkout, "-c", DEVIANCE_SCRIPT, *arguments).communicate()
    return float(output)


def get_map_path(name, directory):
    """Return the file of a map, which is simulated if it does not exist yet."""
    path = REAL_MAPS.get(name, directory / f"{name}.cool")
    if not path.exists():
        write_deep_map(path, name)
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--earlier", type=Path)
    parser.add_argument(
        "--maps", nargs="+", choices=[*REAL_MAPS, *MAPS], default=[*REAL_MAPS, "genome_10000"]
    )
    parser.add_argument("--deviance", action="store_true")
    parser.add_argument("--all-pairs", action="store_true")
    options = parser.parse_args()
    directory = options.directory.resolve()
    checkouts = [ROOT, *filter(None, [options.earlier])]
    for checkout in checkouts:
        time_command(checkout, REAL_MAPS["yeast_2kb"], directory)  # Compiles the kernels.
    for name in options.maps:
        path = get_map_path(name, directory)
        if options.deviance:
            deviances = [compute_deviance(checkout, path) for checkout in checkouts]
            results = [f"deviance {deviance:.4f};" for deviance in deviances]
            if options.all_pairs:
                results.append(f"with all pairs {compute_deviance(ROOT, path, 'all'):.4f}")
        else:
            able_checkouts = [ROOT] if name == "human_25kb" else checkouts
            runs = (time_command(checkout, path, directory) for checkout in able_checkouts)
            results = [f"{seconds:.1f} s, {peak:.2f} GiB;" for seconds, peak in runs]
        print(name, *results, flush=True)


if __name__ == "__main__":
    main()
