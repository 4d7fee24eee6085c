"""Draws the random sample of candidates from which precision and recall are estimated.

`decisions` is left, right, score, accepted, for every candidate.
"""

from __future__ import annotations

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.special import expit

from machop_pipeline.runtime.records import find_pairs

_EDGES = expit(np.array([-7, -5, -3.5, -2, -0.8, 0.8, 2, 3.5, 5.5]))
BANDS = len(_EDGES) + 1
STRATA = 2 * BANDS
# No stratum is taken to be surer than this, among rejected and accepted pairs.
_LEAST_DOUBT = np.repeat([2e-4, 1e-2], BANDS)
# Surely accepted pairs are where a model errs without knowing, so they get extra draws.
_PRECAUTION = 0.15


def is_audit(labels: pa.Table) -> NDArray[np.bool_]:
    return np.asarray(labels["origin"]) == "audit"


def strata_of(decisions: pa.Table) -> NDArray[np.intp]:
    """Bands of score: first those of the rejected pairs, then those of the accepted."""
    return np.searchsorted(_EDGES, decisions["score"]) + BANDS * np.asarray(decisions["accepted"])


def expected_errors(decisions: pa.Table, strata: NDArray) -> NDArray:
    """The share of each stratum that is decided wrongly, if the scores are to be believed."""
    doubts = np.abs(np.asarray(decisions["accepted"]) - np.asarray(decisions["score"]))
    sizes = np.bincount(strata, minlength=STRATA)
    return (np.bincount(strata, doubts, STRATA) / sizes.clip(1)).clip(_LEAST_DOUBT, 0.5)


def draw_audit(decisions: pa.Table, labels: pa.Table, count: int, seed: int = 0) -> pa.Table:
    """left, right, score, chance: up to `count` unlabelled pairs, of which any first few are a
    fair sample. `chance` is the probability that one draw picks the pair.

    Half of the draws go to the accepted pairs, which alone decide precision. Within each half, a
    stratum's share is its size times its expected standard deviation (Neyman allocation).
    """
    free = decisions.filter(find_pairs(decisions, labels) < 0)
    strata = strata_of(free)
    sizes, errors = np.bincount(strata, minlength=STRATA), expected_errors(free, strata)
    errors[BANDS:] = np.minimum(errors[BANDS:] + _PRECAUTION, 0.5)
    halves = (sizes * np.sqrt(errors * (1 - errors))).reshape(2, BANDS)
    shares = (halves / halves.sum(axis=1, keepdims=True).clip(1e-12)).ravel()
    shares /= max(shares.sum(), 1)

    # New numbers for each sample: the pairs that the last one left are those with late turns.
    rng = np.random.default_rng([seed, int(is_audit(labels).sum())])
    rows, turns = [np.zeros(0, np.intp)], [np.zeros(0)]
    for stratum in np.flatnonzero(sizes):
        members = np.flatnonzero(strata == stratum)
        rows.append(rng.choice(members, min(count, len(members)), replace=False))
        turns.append((np.arange(len(rows[-1])) + rng.random()) / shares[stratum])
    drawn = np.concatenate(rows)[np.argsort(np.concatenate(turns))[:count]]
    chances = pa.array((shares / sizes.clip(1))[strata[drawn]])
    return free.select(["left", "right", "score"]).take(drawn).append_column("chance", chances)
