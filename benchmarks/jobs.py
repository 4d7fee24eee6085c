"""The transformer alone on job pairs, against the Ditto preset, and the paper's ablation.

python -m benchmarks.jobs [--size 1] [--layers 2] [--seed 0] [TASK[/ARM] ...]
"""

import argparse
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.datasets import rows_of
from benchmarks.job_tasks import TASKS, Task
from benchmarks.measures import decision_quality
from benchmarks.results import record, saved
from machop_pipeline.injection.structures import inject
from machop_pipeline.matchers.neural.matcher import train_transformer
from machop_pipeline.matchers.neural.settings import preset
from machop_pipeline.matchers.neural.trainer import best_f1
from machop_pipeline.matchers.topic_classifier import train_topic_classifier
from machop_pipeline.processing.pipeline import process
from machop_pipeline.reading.collections import read_collection
from machop_pipeline.runtime.records import Sides, pair_table
from machop_pipeline.runtime.settings import TaskSettings

OURS = preset()
# What the transformer reads, its preset, and what differs from that preset.
ARMS = {
    "sequenced rules": ("rules", "default", {}),
    "ditto": ("raw", "ditto", {}),
    "ditto at our rate": ("raw", "ditto", {}),
    "sequenced none": ("none", "default", {}),
    "sequenced learned": ("learned", "default", {}),
    "sequenced rules no pooling": ("rules", "default", {"pooling": "none"}),
    "siamese rules": ("rules", "default", {"architecture": "siamese"}),
    "resume only": ("resume only", "default", {"pooling": "none"}),
}
FLOOR_ARMS = ["all match", "sequenced rules", "ditto"]


@cache
def load(name: str, size: float) -> Task:
    return TASKS[name](size)


@cache
def prepared(name: str, size: float, reading: str) -> Sides:
    task = load(name, size)
    raw = Sides(*(read_collection(table) for table in (task.left, task.right) if table is not None))
    if reading == "raw":
        return raw
    if reading == "resume only":
        return Sides(
            read_collection(task.left.assign(text="job")), prepared(name, size, "none").right
        )
    # Every arm is tested on the same pairs, so no record may be dropped.
    processors = {"spam": False, "near_duplicates": False}
    injection = {"classifier": reading}
    settings = TaskSettings(preset=task.preset, processors=processors, injection=injection)
    sides = process(raw, settings, Path()).sides
    model = train_topic_classifier(sides, settings.injection) if reading == "learned" else None
    return inject(sides, settings.injection, model).sides


def located(pairs: pd.DataFrame, sides: Sides) -> pa.Table:
    rows = rows_of(sides.left.ids, pairs.left_id), rows_of(sides.partner.ids, pairs.right_id)
    return pair_table(*rows, label=pairs.label.to_numpy())


def quality(task: Task, valid: np.ndarray, test: np.ndarray) -> dict[str, float]:
    """At the cut-off that validates best, with a 95% interval from resampling the left records."""
    valid_f1, cut_off = best_f1(valid, task.pairs["valid"].label.to_numpy() == 1)
    accepted, labels = test >= cut_off, task.pairs["test"].label.to_numpy()
    groups = list(task.pairs["test"].groupby("left_id").indices.values())
    draws = np.random.default_rng(0).integers(len(groups), size=(500, len(groups)))
    samples = (np.concatenate([groups[group] for group in draw]) for draw in draws)
    f1s = [decision_quality(accepted[rows], labels[rows])["f1"] for rows in samples]
    low, high = np.percentile(f1s, [2.5, 97.5])
    return decision_quality(accepted, labels) | {
        "f1_low": low,
        "f1_high": high,
        "auc": _auc(test, labels),
        "valid_f1": 100 * valid_f1,
        "valid_auc": _auc(valid, task.pairs["valid"].label.to_numpy()),
    }


def _auc(scores: np.ndarray, labels: np.ndarray) -> float:
    margins = np.subtract.outer(scores[labels == 1], scores[labels == 0])
    return float(50 + 50 * np.sign(margins).mean())


def baseline(task: Task, arm: str) -> dict[str, float]:
    def scores(pairs: pd.DataFrame) -> np.ndarray:
        if arm == "all match":
            return np.zeros(len(pairs))
        return task.right.set_index("id").text.str.len()[pairs.right_id].to_numpy(float)

    return quality(task, scores(task.pairs["valid"]), scores(task.pairs["test"]))


def transformer(name: str, arm: str, size: float, layers: int, seed: int) -> dict[str, float]:
    task, (reading, base, changes) = load(name, size), ARMS[arm]
    sides = prepared(name, size, reading)
    rate = {"learning_rate": OURS.learning_rate, "batch_size": OURS.batch_size} | task.rate
    settings = preset(
        base,
        backbone=OURS.backbone,
        layers=layers,
        max_length=task.max_length // (2 if changes.get("architecture") == "siamese" else 1),
        epochs=task.epochs,
        token_budget=0,
        **changes,
        **({} if arm == "ditto" else rate),
    )
    left, right = sides.left.records(), sides.partner.records()
    train, valid, test = (located(pairs, sides) for pairs in task.pairs.values())
    start = time.process_time()
    matcher = train_transformer(left, right, train, settings, validation=valid, seed=seed)
    figures = quality(task, matcher.validation_logits, matcher.logits(left, right, test))
    return figures | {
        "cpu_seconds": time.process_time() - start,
        "train_pairs": len(train),
        "test_pairs": len(test),
    }


def every_row() -> list[str]:
    floors = [f"{name}/{arm}" for name in ("rjdb", "boilerplate") for arm in FLOOR_ARMS]
    ablation = [f"{name}/{arm}" for name in ("rjdb", "nyc") for arm in ("all match", *ARMS)]
    others = [f"boilerplate/{arm}" for arm in ("ditto at our rate", "sequenced none")]
    rows = [*floors, "rjdb/length only", *ablation, *others, "boilerplate/sequenced learned"]
    return [row for row in dict.fromkeys(rows) if row != "nyc/resume only"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help="tasks or rows; by default all not yet saved")
    parser.add_argument("--size", type=float, default=1, help="a multiple of the training pairs")
    parser.add_argument("--layers", type=int, default=2, help="of MiniLM's 6")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    run = f"size {options.size:g}, {options.layers} layers, seed {options.seed}"
    asked = [r for w in options.rows for r in every_row() if w in (r, r.partition("/")[0])]
    for row in asked or [row for row in every_row() if f"{row} ({run})" not in saved("jobs")]:
        name, arm = row.split("/")
        if arm in ARMS:
            figures = transformer(name, arm, options.size, options.layers, options.seed)
        else:
            figures = baseline(load(name, options.size), arm)
        record("jobs", f"{row} ({run})", **figures)


if __name__ == "__main__":
    main()
