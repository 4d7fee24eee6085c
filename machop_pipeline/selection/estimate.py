"""Precision and recall among the candidates, estimated from the audit labels.

The audit gives each stratum of the present decisions an error rate, in which a pair weighs the
inverse of its inclusion probability. So it may have been drawn under any earlier model.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.special import expit, log_expit, logit

from machop_pipeline.runtime.records import find_pairs
from machop_pipeline.selection.audit import BANDS, STRATA, expected_errors, is_audit, strata_of

MIN_AUDIT_LABELS = 20
AUDIT_TARGET = 200
_DRAWS = 2000
# In log-odds, the true error rates on one side of the cut-off lie near a line through those that
# the scores promise. These say how far it may shift and tilt, and a stratum may stray from it.
_SHIFT_SPREAD, _TILT_SPREAD, _OWN_SPREAD = 1.2, 0.3, 1.0
_SHIFTS, _TILTS = np.mgrid[-4:6:21j, -0.9:0.6:6j].reshape(2, -1)
_RATES = np.linspace(-16, 6, 221)


@dataclass(frozen=True)
class Interval:
    """A value with its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.1%} ({100 * self.low:.1f} to {100 * self.high:.1f})"


@dataclass(frozen=True)
class Estimate:
    labels: int
    precision: Interval
    recall: Interval
    f1: Interval

    @property
    def figures(self) -> dict[str, Interval]:
        return {"precision": self.precision, "recall": self.recall, "F1": self.f1}

    def __str__(self) -> str:
        figures = ", ".join(f"{name} {interval}" for name, interval in self.figures.items())
        return f"{figures}, from {self.labels:,} audit labels"


def estimate_quality(decisions: pa.Table, labels: pa.Table) -> Estimate | None:
    """`decisions` were made without the audit labels, which would otherwise agree with them all.

    Every other label is honoured in the result, and counts as right. None with too few labels.
    """
    rows = find_pairs(labels, decisions)
    labels, rows = labels.filter(rows >= 0), rows[rows >= 0]
    if "chance" not in labels.column_names:
        return None
    chances, is_match = np.asarray(labels["chance"], np.float64), np.asarray(labels["label"]) == 1
    sampled = is_audit(labels) & (chances > 0)
    if (count := int(sampled.sum())) < MIN_AUDIT_LABELS:
        return None

    strata, audited = strata_of(decisions), is_audit(labels)
    open_to_error = np.ones(len(decisions), bool)
    open_to_error[rows] = audited
    expected = expected_errors(decisions.filter(open_to_error), strata[open_to_error])
    wrong = is_match != (strata[rows] >= BANDS)
    weights = 1 / np.minimum(count * chances[sampled], 1)
    errors, trials = _effective_counts(strata[rows[sampled]], wrong[sampled], weights)

    rng = np.random.default_rng(0)
    sides = slice(BANDS), slice(BANDS, None)
    rates = np.hstack([_plausible_rates(expected[s], errors[s], trials[s], rng) for s in sides])
    # The audited pairs' errors are known, and only the others' are drawn.
    sizes = np.bincount(np.delete(strata, rows), minlength=STRATA)
    mistakes = rng.binomial(sizes, rates) + np.bincount(strata[rows], wrong & audited, STRATA)
    missed, false = mistakes[:, :BANDS].sum(axis=1), mistakes[:, BANDS:].sum(axis=1)
    accepted = sizes[BANDS:].sum() + np.where(audited, strata[rows] >= BANDS, is_match).sum()
    found = accepted - false
    return Estimate(
        count,
        precision=_interval(found, false),
        recall=_interval(found, missed),
        f1=_interval(2 * found, false + missed),
    )


def _effective_counts(strata: NDArray, wrong: NDArray, weights: NDArray) -> tuple[NDArray, NDArray]:
    """Errors and trials of an unweighted sample that would say as much (Kish)."""
    total = np.bincount(strata, weights, STRATA)
    scale = total / np.bincount(strata, weights**2, STRATA).clip(1e-12)
    return scale * np.bincount(strata, weights * wrong, STRATA), scale * total


def _plausible_rates(
    expected: NDArray, errors: NDArray, trials: NDArray, rng: np.random.Generator
) -> NDArray:
    """(draws, strata) from the posterior of the error rates.

    A stratum whose sample shows no error, or that has no sample, keeps room for errors: as much
    as its scores and the other strata's errors make plausible.
    """
    likelihood = np.outer(errors, log_expit(_RATES)) + np.outer(trials - errors, log_expit(-_RATES))
    likelihood -= likelihood.max(axis=1, keepdims=True)
    centres = _SHIFTS[:, None] + np.outer(1 + _TILTS, logit(expected))
    strays = (_RATES - centres[..., None]) / _OWN_SPREAD
    cumulative = np.exp(likelihood - strays**2 / 2).cumsum(axis=2)  # line, stratum, rate
    support = np.log(cumulative[..., -1]).sum(axis=1)
    support -= ((_SHIFTS / _SHIFT_SPREAD) ** 2 + (_TILTS / _TILT_SPREAD) ** 2) / 2
    support = np.exp(support - support.max())
    lines = rng.choice(len(_SHIFTS), _DRAWS, p=support / support.sum())
    # One search serves every distribution, once each is scaled to 1 and stacked on the last.
    starts = np.arange(len(_SHIFTS) * len(expected)).reshape(len(_SHIFTS), -1)
    stacked = (cumulative / cumulative[..., -1:] + starts[..., None]).ravel()
    places = np.searchsorted(stacked, starts[lines] + rng.random((_DRAWS, len(expected))))
    return expit(_RATES[places % len(_RATES)])


def _interval(right: NDArray, wrong: NDArray) -> Interval:
    shares = np.where(wrong > 0, right / (right + wrong).clip(1), 1)
    return Interval(*np.quantile(shares, [0.5, 0.025, 0.975]).round(4).tolist())
