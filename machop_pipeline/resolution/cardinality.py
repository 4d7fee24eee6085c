"""How many partners a record may have. In one-to-many, a left record may have several."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from machop_pipeline.matchers.clustering import MUST

_SURE = 0.8
_RARE = 0.02  # of matched records; under this, second partners are taken for mistakes


def infer_cardinality(left: NDArray, right: NDArray, scores: NDArray) -> str:
    """Judged from accepted pairs: does a side often have a second partner that is sure too?"""
    sure = scores >= _SURE

    def has_many(records: NDArray) -> bool:
        partners = np.bincount(records[sure])
        return (partners > 1).sum() > _RARE * (partners > 0).sum()

    return f"{'many' if has_many(right) else 'one'}-to-{'many' if has_many(left) else 'one'}"


def within_cardinality(
    left: NDArray, right: NDArray, scores: NDArray, cardinality: str
) -> NDArray[np.bool_]:
    """Which pairs stay when the best are taken first. Labelled matches always stay."""
    one_left, one_right = (word == "one" for word in cardinality.split("-to-"))
    limited = [ends for ends, one in ((right, one_left), (left, one_right)) if one]
    kept = scores == MUST
    waiting = np.argsort(-scores, kind="stable")
    while limited:
        for ends in limited:
            waiting = waiting[~np.isin(ends[waiting], ends[kept])]
        if not len(waiting):
            return kept
        # A pair that is first in line for each of its limited records can lose to no other.
        firsts = np.concatenate(
            [np.unique(ends[waiting], return_index=True)[1] for ends in limited]
        )
        kept[waiting[np.bincount(firsts, minlength=len(waiting)) == len(limited)]] = True
    return np.ones(len(scores), bool)
