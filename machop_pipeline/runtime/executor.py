"""Runs a function over shards of work. Results never depend on where, or on how many threads."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

from tqdm import tqdm

from machop_pipeline.runtime.blas import one_blas_thread

Result = TypeVar("Result")
Work = Callable[[int, int], Result]
Bounds = list[tuple[int, int]]


@dataclass(frozen=True)
class Executor:
    """Threads suffice, because the shard functions are compiled and release the GIL."""

    threads: int | None = None

    def map_shards(
        self, work: Work[Result], total: int, *, size: int, title: str, local: bool = False
    ) -> list[Result]:
        """Call `work(start, stop)` over range(total), in order, and at least once.

        `work` may run in another process, and twice, so it only returns its result. Work that
        writes to shared memory, or that is not worth sending, is marked `local`.
        """
        return list(self.each_shard(work, total, size=size, title=title, local=local))

    def each_shard(
        self, work: Work[Result], total: int, *, size: int, title: str, local: bool = False
    ) -> Generator[Result, None, None]:
        """Like `map_shards`, one result at a time. Closing it cancels the remaining shards."""
        bounds = [(start, min(start + size, total)) for start in range(0, max(total, 1), size)]
        run = self._on_threads if local or len(bounds) == 1 else self._anywhere
        with (
            closing(run(work, bounds)) as results,
            tqdm(total=total, desc=title, delay=1, leave=False, disable=None) as bar,
        ):
            for (start, stop), result in zip(bounds, results, strict=True):
                yield result
                bar.update(stop - start)

    def _on_threads(self, work: Work[Result], bounds: Bounds) -> Generator[Result, None, None]:
        with one_blas_thread(), ThreadPoolExecutor(self.threads or os.cpu_count()) as pool:
            yield from pool.map(lambda bound: work(*bound), bounds)

    def _anywhere(self, work: Work[Result], bounds: Bounds) -> Generator[Result, None, None]:
        return self._on_threads(work, bounds)


LOCAL = Executor()
