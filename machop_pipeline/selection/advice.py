"""All that a run has to say to whoever labels next."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from machop_pipeline.runtime.records import find_pairs, pair_rows, pair_table
from machop_pipeline.selection.audit import is_audit
from machop_pipeline.selection.progress import Progress
from machop_pipeline.selection.strategies import certainty

DEPTH = 300  # enough pairs to go on labelling while the next run is under way


@dataclass(frozen=True)
class Advice:
    queue: pa.Table  # left, right, score; best first
    audit: pa.Table  # left, right, score, chance; to be asked in order
    disagreements: pa.Table  # left, right, label, score; worst first
    decisions: pa.Table  # left, right, score, accepted; made without the audit labels
    progress: Progress | None


def disagreements(held_out: pa.Table, labels: pa.Table, threshold: float) -> pa.Table:
    """The labels that their `held_out` scores contradict, worst first.

    Audit labels are left out: a second look at only those that disagree would flatter the estimate.
    """
    labels = labels.filter(~is_audit(labels))
    rows = find_pairs(held_out, labels)
    held_out, given = held_out.filter(rows >= 0), np.asarray(labels["label"])[rows[rows >= 0]]
    scores = np.asarray(held_out["score"])
    order = np.argsort(-certainty(scores, threshold), kind="stable")
    order = order[((scores >= threshold) != (given == 1))[order]]
    return pair_table(*pair_rows(held_out), label=given, score=scores).take(order)
