"""Carries pairs over from an earlier generation of the records, and finds those that are new."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from machop_pipeline.blocking.top_k import IndexOf, better_findings, top_k_pairs
from machop_pipeline.processing.corpus import Corpus
from machop_pipeline.processing.identity import Hashes, content_keys, places_of, told_apart
from machop_pipeline.runtime.executor import Executor
from machop_pipeline.runtime.records import Sides, find_pairs, pair_rows

_FINDINGS = ("left", "right", "rank", "similarity", "in_cut")


def record_keys(sides: Sides) -> list[Hashes]:
    """For each side. Ids play no part, since no pair's score depends on them."""
    return [told_apart(content_keys(side)) for side in sides.collections]


@dataclass(frozen=True)
class Renumbering:
    """From the rows of an earlier generation to today's. A changed record is gone, and new."""

    today: list[NDArray[np.int32]]  # by side and earlier row; -1 where the record is gone
    then: list[NDArray[np.int32]]  # by side and today's row; -1 where it is new

    @classmethod
    def between(cls, earlier: list[Hashes], now: list[Hashes]) -> Renumbering:
        today = [places_of(*both) for both in zip(earlier, now, strict=True)]
        then = [np.full(len(keys) + 1, -1, np.int32) for keys in now]
        for rows, back in zip(today, then, strict=True):
            back[rows] = np.arange(len(rows))
        return cls(today, [back[:-1] for back in then])

    @property
    def new(self) -> list[int]:
        return [int((rows < 0).sum()) for rows in self.then]

    @property
    def gone(self) -> list[int]:
        return [int((rows < 0).sum()) for rows in self.today]

    @property
    def share_changed(self) -> float:
        """Of the side that changed most."""
        sides = zip(self.new, self.gone, self.today, strict=True)
        return max(max(new, gone) / len(rows) for new, gone, rows in sides)

    @property
    def earlier_records(self) -> NDArray[np.int32]:
        """`then`, in a corpus's numbers."""
        shifted = [np.where(rows < 0, rows, rows + len(self.today[0])) for rows in self.then[1:]]
        return np.concatenate([self.then[0], *shifted])

    def ends(self, pairs: pa.Table) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        left, right = pair_rows(pairs)
        return self.today[0][left], self.today[-1][right]

    def pairs(self, earlier: pa.Table) -> pa.Table:
        """Those whose records are both still there."""
        left, right = self.ends(earlier)
        if len(self.today) == 1:
            left, right = np.minimum(left, right), np.maximum(left, right)
        columns = {name: earlier[name] for name in earlier.column_names}
        moved, stay = pa.table(columns | {"left": left, "right": right}), (left | right) >= 0
        return moved if stay.all() else moved.filter(stay)


def grown_neighbours(
    corpus: Corpus,
    earlier: pa.Table,
    renumbering: Renumbering,
    k: int,
    executor: Executor,
    index_of: IndexOf,
) -> tuple[pa.Table, int]:
    """As `top_k_pairs`, and how many records sought: the new, and those that lost a candidate."""
    seeks = [rows < 0 for rows in renumbering.then]
    if any(renumbering.gone):
        left, right = renumbering.ends(earlier.select(["left", "right"]).filter(earlier["in_cut"]))
        # Of two collections, only the smaller one's records have a list of their own.
        if corpus.single or len(seeks[0]) <= len(seeks[1]):
            seeks[0][left[(left >= 0) & (right < 0)]] = True
        if corpus.single or len(seeks[0]) > len(seeks[1]):
            seeks[-1][right[(right >= 0) & (left < 0)]] = True
    only = np.concatenate(seeks)
    found = top_k_pairs(corpus, k, executor, only=only, index_of=index_of)
    both = renumbering.pairs(earlier.select(_FINDINGS)), found
    columns = (np.concatenate([part[name] for part in both]) for name in _FINDINGS)
    return better_findings(*columns), int(only.sum())


def carried_scores(
    pairs: pa.Table, earlier: pa.Table, renumbering: Renumbering
) -> tuple[NDArray, NDArray, NDArray]:
    """Each pair's `logit`, `light` and `read` in `earlier`, or NaN where it is new.

    `light` is NaN also where one of its records has gained or lost a rival.
    """
    moved = renumbering.pairs(earlier)
    rows = find_pairs(pairs, moved)
    logit, light, read = (
        np.append(moved[name], np.float32(np.nan))[rows] for name in ("logit", "light", "read")
    )
    left, right = renumbering.ends(earlier)
    is_lost = (left | right) < 0
    is_lost[~is_lost] = np.bincount(rows[rows >= 0], minlength=len(moved)) == 0
    touched = [np.zeros(len(then) + 1, bool) for then in renumbering.then]  # the last is for -1
    ends = pair_rows(pairs)
    for side, now, lost in zip((0, -1), ends, (left[is_lost], right[is_lost]), strict=True):
        touched[side][now[rows < 0]] = touched[side][lost] = True
    light[touched[0][ends[0]] | touched[-1][ends[1]]] = np.nan
    return logit, light, read
