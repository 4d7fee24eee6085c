"""The twelve sets of the DAME paper, as sources and as targets."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa

from benchmarks import datasets, measures
from benchmarks.prior.tasks import prepared
from machop_pipeline.runtime.records import Sides, find_pairs, pair_table

EIGHT = datasets.TWO_TABLES + datasets.SMALL
TWELVE = EIGHT + datasets.WDC
TESTED_PAIRS, THRESHOLD_PAIRS = 1250, 500


@dataclass(frozen=True)
class PairSet:
    sides: Sides
    train: pa.Table
    valid: pa.Table
    test: pa.Table


@cache
def pair_set(name: str) -> PairSet:
    """Each split is shuffled, and the test split is cut as in the published zero-shot rows."""
    left, right, splits = datasets.labelled_pairs(name)
    sides = prepared([left, right])
    train, valid, test = (
        pair_table(
            datasets.rows_of(sides.left.ids, pairs.left_id),
            datasets.rows_of(sides.partner.ids, pairs.right_id),
            label=pairs.label.to_numpy(),
        ).take(np.random.default_rng(0).permutation(len(pairs)))
        for pairs in splits.values()
    )
    # A few pairs occur in two splits. Those are tested, so they do not train.
    train, valid = (pairs.filter(find_pairs(pairs, test) < 0) for pairs in (train, valid))
    return PairSet(sides, train, valid, test[:TESTED_PAIRS])


def share_of_labels(name: str, percent: int) -> pa.Table:
    train = pair_set(name).train
    return train[: len(train) * percent // 100]


def f1(accepted: np.ndarray, pairs: pa.Table) -> float:
    return measures.decision_quality(accepted, pairs["label"])["f1"]
