"""How much of a run Dask can take off the driver, and how much data that sends.

python -m benchmarks.shard_costs [RECORDS]
"""

import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from unittest.mock import patch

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
            step, sent = steps[title], packed(work).nbytes / 1e6
            step.update(shards=len(results), cpu_seconds=end - start, sent_megabytes=sent)
            step["returned_megabytes"] += sum(packed(result).nbytes for result in results) / 1e6
            step["largest_megabytes"] = max(step["largest_megabytes"], sent)
            metering.append(time.process_time() - end)
        yield from results

    start = time.process_time()
    with patch.object(Executor, "each_shard", metered):
        match(records, out=records.with_suffix(""))
    whole = time.process_time() - start - sum(metering)
    return steps, whole - sum(step["cpu_seconds"] for step in steps.values())


if __name__ == "__main__":
    size, peaks = int(sys.argv[1]) if sys.argv[1:] else 1_000_000, []
    with tempfile.TemporaryDirectory() as folder:
        # The small run takes the imports, and the memory that any run needs.
        for path, count in ((Path(folder, "few.csv"), 2000), (Path(folder, "many.csv"), size)):
            generate = [sys.executable, "-m", "benchmarks.people", str(count), path, str(SEED)]
            subprocess.run(generate, check=True)
            steps, on_driver = step_costs(path)
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
    record(
        "shard_costs",
        "run",
        records=size,
        driver_cpu_seconds=on_driver,
        growth_megabytes=peaks[1] - peaks[0],
        steps={name: {key: round(step[key], 3) for key in step} for name, step in steps.items()},
    )
