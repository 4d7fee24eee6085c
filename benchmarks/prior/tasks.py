"""The labelled candidates that the prior learns from, grouped into folds."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks import datasets
from benchmarks.datasets import Tables
from benchmarks.invented import invent
from benchmarks.prior.variants import variant
from machop_pipeline.blocking.top_k import top_k_pairs
from machop_pipeline.matchers.features import pair_features
from machop_pipeline.processing.corpus import Corpus, index_text
from machop_pipeline.processing.pipeline import process
from machop_pipeline.reading.collections import read_collection
from machop_pipeline.runtime.records import Sides, pair_rows, pair_table
from machop_pipeline.runtime.settings import TaskSettings

# A benchmark scores a set with the prior that leaves its fold out. No twin of a set (dirty,
# Machamp, Leipzig, the larger MusicBrainz) is a source at all.
FOLDS = [
    ["abt-buy", "cora", "itunes-amazon"],
    ["amazon-google", "febrl3", "fodors-zagats"],
    ["walmart-amazon", "splink-fake-1000"],
    ["dblp-acm", "splink-historical-50k", *datasets.WDC],
    ["dblp-scholar", "musicbrainz-20k", "beer"],
]
_PAIRS_ONLY = {"itunes-amazon", "beer", *datasets.WDC}
_NOISE = [0.15, 0.6, 0.3, 0.9, 0.75]


@dataclass
class Task:
    source: str
    fold: int
    features: pa.Table
    labels: np.ndarray
    corpus: Corpus | None = None  # absent where only some pairs are labelled
    entities: list[np.ndarray] | None = None
    whole: bool = True


def fold_of(name: str) -> int:
    return next(fold for fold, names in enumerate(FOLDS) if name in names)


def prepared(frames: list[pd.DataFrame]) -> Sides:
    return process(Sides(*map(read_collection, frames)), TaskSettings(), Path()).sides


def training_tasks() -> Iterator[Task]:
    for fold, names in enumerate(FOLDS):
        for name in names:
            if name in _PAIRS_ONLY:
                yield _labelled_pairs(name, fold)
            else:
                yield from _with_variants(name, fold, datasets.tables(name), 20)
        for kind in ("person", "contact", "firm", "product"):
            tables = invent(kind, 3000, seed=fold, noise=_NOISE[fold])
            yield from _with_variants(f"invented-{kind}", fold, tables, 8)
        # Sampling a large table down breaks up its families of variants, so these are made small.
        for number, size in enumerate([12, 20, 30, 50, 80, 200] * 4):
            tables = invent(
                "product", size, seed=100 * (fold + 1) + number, noise=number % 5 / 10 + 0.01
            )
            reshaped = variant(tables, number >= 12, np.random.default_rng([fold, number]))
            if min(map(len, reshaped.frames)) >= 3:
                yield _candidates("invented-product", fold, reshaped, whole=False)


def _with_variants(name: str, fold: int, tables: Tables, count: int) -> Iterator[Task]:
    yield _candidates(name, fold, tables, whole=True)
    rng = np.random.default_rng([fold, zlib.crc32(name.encode())])
    linking = count * (0.7 if len(tables.frames) == 2 else 0.5)
    for number in range(count):
        reshaped = variant(tables, number >= linking, rng)
        if min(map(len, reshaped.frames)) >= 3:
            yield _candidates(name, fold, reshaped, whole=False)


def _candidates(name: str, fold: int, tables: Tables, *, whole: bool) -> Task:
    sides = prepared([frame.drop(columns="id", errors="ignore") for frame in tables.frames])
    entities = [
        of_row[np.array(side.ids.to_pylist(), int)]
        for of_row, side in zip(tables.entities, (sides.left, sides.right), strict=False)
    ]
    # Left apart, copies are the plainest examples of a cluster.
    corpus = index_text(sides, join_copies=False)
    blocked = top_k_pairs(corpus, TaskSettings().blocking.k)
    features = pair_features(corpus, blocked.filter(blocked["in_cut"]))
    left, right = pair_rows(features)
    labels = entities[0][left] == entities[-1][right]
    return Task(name, fold, features, labels, corpus, entities, whole)


def _labelled_pairs(name: str, fold: int) -> Task:
    left, right, splits = datasets.labelled_pairs(name)
    sides, known = prepared([left, right]), pd.concat([splits["train"], splits["valid"]])
    pairs = pair_table(
        datasets.rows_of(sides.left.ids, known.left_id),
        datasets.rows_of(sides.partner.ids, known.right_id),
    )
    return Task(name, fold, pair_features(index_text(sides), pairs), known.label.to_numpy() == 1)
