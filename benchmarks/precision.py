"""A saved transformer's F1 and CPU seconds in each precision that this processor has.

OMP_NUM_THREADS=1 python -m benchmarks.precision [SET]
"""

import logging
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import cascade, measures
from benchmarks.results import record
from machop_pipeline.cascade.matcher import Matcher
from machop_pipeline.cascade.training import settings_for, train_matcher
from machop_pipeline.runtime.device import fast_cpu_precisions

_PARTS = 6


def precisions(name: str) -> None:
    """The cascade's transformer scores alone here, so that the light matcher hides no loss."""
    task = cascade.load(name)
    light, test = task.light(context=False), task.splits["test"]
    trained = train_matcher("sequenced", light, task.sides, task.training_set, settings_for("auto"))
    with tempfile.TemporaryDirectory() as folder:
        trained.save(Path(folder))
        loaded = Matcher.load(Path(folder))
    matchers = {
        precision: replace(loaded, transformer=replace(loaded.transformer, cpu_precision=precision))
        for precision in ("fp32", *fast_cpu_precisions())
    }
    scored = light.score(task.corpus, task.features, test)
    scores, seconds = {p: [] for p in matchers}, dict.fromkeys(matchers, 0.0)
    # In turns, so that whatever else the machine is doing slows each alike.
    for rows in np.array_split(np.arange(len(test)), _PARTS):
        for precision, matcher in matchers.items():
            start = time.process_time()
            scores[precision] += matcher.rescore(scored.take(rows), task.sides)["score"].to_pylist()
            seconds[precision] += time.process_time() - start
    for precision in matchers:
        accepted = np.array(scores[precision]) >= loaded.threshold
        record(
            "precision",
            f"{name}/{precision}",
            f1=measures.decision_quality(accepted, test["label"])["f1"],
            pairs_per_second=len(test) / seconds[precision],
            chosen=precision == loaded.transformer.cpu_precision,
        )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    precisions(sys.argv[1] if sys.argv[1:] else "amazon-google")
