"""The cascade of a task that has sources: its transformer is DAME, with or without labels."""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.special import expit

from machop_pipeline.adaptation.diagnostics import dropped_on_target
from machop_pipeline.adaptation.matcher import AdaptedMatcher
from machop_pipeline.adaptation.training import fine_tune
from machop_pipeline.cascade.fusion import Fusion, fuse, held_out_fused, is_better, unsure
from machop_pipeline.cascade.labelled import (
    MAX_VALIDATION,
    MIN_PER_CLASS,
    MIN_UNSURE_PER_CLASS,
    fair_f1,
    matches_among,
    smaller_class,
    validates,
    with_held_out,
)
from machop_pipeline.cascade.matcher import Matcher, light_logits, with_records
from machop_pipeline.matchers.light import LightMatcher
from machop_pipeline.matchers.neural.trainer import Labelled
from machop_pipeline.runtime.device import Device
from machop_pipeline.runtime.records import Sides, find_pairs

log = logging.getLogger(__name__)

USUAL = Fusion(0.7, 0.3, 0.0)  # until labels show that another is better
_LIGHT_ALONE = Fusion(1.0, 0.0, 0.0)
_MAX_TUNED = 5000
_CHECKED, _LEAST_AGREEMENT = 60, 0.8


def adapted_cascade(
    light: LightMatcher,
    adapted: AdaptedMatcher,
    records: Sides,
    usable: pa.Table,
    scored: pa.Table,
    device: Device,
    **tuning: Any,
) -> Matcher:
    """DAME stays in it even where it has no say, since it also chooses the pairs to label."""
    labels = usable.filter(np.asarray(usable["origin"]) != "sampled")
    validation = _validation(labels, light)
    labels = labels.filter(find_pairs(labels, validation) < 0)[:_MAX_TUNED]
    dame = _tuned(adapted, labels, records, device, tuning) if len(labels) else adapted
    summary = {"matcher": "dame", "sources": adapted.sources, "tuned_on": len(labels)}

    def read(pairs: pa.Table) -> NDArray:
        return dame.logits(*with_records(pairs, records), device)

    if len(validation):
        before = np.array(validation["logit"])
        rows, after = unsure(before, light.threshold), before.copy()
        doubtful = validation.filter(rows)
        fusion, after[rows] = _best_fusion(before[rows], read(doubtful), matches_among(doubtful))
        for name, logits in (("validation_f1", after), ("light_validation_f1", before)):
            summary[name] = fair_f1(expit(logits) >= light.threshold, validation)
        cause = "DAME did not validate better"
    else:
        agrees = _agreement(*map(read, _sure_pairs(scored, light.threshold))) >= _LEAST_AGREEMENT
        fusion = USUAL if agrees else _LIGHT_ALONE
        cause = "DAME contradicts the pairs that are plain, as if its sources were unlike this task"
    matcher = Matcher("dame", light, light.threshold, light.summary | summary, dame, fusion)
    if fusion != _LIGHT_ALONE:
        return matcher
    note = f"{cause}, so the light matcher scores alone."
    log.warning(note)
    return replace(matcher, band=0.0, summary=matcher.summary | {"note": note})


def _validation(labels: pa.Table, light: LightMatcher) -> pa.Table:
    """The pairs that judge the fusion. Where they would be too few, all labels fine-tune."""
    validation = with_held_out(labels.filter(validates(labels)), light)
    doubtful = unsure(np.asarray(validation["logit"]), light.threshold)
    if smaller_class(validation.filter(doubtful)) < MIN_UNSURE_PER_CLASS:
        return validation[:0]
    return validation.filter(doubtful.cumsum() <= MAX_VALIDATION)


def _tuned(
    adapted: AdaptedMatcher,
    labels: pa.Table,
    records: Sides,
    device: Device,
    tuning: dict[str, Any],
) -> AdaptedMatcher:
    examples = adapted.reader.read(*with_records(labels, records), device)
    labelled = Labelled(examples, np.array(labels["label"], np.int64))
    tuned = fine_tune(adapted, labelled, device=device, **tuning)
    if smaller_class(labels) < MIN_PER_CLASS:
        return tuned
    some = Labelled(examples[:MAX_VALIDATION], labelled.classes[:MAX_VALIDATION])
    dropped = dropped_on_target(adapted.network, some, device)
    return replace(tuned, diagnostics=tuned.diagnostics | {"dropped": dropped})


def _best_fusion(light: NDArray, dame: NDArray, is_match: NDArray) -> tuple[Fusion, NDArray]:
    """With its held-out logits. Each choice has to beat the one before it clearly."""
    best = USUAL, USUAL.logits(light, dame)
    fitted = fuse(light, dame, is_match), held_out_fused(light, dame, is_match)
    for rival in ((_LIGHT_ALONE, light), fitted):
        if is_better(rival[1], best[1], is_match):
            best = rival
    return best


def _sure_pairs(scored: pa.Table, threshold: float) -> list[pa.Table]:
    """Some candidates that the light matcher is sure to accept, and some it is sure to reject."""
    sure = ~unsure(light_logits(scored), threshold)
    accepted, random = np.asarray(scored["score"]) >= threshold, np.random.default_rng(0)
    groups = (np.flatnonzero(sure & verdict) for verdict in (accepted, ~accepted))
    return [scored.take(random.permutation(rows)[:_CHECKED]) for rows in groups]


def _agreement(matches: NDArray, others: NDArray) -> float:
    """How often a match outscores a non-match. Too few of either cannot speak against it."""
    if min(len(matches), len(others)) < 3:
        return 1.0
    return float((matches[:, None] > others).mean())
