"""All that a run has to say to whoever labels next."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.special import expit

from machop_pipeline.runtime.records import find_pairs, pair_rows, pair_table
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


def disagreements(held_out: pa.Table | None, labels: pa.Table, threshold: float) -> pa.Table:
    """The labels that the matcher contradicts when it is trained without them, worst first."""
    if held_out is None:
        held_out = pair_table([], [], logit=np.zeros(0))
    rows = find_pairs(held_out, labels)
    held_out, given = held_out.filter(rows >= 0), np.asarray(labels["label"])[rows[rows >= 0]]
    scores = expit(np.asarray(held_out["logit"])).round(6)
    order = np.argsort(-certainty(scores, threshold), kind="stable")
    order = order[((scores >= threshold) != (given == 1))[order]]
    return pair_table(*pair_rows(held_out), label=given, score=scores).take(order)
