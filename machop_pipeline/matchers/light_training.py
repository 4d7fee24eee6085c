"""Trains the light matcher on a task: first on its candidates alone, then on its labels."""

from __future__ import annotations

import logging
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.special import expit

from machop_pipeline.matchers.context import Context
from machop_pipeline.matchers.features import pair_features
from machop_pipeline.matchers.light import LightMatcher, Survey
from machop_pipeline.matchers.prior import Prior
from machop_pipeline.matchers.quality import best_cut_off, f1_score
from machop_pipeline.matchers.related import RelatedStart
from machop_pipeline.matchers.related_training import fit_related
from machop_pipeline.matchers.self_training import adapt, as_examples, self_train
from machop_pipeline.matchers.supervised import fit_final, fit_pair_model
from machop_pipeline.processing.corpus import Corpus
from machop_pipeline.runtime.blas import one_blas_thread
from machop_pipeline.runtime.executor import LOCAL, Executor
from machop_pipeline.runtime.records import find_pairs, pair_rows, pair_table
from machop_pipeline.runtime.settings import TrainingSettings

log = logging.getLogger(__name__)

MIN_PER_CLASS = 3
_MIN_TO_VALIDATE = 10
_CUT_OFF_SAMPLE = 50_000
_UNLIKELY = -4.0  # a logit


@one_blas_thread()
def train_light(
    corpus: Corpus,
    features: pa.Table,
    training_set: pa.Table,
    settings: TrainingSettings,
    prior: Prior,
    *,
    seed: int = 0,
    executor: Executor = LOCAL,
) -> LightMatcher:
    """`features` holds the candidates. Audit labels measure the result, so they never train."""
    matcher = LightMatcher(prior, settings.context)
    features = matcher.prior.annotate(features, executor)
    context = None
    if related := isinstance(prior, RelatedStart):
        matcher = replace(matcher, context=False)
    else:
        matcher, guesses, context = self_train(matcher, corpus, features, seed, executor)

    training_set = training_set.filter(np.asarray(training_set["origin"]) != "audit")
    training_set = training_set.sort_by([("left", "ascending"), ("right", "ascending")])
    labelled = np.asarray(training_set["origin"]) != "sampled"
    count, matches = int(labelled.sum()), int(np.sum(np.asarray(training_set["label"])))
    used = min(matches, count - matches) >= MIN_PER_CLASS
    note = validation_f1 = None
    if used and related:
        given = training_set.filter(labelled)
        matcher, held_out = fit_related(matcher, corpus, features, given, seed, executor)
    elif used:
        matcher, held_out = _learn(matcher, corpus, features, training_set, guesses, seed, executor)
    elif count:
        note = _too_few(count, matches)
        log.warning(note)

    threshold = settings.threshold
    if threshold is None:
        logits = matcher.pair_logits(corpus, features, executor)
        context = Context(corpus, features, logits, context) if matcher.context else None
        matcher = replace(matcher, survey=(survey := Survey(corpus, features, logits, context)))
        threshold = _cut_off(matcher, survey, executor)
    if used:
        # Pairs chosen for being doubtful say nothing about the rest.
        fair = np.asarray(training_set["origin"])[labelled] == "outside"
        is_match = np.asarray(training_set["label"])[labelled][fair] == 1
        if is_match.sum() >= _MIN_TO_VALIDATE:
            validation_f1 = f1_score(expit(held_out[fair]) >= threshold, is_match)
    summary = {
        "labels": count,
        "matches": matches,
        "used_labels": used,
        "validation_f1": validation_f1,
        "note": note,
    }
    return replace(matcher, threshold=threshold, summary=summary)


def _cut_off(matcher: LightMatcher, survey: Survey, executor: Executor) -> float:
    corpus, features, logits, context = survey
    rows = np.arange(0, len(features), len(features) // _CUT_OFF_SAMPLE + 1)
    sample = features.select(Context.COLUMNS).take(rows)
    final = matcher.final_logits(corpus, context, sample, logits[rows], executor)
    return best_cut_off(expit(final).astype(np.float64).round(6))


def _too_few(count: int, matches: int) -> str:
    held = f"No label is a match ({count:,} are non-matches)"
    if matches:
        held = f"The {count:,} labels hold {matches:,} match{'es' * (matches != 1)}"
    return (
        f"{held}, and training needs {MIN_PER_CLASS} matches and {MIN_PER_CLASS} non-matches. "
        "The labels are honoured, and the pretrained matcher scores the rest."
    )


def _learn(
    matcher: LightMatcher,
    corpus: Corpus,
    features: pa.Table,
    training_set: pa.Table,
    guesses: pa.Table,
    seed: int,
    executor: Executor,
) -> tuple[LightMatcher, NDArray]:
    """The matcher trained on labels, and each labelled pair's logit when it was held out."""
    examples = matcher.prior.annotate(pair_features(corpus, training_set, executor), executor)
    expected = matcher.pair_logits(corpus, examples, executor)
    examples = as_examples(examples, np.asarray(training_set["label"]), np.ones(len(examples)))
    origins = np.asarray(training_set["origin"])
    sampled = origins == "sampled"
    labelled = examples.filter(~sampled)
    guesses = guesses.filter(find_pairs(guesses, labelled) < 0)
    guesses = pa.concat_tables([guesses, examples.filter(sampled & (expected < _UNLIKELY))])
    if _lacks_near_misses(
        np.asarray(labelled["label"]) == 1, expected[~sampled], origins[~sampled]
    ):
        return adapt(matcher, pa.concat_tables([labelled, guesses])), expected[~sampled]
    matcher, held_out = fit_pair_model(matcher, corpus, labelled, guesses, seed, executor)
    matcher, final = fit_final(matcher, corpus, features, labelled, held_out, guesses, executor)
    logits = pair_table(*pair_rows(labelled), pair_logit=held_out, logit=final)
    return replace(matcher, held_out=logits), final


def _lacks_near_misses(is_match: NDArray, expected: NDArray, origins: NDArray) -> bool:
    """Known matches beside obvious non-matches would teach that anything alike is a match.

    Such labels only join the matcher's own guesses, which do hold near misses.
    """
    near_misses = (~is_match & (expected > _UNLIKELY)).sum()
    listed = (is_match & (origins != "queue")).sum()
    return bool(near_misses < 0.05 * listed and np.median(expected[is_match]) > _UNLIKELY)
