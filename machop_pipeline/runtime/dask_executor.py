"""Runs shards on Dask workers.

A step's function and its data are the result of one task, on which every shard depends. So a
worker fetches them once, the scheduler restores them if their last holder dies, and they are
dropped when the step or this process ends.
"""

from __future__ import annotations

import io
import os
import pickle
import sys
import threading
from collections import Counter, deque
from collections.abc import Generator, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from machop_pipeline.runtime.dask_cluster import (
    client_of,
    refuse_other_code,
    require_dask,
    signature_function,
    worker_threads,
)
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.executor import Bounds, Executor, Result, Work

if TYPE_CHECKING:
    from distributed import Client, Future

TASKS_A_THREAD = 4  # sent and not yet collected
MOST_SHARDS_A_TASK = 16


@dataclass(frozen=True)
class DaskExecutor(Executor):
    """On the scheduler at an address, or else on local workers: one a core, unless given."""

    scheduler: str | None = None
    workers: int | None = None

    def __post_init__(self) -> None:
        require_dask()
        if self.scheduler:
            client_of(self.scheduler)  # a wrong address shows before any work is done

    @property
    def client(self) -> Client:
        return client_of(self.scheduler or self.workers or os.cpu_count() or 1)

    def __reduce__(self) -> tuple:
        return Executor, (1,)  # within a shard, work stays on the worker's thread

    def _anywhere(self, work: Work[Result], bounds: Bounds) -> Generator[Result, None, None]:
        import dask

        client, step = self.client, uuid4().hex
        sent: deque[tuple[str, Future]] = deque()
        with _explained_failures():
            threads = worker_threads(client)
            parcel = Parcel(_packed(work), signature_function()())
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"}):
                held = client.submit(_hold, parcel, key=f"machop-step-{step}")
            del parcel
            # A task costs the scheduler milliseconds, which is what a small shard takes.
            share = len(bounds) // (2 * TASKS_A_THREAD * sum(threads.values()))
            size = min(max(share, 1), MOST_SHARDS_A_TASK)
            try:
                for first in range(0, len(bounds), size):
                    while len(sent) >= TASKS_A_THREAD * sum(threads.values()):
                        yield from _collected(sent.popleft()[1], client)
                        threads = worker_threads(client)
                    # Left alone, Dask keeps a large parcel's shards on the worker that has it.
                    worker = _least_busy(threads, sent)
                    task = client.submit(
                        _run,
                        held,
                        bounds[first : first + size],
                        key=(f"machop-shards-{step}", first),
                        workers=[worker],
                        allow_other_workers=True,
                    )
                    sent.append((worker, task))
                while sent:
                    yield from _collected(sent.popleft()[1], client)
            finally:
                for future in (held, *(task for _, task in sent)):
                    future.release()


@dataclass
class Parcel:
    """A shard function with its data, unpacked once in each worker."""

    packed: NDArray[np.uint8]
    signature: str
    _work: Work | None = None
    _unpacking: threading.Lock = field(default_factory=threading.Lock)

    def __reduce__(self) -> tuple:
        return Parcel, (self.packed, self.signature)

    def __sizeof__(self) -> int:
        return 2 * self.packed.nbytes

    def work(self) -> Work:
        from distributed import get_worker

        with self._unpacking:
            if self._work is None:
                # A worker may have joined since the cluster was checked.
                machine = f"the worker at {get_worker().address}"
                refuse_other_code(machine, signature_function()(), self.signature)
                self._work = pickle.loads(self.packed.data)
            return self._work


def _hold(parcel: Parcel) -> Parcel:
    return parcel


def _run(parcel: Parcel, bounds: Bounds) -> NDArray[np.uint8]:
    work = parcel.work()
    return _packed([work(*bound) for bound in bounds])


def _packed(value: object) -> NDArray[np.uint8]:
    """Dask's own packing leaves arrays unaligned, and sends Numba's functions to be recompiled."""
    from cloudpickle import Pickler

    class NamingCompiledFunctions(Pickler):
        def reducer_override(self, part: Any) -> Any:
            if type(part).__module__.startswith("numba.") and hasattr(part, "py_func"):
                home = sys.modules.get(part.__module__)
                if getattr(home, part.__qualname__, None) is part:
                    return part.__qualname__
            return super().reducer_override(part)

    packed = io.BytesIO()
    NamingCompiledFunctions(packed, protocol=5).dump(value)
    return np.frombuffer(packed.getbuffer(), np.uint8)


def _least_busy(threads: dict[str, int], sent: deque[tuple[str, Future]]) -> str:
    busy = Counter(worker for worker, task in sent if not task.done())
    return min(threads, key=lambda worker: busy[worker] / threads[worker])


def _collected(task: Future, client: Client) -> list:
    while not task.done():
        with suppress(TimeoutError):
            task.exception(timeout=5)
        if not task.done():
            worker_threads(client)  # or a cluster with no worker left would keep us for ever
    return pickle.loads(task.result().data)


@contextmanager
def _explained_failures() -> Iterator[None]:
    from distributed import KilledWorker
    from distributed.comm import CommClosedError

    try:
        yield
    except KilledWorker as error:
        raise InputError(
            f"dask: {error.allowed_failures + 1} workers died on the same shard, most likely for "
            "lack of memory. Run fewer workers on each machine, with more threads each."
        ) from None
    except (CancelledError, CommClosedError) as error:
        raise InputError("dask: the scheduler was lost. Restart it, and run again.") from error
