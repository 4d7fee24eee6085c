"""How much of a run Dask can take off the driver, and how much data that sends.

python -m benchmarks.shard_costs [RECORDS]
"""

import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from unittest.mock import patch

from benchmarks.people import write_people
from benchmarks.results import record
from benchmarks.scale import SEED
from machop_pipeline import match
from machop_pipeline.runtime.dask_executor import packed
from machop_pipeline.runtime.executor import Executor


def step_costs(records: Path) -> tuple[dict[str, Counter], float]:
    """By title, the steps that may leave the driver. And the CPU seconds of all the rest."""
    steps: dict[str, Counter] = defaultdict(Counter)
    unmetered, metering = Executor.each_shard, []

    def metered(executor, work, total, *, size, title, local=False):
        start = time.process_time()
        results = list(unmetered(executor, work, total, size=size, title=title, local=local))
        end = time.process_time()
        if not local and len(results) > 1:
            step = steps[title]
            step.update(shards=len(results), cpu_seconds=end - start)
            step["sent_megabytes"] = max(step["sent_megabytes"], packed(work).nbytes / 1e6)
            step["returned_megabytes"] += packed(results).nbytes / 1e6
            metering.append(time.process_time() - end)
        yield from results

    start = time.process_time()
    with patch.object(Executor, "each_shard", metered):
        match(records, out=records.with_suffix(""))
    whole = time.process_time() - start - sum(metering)
    return steps, whole - sum(step["cpu_seconds"] for step in steps.values())


if __name__ == "__main__":
    size = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    with tempfile.TemporaryDirectory() as folder:
        for name, count in (("warm-up.csv", 2000), ("people.csv", size)):
            write_people(count, Path(folder, name), SEED)
            steps, on_driver = step_costs(Path(folder, name))
    record(
        "shard_costs",
        "run",
        records=size,
        driver_cpu_seconds=on_driver,
        steps={
            title: {key: round(value, 3) for key, value in step.items()}
            for title, step in steps.items()
        },
    )
