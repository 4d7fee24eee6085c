"""Runs a function over shards of work. Results never depend on the number of threads."""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from tqdm import tqdm

Result = TypeVar("Result")


@dataclass(frozen=True)
class Executor:
    """Threads suffice, because the shard functions are compiled and release the GIL."""

    threads: int | None = None

    def map_shards(
        self,
        work: Callable[[int, int], Result],
        total: int,
        *,
        size: int,
        title: str,
        local: bool = False,
    ) -> list[Result]:
        """Call `work(start, stop)` over range(total), in order, and at least once.

        `work` may run in another process, and twice, so it only returns its result. Work that
        writes to shared memory, or that is not worth sending, is marked `local`.
        """
        bounds = [(start, min(start + size, total)) for start in range(0, max(total, 1), size)]
        results = []
        with (
            ThreadPoolExecutor(self.threads or os.cpu_count()) as pool,
            tqdm(total=total, desc=title, delay=1, leave=False, disable=None) as bar,
        ):
            shards = pool.map(lambda bound: work(*bound), bounds)
            for (start, stop), result in zip(bounds, shards, strict=True):
                results.append(result)
                bar.update(stop - start)
        return results


LOCAL = Executor()
