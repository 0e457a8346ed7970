"""A sampler whose conformations stay on the workers of a Dask cluster.

It uses `Client.run`, which raises if a worker is lost. A call to a lost actor would never return.
"""

import asyncio
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from dask.distributed import Client, Worker

from genome3d._kernels.dynamics.cpu import CpuDevice
from genome3d._kernels.dynamics.system import StepParameters, System
from genome3d._kernels.threads import ThreadPool
from genome3d._models.nucleus.sampler import Interpolation, Sampler
from genome3d._typing import Array

_CONNECT_TIMEOUT = 10  # In seconds; also how long a cluster may be without workers.

# In a worker process: the samplers by the key of their fit and the address of their worker.
_worker_samplers: dict[tuple[str, str], Sampler] = {}


def _create_sampler(key: str, first_conformation: int, dask_worker: Worker) -> None:
    device = CpuDevice(ThreadPool(dask_worker.state.nthreads))
    _worker_samplers[key, dask_worker.address] = Sampler(device, first_conformation)


async def _call_sampler(
    key: str, method: str, arguments: tuple[object, ...], dask_worker: Worker
) -> Any:
    sampler = _worker_samplers[key, dask_worker.address]
    return await asyncio.to_thread(getattr(sampler, method), *arguments)


def _delete_sampler(key: str, dask_worker: Worker) -> None:
    _worker_samplers.pop((key, dask_worker.address), None)


class ClusterSampler:
    """Has the methods of `Sampler`. A worker gets conformations in proportion to its threads.

    An update sends only the attractions to the workers, and only integer sums back.
    """

    def __init__(self, client: Client, key: str, conformation_count: int) -> None:
        self._client = client
        self._key = key
        thread_counts = client.nthreads()
        cumulative_threads = np.cumsum([0, *thread_counts.values()])
        bounds = (conformation_count * cumulative_threads // cumulative_threads[-1]).tolist()
        self._range_by_worker = {
            worker: slice(start, end)
            for worker, start, end in zip(thread_counts, bounds, bounds[1:], strict=False)
            if start < end
        }
        for worker, rows in self._range_by_worker.items():
            client.run(_create_sampler, key, rows.start, workers=[worker])

    def set_coords(self, system: System, coords: Array) -> None:
        for worker, rows in self._range_by_worker.items():
            arguments = (system, coords[rows])
            self._client.run(_call_sampler, self._key, "set_coords", arguments, workers=[worker])

    def get_coords(self, scale: float = 1.0) -> Array:
        return np.concatenate(self._broadcast("get_coords", scale))

    def refine(self, system: System, interpolation: Interpolation) -> None:
        self._broadcast("refine", system, interpolation)

    def advance(self, attractions: Array, radial_field: Array, parameters: StepParameters) -> Array:
        return np.sum(self._broadcast("advance", attractions, radial_field, parameters), axis=0)

    def sum_radii(self) -> Array:
        return np.sum(self._broadcast("sum_radii"), axis=0)

    def _broadcast(self, method: str, *arguments: object) -> list[Any]:
        workers = list(self._range_by_worker)
        results = self._client.run(_call_sampler, self._key, method, arguments, workers=workers)
        return [results[worker] for worker in workers]


@contextmanager
def open_cluster_sampler(address: str, conformation_count: int) -> Iterator[ClusterSampler]:
    """Connect to a scheduler. The workers release the conformations on exit."""
    key = uuid.uuid4().hex
    with Client(address, timeout=_CONNECT_TIMEOUT, set_as_default=False) as client:
        client.wait_for_workers(1, timeout=_CONNECT_TIMEOUT)
        try:
            yield ClusterSampler(client, key, conformation_count)
        finally:
            client.run(_delete_sampler, key, on_error="ignore")
