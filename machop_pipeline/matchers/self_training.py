"""Adapts the prior to a task with no labels, by learning from its own decisions.

Context and clusters settle many pairs that look doubtful alone. Fitting the pair model to those
outcomes teaches it which columns and differences matter here.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.special import expit

from machop_pipeline.matchers.clustering import cluster
from machop_pipeline.matchers.context import Context
from machop_pipeline.matchers.light import LightMatcher
from machop_pipeline.matchers.linear import fit_linear
from machop_pipeline.matchers.relatives import relatives
from machop_pipeline.processing.corpus import Corpus
from machop_pipeline.runtime.executor import Executor
from machop_pipeline.runtime.records import take_rows

_ACCEPTED = 0.45
_SURE = 0.9
_MIN_MATCHES = 20
_ROUNDS = 6
_SETTLED = 0.05
_SAMPLE = 6000
_JUDGED = 100_000  # candidates


def self_train(
    matcher: LightMatcher, corpus: Corpus, features: pa.Table, seed: int, executor: Executor
) -> tuple[LightMatcher, pa.Table, Context | None]:
    """The adapted matcher, the candidates that it learnt from, and the last round's context."""
    a, b = corpus.records_of(features)
    judged, inner = _neighbourhoods(len(corpus), a, b, seed)
    a, b, needed, related = a[judged], b[judged], take_rows(features, judged), None
    context, sample = None, as_examples(features[:0], np.zeros(0), np.zeros(0))
    distinct, found = corpus.is_original[a] & corpus.is_original[b] & inner, 0
    # Clusters bring new evidence each round. Between two tables a second round only drifts.
    for _ in range(_ROUNDS if corpus.single else 1):
        logits = matcher.pair_logits(corpus, features, executor)
        context = Context(corpus, features, logits, context)
        logits = logits[judged]
        scores = expit(matcher.final_logits(corpus, context, needed, logits, executor))
        if related is None:
            related = relatives(corpus, needed, (scores >= _ACCEPTED) & distinct)
        scores[related] = 0
        accepted = scores >= _ACCEPTED
        if corpus.single:
            groups = cluster(len(corpus), a, b, scores, _ACCEPTED, linking=False)
            accepted = groups[a] == groups[b]
        # Without sure matches to start from, it would talk itself into the nearest misses.
        if min((scores[distinct] >= _SURE).sum(), (~accepted[distinct]).sum()) < _MIN_MATCHES:
            break
        taken = np.bincount(np.append(a[accepted], b[accepted]), minlength=len(corpus)) > 0
        # A likely pair that lost to a rival may be a second copy, unless both ends are taken.
        doubtful = ~accepted & (logits > -1) & ~(taken[a] & taken[b]) & ~related
        share = np.where(accepted | (scores > 0.01) | related & (logits > -3), 1, 0.15)
        rows = _draw(distinct * share * min(1, _SAMPLE / share[distinct].sum()), seed)
        weights = np.where(doubtful, 0.1, 1) / share
        sample = as_examples(take_rows(needed, rows), accepted[rows], weights[rows])
        matcher = adapt(matcher, sample)
        if abs(accepted.sum() - found) < _SETTLED * found:
            break
        found = accepted.sum()
    return matcher, sample, context


def _neighbourhoods(count: int, a: NDArray, b: NDArray, seed: int) -> tuple[NDArray, NDArray]:
    """The candidates worth judging, and which of those can be learnt from.

    Of very many, these are the pairs of some random records, and around them the pairs of
    those records' partners, without which no cluster would form.
    """
    if len(a) <= _JUDGED:
        return np.arange(len(a)), np.ones(len(a), bool)
    chosen = np.random.default_rng(seed).random(count) < 1.5 * _SAMPLE / len(a)
    inner = chosen[a] | chosen[b]
    chosen[a[inner]] = chosen[b[inner]] = True
    judged = np.flatnonzero(chosen[a] | chosen[b])
    return judged, inner[judged]


def adapt(matcher: LightMatcher, examples: pa.Table, penalty: float = 20.0) -> LightMatcher:
    labels, weights, start = (
        np.asarray(examples[name]) for name in ("label", "weight", matcher.prior.column)
    )
    adapted = fit_linear(examples, feature_names(examples), labels, weights, start, penalty=penalty)
    return replace(matcher, adapted=adapted)


def as_examples(features: pa.Table, labels: NDArray, weights: NDArray) -> pa.Table:
    labelled = features.append_column("label", pa.array(labels.astype(np.float64)))
    return labelled.append_column("weight", pa.array(weights))


def feature_names(examples: pa.Table) -> list[str]:
    return [n for n in examples.column_names if n not in ("left", "right", "label", "weight")]


def _draw(chances: NDArray, seed: int) -> NDArray[np.intp]:
    return np.flatnonzero(np.random.default_rng(seed).random(len(chances)) < chances)
