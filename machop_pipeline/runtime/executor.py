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
        self, work: Callable[[int, int], Result], total: int, *, size: int, title: str
    ) -> list[Result]:
        """Call `work(start, stop)` over range(total), in order, and at least once."""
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
