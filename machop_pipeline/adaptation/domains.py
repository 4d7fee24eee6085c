"""The labelled tasks that DAME learns from, and the task that it adapts to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from machop_pipeline.runtime.records import Record

NO_SOURCE = (
    "DAME has no source to learn from. List a labelled task or folder under 'sources', "
    "or give one with --source."
)
MIN_PER_CLASS = 5
_HELD_OUT_EVERY, _MAX_HELD_OUT = 8, 300
_MATCH_SHARE = 1 / 3


@dataclass(frozen=True)
class Source:
    name: str
    left: Sequence[Record]
    right: Sequence[Record]
    pairs: pa.Table  # left, right (positions in the two lists) and label

    def problem(self) -> str | None:
        others, matches = np.bincount(np.asarray(self.pairs["label"]) == 1, minlength=2)
        if min(matches, others) >= MIN_PER_CLASS:
            return None
        return (
            f"The source {self.name} needs {MIN_PER_CLASS} matches and {MIN_PER_CLASS} non-matches "
            f"among its labels, which hold {matches:,} and {others:,}. "
            "Label more of its pairs, or leave it out."
        )

    def split(self, most: int, random: np.random.Generator) -> tuple[pa.Table, pa.Table]:
        """At most so many pairs to train on (0 is all), and others to hold out.

        Matches are scarce, so they get up to a third of the places. The held-out pairs keep the
        source's own share of them, since they set the cut-off.
        """
        pairs = self.pairs.take(random.permutation(len(self.pairs)))
        is_match = np.asarray(pairs["label"]) == 1
        classes = np.flatnonzero(is_match), np.flatnonzero(~is_match)
        share = min(1 / _HELD_OUT_EVERY, min(most or _MAX_HELD_OUT, _MAX_HELD_OUT) / len(pairs))
        held, (matches, others) = zip(
            *(np.split(rows, [max(round(share * len(rows)), 1)]) for rows in classes), strict=True
        )
        if most:
            matches = matches[: max(round(_MATCH_SHARE * most), most - len(others), 1)]
            others = others[: max(most - len(matches), 1)]
        return pairs.take(np.append(matches, others)), pairs.take(np.concatenate(held))


@dataclass(frozen=True)
class Target:
    left: Sequence[Record]
    right: Sequence[Record]
    pairs: pa.Table  # left, right

    def __post_init__(self) -> None:
        object.__setattr__(self, "pairs", self.pairs.select(["left", "right"]))
