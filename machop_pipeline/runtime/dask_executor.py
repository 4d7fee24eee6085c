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
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any
from uuid import uuid4
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from machop_pipeline.runtime.blas import one_blas_thread
from machop_pipeline.runtime.dask_cluster import (
    client_of,
    refuse_other_code,
    require_dask,
    signature_function,
    worker_threads,
)
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.executor import Bounds, Executor, Result, Work
from machop_pipeline.runtime.settings.dask import DaskSettings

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
        with _explained_failures(), closing(_Step(self.client, work)) as step:
            # A task costs the scheduler milliseconds, which is what a small shard takes.
            size = min(max(len(bounds) // (2 * step.room), 1), MOST_SHARDS_A_TASK)
            for first in range(0, len(bounds), size):
                while len(step.sent) >= step.room:
                    yield from step.collect()
                step.send(bounds[first : first + size])
            while step.sent:
                yield from step.collect()


def executor_for(dask: DaskSettings | None, threads: int | None = None) -> Executor:
    return DaskExecutor(threads, dask.scheduler, dask.workers) if dask else Executor(threads)


class _Step:
    """The driver's side of one function's shards."""

    def __init__(self, client: Client, work: Work) -> None:
        import dask

        self.client, self.threads = client, worker_threads(client)
        self.sent: deque[tuple[str, Future]] = deque()
        self.copies: dict[str, Future] = {}
        parcel = Parcel(uuid4().hex, packed(work), signature_function()())
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"}):
            self.parcel = client.submit(_hold, parcel, pure=False)

    @property
    def room(self) -> int:
        return TASKS_A_THREAD * sum(self.threads.values())

    def send(self, bounds: Bounds) -> None:
        # Left alone, Dask keeps a large parcel's shards on the one worker that has it.
        busy = Counter(worker for worker, task in self.sent if not task.done())
        worker = min(self.threads, key=lambda name: busy[name] / self.threads[name])
        submit = partial(self.client.submit, pure=False, workers=[worker], allow_other_workers=True)
        if worker not in self.copies:
            # Under a name of its own, or Dask drops the copy whenever the worker is idle.
            self.copies[worker] = submit(_hold, self.parcel)
        self.sent.append((worker, submit(_run, self.copies[worker], bounds)))

    def collect(self) -> list:
        """The results of the oldest task."""
        _, task = self.sent.popleft()
        while True:
            self.threads = worker_threads(self.client)
            with suppress(TimeoutError):
                task.exception(timeout=5)
            if task.done():
                return pickle.loads(task.result().data)

    def close(self) -> None:
        for future in (*(task for _, task in self.sent), *self.copies.values(), self.parcel):
            future.release()


@dataclass
class Parcel:
    """A shard function with its data, unpacked once in each worker."""

    name: str
    content: NDArray[np.uint8]
    signature: str
    _work: Work | None = None
    _unpacking: threading.Lock = field(default_factory=threading.Lock)

    def __reduce__(self) -> tuple:
        return _arrived, (self.name, self.content, self.signature)

    def __sizeof__(self) -> int:
        return self.content.nbytes

    def work(self) -> Work:
        from distributed import get_worker

        with self._unpacking:
            if self._work is None:
                # A worker may have joined since the cluster was checked.
                machine = f"the worker at {get_worker().address}"
                refuse_other_code(machine, signature_function()(), self.signature)
                self._work = pickle.loads(self.content.data)
            return self._work


_HERE: WeakValueDictionary[str, Parcel] = WeakValueDictionary()


def _arrived(name: str, content: NDArray[np.uint8], signature: str) -> Parcel:
    """A worker that takes over another's shards keeps the parcel that it already has."""
    return _HERE.setdefault(name, Parcel(name, content, signature))


def _hold(parcel: Parcel) -> Parcel:
    return parcel


@one_blas_thread()
def _run(parcel: Parcel, bounds: Bounds) -> NDArray[np.uint8]:
    work = parcel.work()
    return packed([work(*bound) for bound in bounds])


def packed(value: object) -> NDArray[np.uint8]:
    """Dask's own packing leaves arrays unaligned, and sends Numba's functions to be recompiled."""
    from cloudpickle import Pickler

    class NamingCompiledFunctions(Pickler):
        def reducer_override(self, part: Any) -> Any:
            if type(part).__module__.startswith("numba.") and hasattr(part, "py_func"):
                home, name = sys.modules.get(part.__module__), part.__qualname__
                if getattr(home, name, None) is part:
                    return name
            return super().reducer_override(part)

    stream = io.BytesIO()
    NamingCompiledFunctions(stream, protocol=5).dump(value)
    return np.frombuffer(stream.getbuffer(), np.uint8)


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
