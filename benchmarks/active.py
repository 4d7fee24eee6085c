"""What labels and audit labels buy, with a simulated labeller and the light matcher.

python -m benchmarks.active [whole_tables] [wrong_labels] [test_pairs] [test_pairs_in_context]
"""

import logging
import sys

import numpy as np
import pyarrow as pa

from benchmarks.datasets import TWO_TABLES
from benchmarks.labeller import BUDGETS, SEEDS, Round, labelling, rounds
from benchmarks.results import record
from machop_pipeline.runtime.records import find_pairs
from machop_pipeline.selection.advice import DEPTH
from machop_pipeline.selection.audit import draw_audit
from machop_pipeline.selection.estimate import AUDIT_TARGET, estimate_quality

TRIALS = 200
# The labels given when the audit is drawn, those when it is answered, and how much of it is.
AUDITS = {
    "no labels": (0, 0, AUDIT_TARGET),
    "500 labels": (500, 500, AUDIT_TARGET),
    "drawn with no labels, answered at 500": (0, 500, AUDIT_TARGET),
    "100 labels, a quarter answered": (100, 100, AUDIT_TARGET // 4),
}
# Genossar, Gal and Shraga (2023): test-pair F1 at 500 labels.
BATTLESHIP = {
    "abt-buy": 68.0,
    "amazon-google": 61.5,
    "walmart-amazon": 65.3,
    "dblp-scholar": 93.5,
    "wdc-cameras": 78.2,
    "wdc-shoes": 61.9,
}


def whole_tables() -> None:
    runs = _learning_curves("whole tables", wrong=0)
    for title, audit in AUDITS.items():
        trials = [
            [_audit_trial(seeds[trial % len(seeds)], *audit, trial) for trial in range(TRIALS)]
            for seeds in runs
        ]
        for name, rows in zip([*TWO_TABLES, "all"], [*trials, np.vstack(trials)], strict=True):
            figures = {}
            for measure, (held, half_width, error) in zip(
                ("precision", "recall"), 100 * np.transpose(rows, (1, 2, 0)), strict=True
            ):
                figures[f"{measure}_held"] = held.mean()
                figures[f"{measure}_half_width"] = np.median(half_width)
                figures[f"{measure}_bias"] = error.mean()
            record("active", f"audit, {title}/{name}", **figures)


def wrong_labels() -> None:
    _learning_curves("whole tables, 5% wrong", wrong=0.05)


def test_pairs(title: str = "test pairs, pair only", context: bool = False) -> None:
    scores = []
    for name, published in BATTLESHIP.items():
        task = labelling(name, whole=False)
        options = {"offered": task.offered, "context": context, "budgets": (100, 200, 350, 500)}
        ends = (list(rounds(task, seed, **options))[-1] for seed in SEEDS)
        scores.append(np.mean([task.test_f1(end.matcher) for end in ends]))
        record("active", f"{title}/{name}", f1=scores[-1], lead=scores[-1] - published)
    lead = np.mean(scores) - np.mean(list(BATTLESHIP.values()))
    record("active", f"{title}/mean", f1=np.mean(scores), lead=lead)


def test_pairs_in_context() -> None:
    test_pairs("test pairs, with context", context=True)


def _learning_curves(title: str, wrong: float) -> list[list[dict[int, Round]]]:
    """Records F1 at each budget, and gives each set's and seed's rounds by their label count."""
    runs, curves = [], []

    def record_curve(name: str, curve: np.ndarray) -> None:
        points = zip((0, *BUDGETS), curve, strict=True)
        record("active", f"{title}/{name}", **{str(labels): f1 for labels, f1 in points})

    for name in TWO_TABLES:
        task = labelling(name)
        runs.append([{len(r.labels): r for r in rounds(task, seed, wrong=wrong)} for seed in SEEDS])
        scores = [[task.quality(r.matches)["f1"] for r in run.values()] for run in runs[-1]]
        curves.append(np.mean(scores, axis=0))
        record_curve(name, curves[-1])
    record_curve("mean", np.mean(curves, axis=0))
    return runs


def _audit_trial(
    run: dict[int, Round], drawn_at: int, read_at: int, answered: int, seed: int
) -> list[list[float]]:
    """For precision and recall: whether the interval held, its half-width, and the error."""
    drawn, read = run[drawn_at], run[read_at]
    task, decisions = read.task, read.decisions
    audit = draw_audit(drawn.decisions, drawn.labels, DEPTH, seed)
    audit = audit.filter(find_pairs(audit, read.labels) < 0)[:answered]
    labels = pa.concat_tables([read.labels, task.answer(audit, "audit")])
    estimate = estimate_quality(decisions, labels)
    true, accepted = find_pairs(decisions, task.gold) >= 0, np.asarray(decisions["accepted"])
    truths = np.round((true & accepted).sum() / np.array([accepted.sum(), true.sum()]), 4)
    return [
        [found.low <= truth <= found.high, (found.high - found.low) / 2, found.value - truth]
        for found, truth in zip((estimate.precision, estimate.recall), truths, strict=True)
    ]


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for part in (whole_tables, wrong_labels, test_pairs, test_pairs_in_context):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
