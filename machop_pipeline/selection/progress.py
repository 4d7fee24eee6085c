"""Tells when more labels have stopped helping: they no longer change the matches.

Queue labels are too biased to measure F1 on, but F1 cannot move further than the matches do.
"""

from __future__ import annotations

from dataclasses import dataclass

import pyarrow as pa

from machop_pipeline.runtime.records import find_pairs

MIN_STEP = 25  # labels between two results that are compared
_SETTLED = 0.01  # the change for each `_PER` labels
_PER = 50
_MIN_LABELS = 100


@dataclass(frozen=True)
class Progress:
    labels: int  # how many the last step added
    changed: float  # the share of the matches, before and after, that are not in both
    settled: bool

    @property
    def message(self) -> str:
        verdict = "More labels have stopped helping" if self.settled else "More labels still help"
        return f"{verdict}: the last {self.labels:,} changed {self.changed:.1%} of the matches."


def measure_progress(before: pa.Table, after: pa.Table, added: int, labels: int) -> Progress:
    """`before` and `after` are the matches on either side of the last `added` of the `labels`."""
    both, total = int((find_pairs(after, before) >= 0).sum()), len(before) + len(after)
    changed = (total - 2 * both) / max(total, 1)
    # A long step gets no more allowance than two short ones, since early labels do the most.
    settled = labels >= _MIN_LABELS and both > 0 and changed < _SETTLED * min(added / _PER, 2)
    return Progress(added, round(changed, 4), settled)
