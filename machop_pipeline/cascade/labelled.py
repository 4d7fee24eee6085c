"""Which labelled pairs train a transformer, and which ones judge it."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from machop_pipeline.matchers.light import LightMatcher
from machop_pipeline.matchers.quality import f1_score
from machop_pipeline.runtime.records import find_pairs

MIN_PER_CLASS = 10
MIN_UNSURE_PER_CLASS = 8  # among the validation pairs; with fewer, no gain can be told from luck
MAX_VALIDATION = 1000


def usable_pairs(training_set: pa.Table, seed: int) -> pa.Table:
    usable = training_set.filter(np.asarray(training_set["origin"]) != "audit")
    usable = usable.sort_by([("left", "ascending"), ("right", "ascending")])
    return usable.take(np.random.default_rng(seed).permutation(len(usable)))


def with_held_out(training_set: pa.Table, light: LightMatcher) -> pa.Table:
    """The pairs that the light matcher scored without their labels, with those logits."""
    held_out = light.held_out
    if held_out is None:
        nothing = np.zeros(0)
        held_out = (
            training_set[:0]
            .append_column("pair_logit", [nothing])
            .append_column("logit", [nothing])
        )
    rows = find_pairs(training_set, held_out)
    found, logits = training_set.filter(rows >= 0), held_out.take(rows[rows >= 0])
    for name in ("pair_logit", "logit"):
        found = found.append_column(name, logits[name])
    return found


def validates(pairs: pa.Table) -> NDArray[np.bool_]:
    """A split never changes, so a reused transformer has not seen these either."""
    return (np.asarray(pairs["split"]) == "valid") & (np.asarray(pairs["origin"]) != "sampled")


def matches_among(pairs: pa.Table) -> NDArray[np.bool_]:
    return np.asarray(pairs["label"]) == 1


def smaller_class(pairs: pa.Table) -> int:
    return int(np.bincount(matches_among(pairs), minlength=2).min())


def fair_f1(accepted: NDArray[np.bool_], pairs: pa.Table) -> float | None:
    """Pairs that were labelled for being doubtful say nothing about the rest."""
    fair = np.asarray(pairs["origin"]) == "outside"
    is_match = matches_among(pairs)[fair]
    return f1_score(accepted[fair], is_match) if is_match.sum() >= MIN_PER_CLASS else None
