"""A simulated labeller, and the light matcher's loop of labelling and training around it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks import datasets, measures
from benchmarks.prior.build import held_out_prior
from benchmarks.prior.tasks import prepared
from machop_pipeline.blocking.candidates import block, candidates_of
from machop_pipeline.labels.negatives import sample_negatives
from machop_pipeline.labels.training_set import build_training_set
from machop_pipeline.matchers.features import pair_features
from machop_pipeline.matchers.light import LightMatcher
from machop_pipeline.matchers.light_training import train_light
from machop_pipeline.matchers.prior import Prior
from machop_pipeline.processing.corpus import Corpus, index_text
from machop_pipeline.resolution.resolve import resolve
from machop_pipeline.runtime.executor import Executor
from machop_pipeline.runtime.records import Sides, find_pairs, pair_keys, pair_rows, pair_table
from machop_pipeline.runtime.settings import TaskSettings, TrainingSettings
from machop_pipeline.selection.queue import DEFAULT_STRATEGY, label_queue
from machop_pipeline.stages.advising import decide

SEEDS = (0, 1, 2)
BUDGETS = (25, 50, 100, 200, 300, 400, 500)  # the matcher is trained again at each
ONE_CORE = Executor(1)


@dataclass(frozen=True)
class Labelling:
    """One data set, prepared with default settings and a prior that never saw it."""

    sides: Sides
    corpus: Corpus
    prior: Prior
    features: pa.Table
    gold: pa.Table  # the true matches
    offered: pa.Table  # the training pairs that are not test pairs too
    test: pa.Table

    def answer(self, pairs: pa.Table, origin: str = "queue") -> pa.Table:
        count = len(pairs)
        return pair_table(
            *pair_rows(pairs),
            label=(find_pairs(pairs, self.gold) >= 0).astype(np.int8),
            origin=pa.repeat(origin, count),
            chance=pairs["chance"] if origin == "audit" else pa.nulls(count, pa.float64()),
        )

    def train(self, labels: pa.Table, seed: int, context: bool = True) -> LightMatcher:
        negatives = sample_negatives(self.sides, TaskSettings(seed=seed))
        return train_light(
            self.corpus,
            self.features,
            build_training_set(self.sides, labels, negatives, seed),
            TrainingSettings(context=context),
            self.prior,
            seed=seed,
            executor=ONE_CORE,
        )

    def score(self, matcher: LightMatcher, pairs: pa.Table | None = None) -> pa.Table:
        return matcher.score(self.corpus, self.features, pairs, ONE_CORE)

    def test_f1(self, matcher: LightMatcher) -> float:
        accepted = np.asarray(self.score(matcher, self.test)["score"]) >= matcher.threshold
        return measures.decision_quality(accepted, self.test["label"])["f1"]

    def quality(self, matches: pa.Table) -> dict[str, float]:
        right = int((find_pairs(matches, self.gold) >= 0).sum())
        return measures.precision_recall_f1(right, len(matches), len(self.gold))


@cache
def labelling(name: str, *, whole: bool = True) -> Labelling:
    """The labeller knows the whole table's matches, or else only the training pairs' labels."""
    left, right, splits = datasets.labelled_pairs(name)
    sides = prepared([left, right])
    corpus, prior = index_text(sides), Prior.load(held_out_prior(name))
    candidates = candidates_of(block(sides, corpus, TaskSettings(), Path()))

    def located(pairs: pd.DataFrame) -> pa.Table:
        ends = zip((sides.left, sides.partner), (pairs.left_id, pairs.right_id), strict=True)
        rows = [datasets.rows_of(side.ids, ids) for side, ids in ends]
        assert np.min(rows) >= 0, "a processor dropped a labelled record"
        return pair_table(*rows, label=np.asarray(pairs.get("label", np.ones(len(pairs)))))

    train, test = located(splits["train"]), located(splits["test"])
    train = train.take(np.unique(pair_keys(train), return_index=True)[1])
    offered = train.filter(find_pairs(train, test) < 0)
    known = located(datasets.read(name, "matches.csv")) if whole else offered
    gold = known.filter(np.asarray(known["label"]) == 1)
    features = prior.annotate(pair_features(corpus, candidates))
    return Labelling(sides, corpus, prior, features, gold, offered, test)


@dataclass(frozen=True)
class Round:
    task: Labelling
    labels: pa.Table
    matcher: LightMatcher
    scored: pa.Table  # the pairs on offer

    @property
    def matches(self) -> pa.Table:
        return resolve(self.task.sides, self.scored, self.labels, self.matcher.threshold).matches

    @cached_property
    def decisions(self) -> pa.Table:
        sides, threshold = self.task.sides, self.matcher.threshold
        return decide(sides, self.scored, self.labels, threshold, TaskSettings())


def rounds(
    task: Labelling,
    seed: int,
    *,
    offered: pa.Table | None = None,
    wrong: float = 0,
    context: bool = True,
    strategy: str = DEFAULT_STRATEGY,
    budgets: tuple[int, ...] = BUDGETS,
) -> Iterator[Round]:
    """The state with no labels, then at each budget. By default all candidates are on offer."""
    slips = np.random.default_rng(seed).permutation(budgets[-1]) < round(wrong * budgets[-1])
    labels = task.answer(task.features[:0])
    for budget in (*budgets, None):
        given = np.asarray(labels["label"]) ^ slips[: len(labels)]
        given = labels.set_column(2, "label", pa.array(given))
        matcher = task.train(given, seed, context)
        scored = task.score(matcher, offered)
        yield Round(task, given, matcher, scored)
        if budget:
            count = budget - len(labels)
            asked = label_queue(
                scored, labels, matcher.threshold, count, strategy=strategy, seed=seed
            )
            labels = pa.concat_tables([labels, task.answer(asked)])
