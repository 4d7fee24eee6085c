"""Splits the light matcher's logit for a pair into what each feature adds."""

from __future__ import annotations

from collections import defaultdict

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from machop_pipeline.blocking.affinity import RelatedCorpus
from machop_pipeline.matchers.light import LightMatcher, with_words
from machop_pipeline.matchers.trees import Trees, matrix
from machop_pipeline.processing.corpus import Corpus

BASE, LEARNED = "base", "word_weights"


def contributions(matcher: LightMatcher, corpus: Corpus, features: pa.Table) -> dict[str, NDArray]:
    """By feature name, with BASE for an average pair. They sum to `matcher.pair_logits`."""
    features = matcher.prior.annotate(features)
    if isinstance(corpus, RelatedCorpus):
        start = corpus.parts_of_start(features, BASE)
    else:
        start = _shapley(matcher.prior.pair, features)
    parts = [start]
    if linear := matcher.adapted:
        terms = np.nan_to_num(matrix(features, linear.names) - linear.means) * linear.weights
        parts.append(dict(zip(linear.names, terms.T, strict=True)))
        parts.append({BASE: np.full(len(features), linear.bias)})
        if matcher.prior.column in linear.names:  # a weight on the start scales each of its parts
            place = linear.names.index(matcher.prior.column)
            del parts[1][matcher.prior.column]
            parts.append({name: linear.weights[place] * part for name, part in start.items()})
            parts[2][BASE] -= linear.weights[place] * linear.means[place]
    if learned := matcher.words or matcher.feedback:
        parts.append({LEARNED: learned.logits(corpus, features)})
        if matcher.trees:
            parts.append(_shapley(matcher.trees, with_words(features, parts[-1][LEARNED])))
    totals: dict[str, NDArray] = defaultdict(lambda: np.zeros(len(features)))
    for part in parts:
        for name, values in part.items():
            totals[name] += values
    return dict(totals)


def _shapley(trees: Trees, features: pa.Table) -> dict[str, NDArray]:
    values = trees.booster.predict(matrix(features, trees.names), pred_contrib=True, num_threads=1)
    return dict(zip([*trees.names, BASE], np.asarray(values).T, strict=True))
