"""Fits the light matcher's corrections to labels.

Labels are few and seldom a fair sample, so each fit also sees a sample of the candidates with
their present scores, at a small weight. That holds the model still where no label says otherwise.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.special import expit

from machop_pipeline.matchers.context import Context
from machop_pipeline.matchers.light import HOPELESS, LightMatcher, with_words
from machop_pipeline.matchers.linear import fit_linear, fit_word_weights, word_contrasts
from machop_pipeline.matchers.self_training import adapt, feature_names
from machop_pipeline.matchers.trees import fit_trees
from machop_pipeline.matchers.validation import deal_folds
from machop_pipeline.processing.corpus import Corpus
from machop_pipeline.runtime.executor import Executor
from machop_pipeline.runtime.records import find_pairs

_FOLDS = 4
_GUESS_WEIGHT = 0.02
_PENALTY = 10.0


def fit_pair_model(
    matcher: LightMatcher,
    corpus: Corpus,
    labelled: pa.Table,
    guesses: pa.Table,
    seed: int,
    executor: Executor,
) -> tuple[LightMatcher, NDArray]:
    """Fit once without each fold and once on everything. Gives the held-out logits too."""
    examples = pa.concat_tables([labelled, guesses]).combine_chunks()
    labels, weights = np.asarray(examples["label"]), np.asarray(examples["weight"])
    known = np.arange(len(examples)) < len(labelled)
    folds = np.full(len(examples), -1)
    order = np.random.default_rng(seed).random(len(labelled))
    folds[known] = deal_folds(labels[known], order, _FOLDS)
    steadied = _with_weights(examples, np.where(known, 1, _GUESS_WEIGHT * weights))
    contrasts = word_contrasts(corpus, labelled)
    word_logits, held_out = np.zeros((2, len(examples)))

    def fit_linear_parts(fold: int, _: int) -> tuple[LightMatcher, NDArray]:
        fitted = adapt(matcher, steadied.filter(folds != fold), _PENALTY)
        start = fitted.pair_logits(corpus, examples, Executor(1))
        kept = np.flatnonzero(known & (folds != fold))
        words = fit_word_weights(corpus, contrasts[kept], labels[kept], start[kept])
        word_logits[folds == fold] = words.logits(corpus, examples.filter(folds == fold))
        return replace(fitted, words=words), start

    linear = executor.map_shards(fit_linear_parts, _FOLDS + 1, size=1, title="Training", local=True)
    # The trees see held-out word weights, which are as unsure as they will be on new pairs.
    worded = with_words(examples, word_logits)

    def boost(fold: int, _: int) -> LightMatcher:
        fitted, start = linear[fold]
        start = start + word_logits
        kept = (folds != fold) & ((start > HOPELESS) | known & (labels == 1))
        trees = fit_trees(
            worded.filter(kept),
            feature_names(worded),
            np.where(known, labels, expit(start))[kept],
            np.where(known, 1, _GUESS_WEIGHT / 2 * weights)[kept],
            start=start[kept],
            rounds=120,
            learning_rate=0.08,
            num_leaves=12,
            min_data_in_leaf=5,
            min_sum_hessian_in_leaf=0.5,
            feature_fraction=0.2,
            lambda_l2=5,
            seed=seed,
        )
        held = folds == fold
        held_out[held] = start[held] + trees.logits(worded.filter(held))
        return replace(fitted, trees=trees)

    return executor.map_shards(boost, _FOLDS + 1, size=1, title="Training", local=True)[
        -1
    ], held_out[known]


def fit_final(
    matcher: LightMatcher,
    corpus: Corpus,
    features: pa.Table,
    labelled: pa.Table,
    held_out: NDArray,
    guesses: pa.Table,
    executor: Executor,
) -> tuple[LightMatcher, NDArray]:
    """Calibrate, and weigh the context anew. Gives the labelled pairs' final held-out logits."""
    context = None
    if matcher.context:
        logits, rows = (
            matcher.pair_logits(corpus, features, executor),
            find_pairs(labelled, features),
        )
        logits[rows[rows >= 0]] = held_out[rows >= 0]
        context = Context(corpus, features, logits)
    logits = np.append(held_out, matcher.pair_logits(corpus, guesses, executor))
    examples = pa.concat_tables([labelled, guesses])
    standing = matcher.standing(corpus, context, examples, logits)
    known = np.arange(len(examples)) < len(labelled)
    final = fit_linear(
        standing,
        [name for name in standing if "level_" not in name and "table_" not in name],
        np.where(known, examples["label"], expit(standing["revised"])),
        np.where(known, 1, _GUESS_WEIGHT * np.asarray(examples["weight"])) * (logits > HOPELESS),
        standing["revised"],
        penalty=2 * _PENALTY,
        bias_penalty=2.0,
    )
    matcher = replace(matcher, final=final)
    return matcher, matcher.final_logits(corpus, context, labelled, held_out, executor)


def _with_weights(examples: pa.Table, weights: NDArray) -> pa.Table:
    return examples.drop_columns("weight").append_column("weight", pa.array(weights))
