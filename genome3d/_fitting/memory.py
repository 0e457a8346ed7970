"""Rejecting a fit that would run out of memory, before it starts."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from genome3d._data.contacts import ContactMap

_CGROUP_MEMBERSHIP_PATH = Path("/proc/self/cgroup")  # Lists the cgroups of this process.
_CGROUP_ROOT = Path("/sys/fs/cgroup")  # The mount point of the cgroup hierarchy.


class _CgroupFiles(NamedTuple):
    limit_file: str
    usage_file: str
    cache_keys: tuple[str, str]  # The page cache's entries in memory.stat.


# By controller name, which is empty in cgroup v2.
_CGROUP_FILES = {
    "": _CgroupFiles("memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": _CgroupFiles(
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}


def check_memory(contacts: ContactMap, bytes_per_pair: int = 50, bytes_per_bin: int = 2000) -> None:
    """Raise a MemoryError if a fit of `contacts` needs more memory than is available."""
    pair_count = contacts.pair_rows.nnz
    required_bytes = bytes_per_pair * pair_count + bytes_per_bin * len(contacts)
    available_bytes, limit_description = get_available_memory()
    if required_bytes > available_bytes:
        raise MemoryError(
            f"Fitting {len(contacts):,} bins with {pair_count:,} non-zero pairs needs about "
            f"{required_bytes / 1e9:.2g} GB, but {max(available_bytes, 0) / 1e9:.2g} GB is free "
            f"{limit_description}."
        )


def get_available_memory() -> tuple[int, str]:
    """Return the bytes that this process can still allocate, and a phrase that names the limit."""
    candidates = [(psutil.virtual_memory().available, "on this machine")]
    for available_bytes in _iterate_cgroup_headroom():
        candidates.append((available_bytes, "under the cgroup's limit"))
    slurm_limit = _get_slurm_limit()
    if slurm_limit:
        resident_bytes = psutil.Process().memory_info().rss
        candidates.append((slurm_limit - resident_bytes, "under the SLURM job's limit"))
    return min(candidates)


def _iterate_cgroup_headroom() -> Iterator[int]:
    """Yield the available bytes of this process's cgroup and of each ancestor that has a limit."""
    if not _CGROUP_MEMBERSHIP_PATH.exists():
        return
    for line in _CGROUP_MEMBERSHIP_PATH.read_text().splitlines():
        _, controller, name = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        cgroup = Path(name.lstrip("/"))
        for ancestor in (cgroup, *cgroup.parents):
            directory = _CGROUP_ROOT / controller / ancestor
            with suppress(OSError, ValueError):  # Not mounted, or a limit of "max".
                yield _read_cgroup_headroom(directory, _CGROUP_FILES[controller])


def _read_cgroup_headroom(directory: Path, files: _CgroupFiles) -> int:
    """Return the limit minus the usage, in bytes. The page cache is reclaimable, so it is free."""
    limit_bytes = int((directory / files.limit_file).read_text())
    used_bytes = int((directory / files.usage_file).read_text())
    statistics = dict(map(str.split, (directory / "memory.stat").read_text().splitlines()))
    cached_bytes = sum(int(statistics.get(key, 0)) for key in files.cache_keys)
    return limit_bytes - used_bytes + cached_bytes


def _get_slurm_limit() -> int:
    """Return the job's limit in bytes, or 0. SLURM enforces it by polling if it has no cgroups."""
    mebibytes = _get_environment_integer("SLURM_MEM_PER_NODE")
    if not mebibytes:
        cpu_count = _get_environment_integer("SLURM_CPUS_ON_NODE")
        mebibytes = _get_environment_integer("SLURM_MEM_PER_CPU") * cpu_count
    return mebibytes * 2**20


def _get_environment_integer(name: str) -> int:
    value = os.environ.get(name, "")
    return int(value) if value.isdigit() else 0
