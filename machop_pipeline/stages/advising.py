"""From a run's scores to what the audit measures, and to the pairs to label next."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from machop_pipeline.runtime.records import Sides, find_pairs
from machop_pipeline.runtime.settings import TaskSettings
from machop_pipeline.selection.audit import is_audit
from machop_pipeline.selection.probe import TransformerProbe
from machop_pipeline.selection.queue import label_queue
from machop_pipeline.selection.strategies import BY_TRANSFORMER
from machop_pipeline.stages.outputs import settle
from machop_pipeline.stages.scoring import Scorer


def decide(
    sides: Sides,
    scored: pa.Table,
    labels: pa.Table,
    threshold: float,
    task: TaskSettings,
    matches: pa.Table | None = None,
) -> pa.Table:
    """left, right, score, accepted: the candidates, as decided with the audit labels withheld.

    The run's `matches` save working them out again where there is no audit label.
    """
    withheld = is_audit(labels)
    if matches is None or withheld.any():
        matches = settle(sides, scored, labels.filter(~withheld), threshold, task).matches
    if task.relation == "related":  # its ranking goes on below the cut-off
        matches = matches.filter(np.asarray(matches["score"]) >= threshold)
    accepted = pa.array(find_pairs(scored, matches) >= 0)
    return scored.select(["left", "right", "score"]).append_column("accepted", accepted)


def pairs_to_label(
    sides: Sides,
    scored: pa.Table,
    labels: pa.Table,
    threshold: float,
    task: TaskSettings,
    count: int,
    load_scorer: Callable[[], Scorer],
) -> pa.Table:
    """By the task's strategy. The matcher is loaded only for a strategy that needs it."""
    probe, scorer = None, load_scorer() if task.strategy in BY_TRANSFORMER else None
    if scorer and (transformer := scorer.matcher.transformer):
        probe = TransformerProbe(transformer, scorer.records, scorer.place.device, task.seed)
    return label_queue(
        scored,
        labels,
        threshold,
        count,
        single=sides.single,
        strategy=task.strategy,
        probe=probe,
        seed=task.seed,
    )
