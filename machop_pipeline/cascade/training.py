"""Decides whether a task gets a transformer, trains it, and keeps it where it helps."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.special import expit

from machop_pipeline.adaptation.domains import NO_SOURCE
from machop_pipeline.cascade.fusion import calibrate, fuse, held_out_fused, is_better, unsure
from machop_pipeline.cascade.labelled import (
    MAX_VALIDATION,
    MIN_PER_CLASS,
    MIN_UNSURE_PER_CLASS,
    fair_f1,
    matches_among,
    smaller_class,
    usable_pairs,
    validates,
    with_held_out,
)
from machop_pipeline.cascade.matcher import Attempt, Matcher, light_only, with_records
from machop_pipeline.matchers.light import LightMatcher
from machop_pipeline.matchers.neural.serializer import Serializer
from machop_pipeline.matchers.neural.settings import ModelUnavailable, TransformerSettings, preset
from machop_pipeline.matchers.quality import best_cut_off, f1_score
from machop_pipeline.runtime.device import AUTO, Device
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.records import Sides

if TYPE_CHECKING:
    from machop_pipeline.adaptation.matcher import AdaptedMatcher
    from machop_pipeline.matchers.neural.matcher import TransformerMatcher

log = logging.getLogger(__name__)

KINDS = ("auto", "light", "sequenced", "siamese", "cascade", "dame")
CASCADE_FROM = 1000  # labels
_HARD = 5.0  # pairs whose light logit is further from 0 teach the transformer little
_CURVE_PAIRS = 100


def settings_for(kind: str, name: str = "default", **overrides: Any) -> TransformerSettings:
    """A preset as a matcher of this kind uses it. A cascade's default is the cheaper one."""
    if name == "default" and kind in ("auto", "cascade", "dame"):
        depth = {} if "backbone" in overrides else {"layers": 3}
        overrides = depth | {"epochs": 2, "token_budget": 150_000} | overrides
    return preset(name, **overrides)


def train_matcher(
    kind: str,
    light: LightMatcher,
    records: Sides,
    training_set: pa.Table,
    settings: TransformerSettings,
    *,
    threshold: float | None = None,
    seed: int = 0,
    previous: Matcher | None = None,
    serializer: Serializer | None = None,
    device: Device = AUTO,
    checkpoints: Path | None = None,
    on_epoch: Callable[[dict[str, float]], None] | None = None,
    adapted: AdaptedMatcher | None = None,
    scored: pa.Table | None = None,
) -> Matcher:
    """`light` comes fresh from training on the same labels. `threshold` is the user's own.

    `auto` reuses the `previous` matcher's transformer, or its lack of one, until labels double.
    With `adapted`, a cascade's transformer is DAME, and `scored` is the candidates' light scores.
    """
    if kind not in KINDS:
        raise InputError(f"unknown matcher {kind!r}. Choose from: {', '.join(KINDS)}.")
    if kind == "dame" and adapted is None:
        raise InputError(NO_SOURCE)
    if adapted and kind in ("auto", "cascade", "dame"):
        from machop_pipeline.cascade.adapting import adapted_cascade

        assert scored is not None
        tuning = {"seed": seed, "checkpoints": checkpoints, "on_epoch": on_epoch}
        usable = usable_pairs(training_set, seed)
        return adapted_cascade(light, adapted, records, usable, scored, device, **tuning)
    count, matches = light.summary["labels"], light.summary["matches"]
    too_few = min(matches, count - matches) < MIN_PER_CLASS
    if kind == "light" or (kind == "auto" and (too_few or count < CASCADE_FROM)):
        return light_only(light)
    if too_few:
        raise InputError(
            f"The matcher {kind} needs {MIN_PER_CLASS} matches and {MIN_PER_CLASS} non-matches "
            f"among the labels, which hold {matches:,} and {count - matches:,}. "
            "Label more pairs, or use the matcher auto."
        )
    usable = usable_pairs(training_set, seed)
    options = {"serializer": serializer, "checkpoints": checkpoints, "on_epoch": on_epoch}
    trainer = _Trainer(records, settings, seed, device, options)
    if kind in ("sequenced", "siamese"):
        trainer = replace(trainer, settings=replace(settings, architecture=kind))
        return _alone(light, usable, trainer, threshold)
    try:
        return _cascade(light, usable, trainer, previous if kind == "auto" else None, kind)
    except ModelUnavailable as error:
        if kind != "auto":
            raise
        note = f"The light matcher scores alone. {error}"
        log.warning(note)
        return light_only(light, note=note)


@dataclass(frozen=True)
class _Trainer:
    records: Sides
    settings: TransformerSettings
    seed: int
    device: Device
    options: dict[str, Any]

    @property
    def recipe(self) -> str:
        return repr((self.settings, self.seed, self.options["serializer"] is not None))

    def train(self, pairs: pa.Table, validation: pa.Table) -> TransformerMatcher:
        from machop_pipeline.matchers.neural.matcher import train_transformer

        left, right, both = with_records(pa.concat_tables([pairs, validation]), self.records)
        return train_transformer(
            left,
            right,
            both[: len(pairs)],
            self.settings,
            validation=both[len(pairs) :],
            seed=self.seed,
            device=self.device,
            **self.options,
        )

    def speed_up(
        self,
        transformer: TransformerMatcher,
        validation: pa.Table,
        logits: NDArray,
        f1_of: Callable[[NDArray], float],
    ) -> None:
        if smaller_class(validation) >= MIN_UNSURE_PER_CLASS:
            read = with_records(validation, self.records)
            transformer.choose_precision(*read, f1_of, logits, self.device)


