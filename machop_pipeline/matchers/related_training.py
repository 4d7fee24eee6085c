"""Fits the light matcher to labels of the relation `related`.

The starting score ranks well, and a free fit to a few hundred labels ranks worse. So each
correction is tried on held-out labels, and stays only where it clearly helps.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from machop_pipeline.blocking.affinity import START
from machop_pipeline.matchers.features import pair_features
from machop_pipeline.matchers.light import LightMatcher
from machop_pipeline.matchers.linear import Linear, fit_linear
from machop_pipeline.matchers.related import Feedback, fit_feedback
from machop_pipeline.matchers.self_training import feature_names
from machop_pipeline.matchers.trees import Trees, fit_trees
from machop_pipeline.matchers.validation import deal_folds, log_loss_gain
from machop_pipeline.processing.corpus import Corpus
from machop_pipeline.runtime.executor import Executor
from machop_pipeline.runtime.records import pair_rows, pair_table

_FOLDS = 4
_PENALTIES = (1000.0, 100.0, 10.0)
_CLEARLY = 2.0  # standard errors
_YARDSTICK = 2000
_TREES: dict[str, Any] = {
    "num_leaves": 8,
    "min_data_in_leaf": 10,
    "feature_fraction": 0.3,
    "lambda_l2": 5,
}


def fit_related(
    matcher: LightMatcher,
    corpus: Corpus,
    features: pa.Table,
    labelled: pa.Table,
    seed: int,
    executor: Executor,
) -> tuple[LightMatcher, NDArray]:
    """The trained matcher, and each labelled pair's logit when it was held out."""
    examples = pair_features(corpus, labelled, executor)
    labels, names = np.asarray(labelled["label"], np.float64), feature_names(examples)
    folds = deal_folds(labels, np.random.default_rng(seed).random(len(labels)), _FOLDS)
    # Suggested pairs all score alike. Candidates of no weight give each feature its true scale.
    yardstick = features.take(np.arange(0, len(features), len(features) // _YARDSTICK + 1))

    def linear(penalty: float, rows: NDArray, start: NDArray) -> Linear:
        both = pa.concat_tables([examples.filter(rows), yardstick])
        padded = partial(np.pad, pad_width=(0, len(yardstick)))
        known = map(padded, (labels[rows], np.ones(rows.sum()), start[rows]))
        return fit_linear(both, names, *known, penalty=penalty, bias_penalty=0.1)

    def feedback(rows: NDArray, start: NDArray) -> Feedback:
        return fit_feedback(corpus, examples.filter(rows), labels[rows], start[rows])

    def trees(rows: NDArray, start: NDArray) -> Trees:
        known = examples.filter(rows), names, labels[rows], np.ones(rows.sum())
        return fit_trees(*known, start=start[rows], rounds=80, seed=seed, **_TREES)

    def logits(part: Any, pairs: pa.Table) -> NDArray:
        return part.logits(corpus, pairs) if isinstance(part, Feedback) else part.logits(pairs)

    def best_of(fits: Sequence[Callable[..., Any] | None], start: NDArray) -> tuple[Any, NDArray]:
        """The first fit, unless a later one is clearly better. None adds nothing."""
        chosen, best = None, None
        for fit in fits:
            held_out = start.copy()
            for fold in range(_FOLDS) if fit else ():
                assert fit
                held = folds == fold
                held_out[held] += logits(fit(~held, start), examples.filter(held))
            if best is None or _clearly_better(held_out, best, labels):
                chosen, best = fit, held_out
        assert best is not None
        return chosen and chosen(folds >= 0, start), best

    held_out = np.asarray(examples[START], np.float64)
    adapted, held_out = best_of([partial(linear, penalty) for penalty in _PENALTIES], held_out)
    carried, held_out = best_of([feedback], held_out)
    boosted, held_out = best_of([None, trees], held_out)
    unseen = pair_table(*pair_rows(labelled), pair_logit=held_out, logit=held_out)
    trained = replace(matcher, adapted=adapted, feedback=carried, trees=boosted, held_out=unseen)
    return trained, held_out


def _clearly_better(one: NDArray, other: NDArray, labels: NDArray) -> bool:
    gain, error = log_loss_gain(one, other, labels)
    return gain > _CLEARLY * error