def _alone(
    light: LightMatcher, usable: pa.Table, trainer: _Trainer, threshold: float | None
) -> Matcher:
    held = validates(usable)
    pairs, validation = usable.filter(~held), usable.filter(held)[:MAX_VALIDATION]
    # Sampled negatives are easy, so they come last in the budget and never swamp the labels.
    sampled = np.asarray(pairs["origin"]) == "sampled"
    order = np.argsort(sampled, kind="stable")[: len(pairs) - sampled.sum() + (~sampled).sum() // 4]
    transformer = trainer.train(pairs.take(order), validation)
    logits = transformer.validation_logits if len(validation) else np.zeros(0)
    assert logits is not None
    is_match = matches_among(validation)
    fusion = calibrate(logits, is_match)
    scores = expit(fusion.logits(np.zeros_like(logits), logits))
    threshold = best_cut_off(scores) if threshold is None else threshold
    trainer.speed_up(
        transformer,
        validation,
        logits,
        lambda read: f1_score(expit(fusion.logits(0 * read, read)) >= threshold, is_match),
    )
    kind = trainer.settings.architecture
    summary = light.summary | _training_summary(transformer)
    summary |= {"matcher": kind, "validation_f1": fair_f1(scores >= threshold, validation)}
    return Matcher(kind, light, threshold, summary, transformer, fusion)


def _cascade(
    light: LightMatcher, usable: pa.Table, trainer: _Trainer, previous: Matcher | None, asked: str
) -> Matcher:
    labelled = with_held_out(usable, light)
    held = validates(labelled)
    validation = labelled.filter(held)
    doubtful = validation.filter(unsure(np.asarray(validation["logit"]), light.threshold))
    hard = labelled.filter(~held & (np.abs(labelled["pair_logit"]) < _HARD))
    hard = hard.take(np.argsort(np.abs(hard["pair_logit"]), kind="stable"))
    if min(smaller_class(doubtful), smaller_class(hard)) < MIN_UNSURE_PER_CLASS:
        return _fall_back(
            light, asked, "The labels hold too few pairs that the light matcher is unsure of"
        )
    attempt = Attempt(light.summary["labels"], trainer.recipe)
    last = previous and previous.attempt
    if previous and last and last.recipe == attempt.recipe and attempt.labels < 2 * last.labels:
        attempt, transformer = last, previous.transformer
    else:
        transformer = trainer.train(hard, doubtful[:_CURVE_PAIRS])
    no_better = "The transformer did not validate better"
    if transformer is None:
        return _fall_back(light, asked, no_better, attempt)
    fused, better = _fused(light, transformer, validation, trainer)
    fused = replace(fused, attempt=attempt)
    if better:
        return fused
    kept = _fall_back(light, asked, no_better, attempt, **_training_summary(transformer))
    return replace(kept, rejected=fused)


def _fused(
    light: LightMatcher, transformer: TransformerMatcher, validation: pa.Table, trainer: _Trainer
) -> tuple[Matcher, bool]:
    """The cascade, and whether it beats the light matcher on held-out pairs."""
    before = np.array(validation["logit"])
    rows = np.flatnonzero(unsure(before, light.threshold))
    if len(rows) > MAX_VALIDATION:
        validation, before = validation[: rows[MAX_VALIDATION]], before[: rows[MAX_VALIDATION]]
        rows = rows[:MAX_VALIDATION]
    read = transformer.logits(*with_records(validation.take(rows), trainer.records), trainer.device)
    is_match, after = matches_among(validation), before.copy()
    after[rows] = held_out_fused(before[rows], read, is_match[rows])
    summary = light.summary | _training_summary(transformer)
    summary |= {
        "matcher": "cascade",
        "validation_f1": fair_f1(expit(after) >= light.threshold, validation),
        "light_validation_f1": fair_f1(expit(before) >= light.threshold, validation),
    }
    fusion = fuse(before[rows], read, is_match[rows])
    cascade = Matcher("cascade", light, light.threshold, summary, transformer, fusion)

    def f1_of(logits: NDArray) -> float:
        fused = before.copy()
        fused[rows] = fusion.logits(before[rows], logits)
        return f1_score(expit(fused) >= light.threshold, is_match)

    better = is_better(after[rows], before[rows], is_match[rows])
    if better and transformer.cpu_precision == "fp32":
        trainer.speed_up(transformer, validation.take(rows), read, f1_of)
        if transformer.cpu_precision != "fp32":  # the fusion is fitted to what it will be given
            return _fused(light, transformer, validation, trainer)
    return cascade, better


def _fall_back(
    light: LightMatcher, asked: str, cause: str, attempt: Attempt | None = None, **summary: Any
) -> Matcher:
    note = f"{cause}, so the light matcher scores alone."
    if asked != "auto":
        log.warning(note)
    return light_only(light, attempt, note=note, **summary)


def _training_summary(transformer: TransformerMatcher) -> dict[str, Any]:
    trained = transformer.summary
    return {
        "curve": trained["curve"],
        "transformer_pairs": trained["pairs"],
        "transformer_tokens": trained["tokens"],
    }
