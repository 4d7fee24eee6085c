"""The strategies of active learning that the DAME paper compares, behind one interface."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr, logit

_OUTLIERS = 0.02  # the share of the pool that a core-set may leave uncovered
_RADIUS_STEPS = 8
_K_MEANS_ROUNDS = 20


@dataclass(frozen=True)
class Pool:
    """The unlabelled pairs to choose from. What needs the transformer is worked out on request."""

    scores: NDArray
    threshold: float
    dropout_scores: Callable[[], NDArray]  # (passes, pairs)
    embeddings: Callable[[], tuple[NDArray, NDArray]]  # of these pairs, and of the labelled ones


class Strategy(Protocol):
    def __call__(self, pool: Pool, count: int, rng: np.random.Generator) -> NDArray[np.intp]:
        """At least `count` different rows of the pool, best first. The pool holds that many."""
        ...


def random(pool: Pool, count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    return rng.permutation(len(pool.scores))


def least_confidence(pool: Pool, count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    return np.argsort(certainty(pool.scores, pool.threshold), kind="stable")


def entropy(pool: Pool, count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    return np.argsort(-_entropy(pool.scores), kind="stable")


def usde(pool: Pool, count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Least confidence of the mean over dropout passes."""
    return np.argsort(certainty(pool.dropout_scores().mean(axis=0), 0.5), kind="stable")


def bald(pool: Pool, count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """The pairs on which the dropout passes are each sure, and disagree."""
    passes = pool.dropout_scores()
    return np.argsort(_entropy(passes).mean(axis=0) - _entropy(passes.mean(axis=0)), kind="stable")


def k_centers(pool: Pool, count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Again and again, the pair furthest from every labelled or chosen one."""
    return _furthest_first(*_geometry(pool), [], count)


def k_means(pool: Pool, count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """The pair nearest to the middle of each of `count` clusters, the largest cluster first."""
    points, _ = pool.embeddings()
    centres = points[rng.choice(len(points), count, replace=False)]
    for _ in range(_K_MEANS_ROUNDS):
        members = _distances(points, centres).argmin(axis=1) == np.arange(count)[:, None]
        sizes = members.sum(axis=1)
        centres[sizes > 0] = members[sizes > 0] @ points / sizes[sizes > 0, None]
    chosen: list[int] = []
    for distances in _distances(centres[np.argsort(-sizes, kind="stable")], points):
        distances[chosen] = np.inf
        chosen.append(int(distances.argmin()))
    return np.array(chosen)


def core_set(pool: Pool, count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Robust k-centers: the smallest radius at which `count` pairs cover all but the outliers.

    As in Sener and Savarese, the radius is found by bisection below that of the greedy solution.
    Each cover is chosen greedily, in place of their integer program.
    """
    between, to_labelled = _geometry(pool)
    best = _furthest_first(between, to_labelled, [], count)
    low, high = 0.0, float(np.minimum(to_labelled, between[best].min(axis=0)).max())
    for _ in range(_RADIUS_STEPS):
        radius = (low + high) / 2
        centres, uncovered = _cover(between <= radius, to_labelled > radius, count)
        if uncovered <= _OUTLIERS * len(between):
            best, high = _furthest_first(between, to_labelled, centres, count), radius
        else:
            low = radius
    return best


BY_SCORE: dict[str, Strategy] = {
    "random": random,
    "least-confidence": least_confidence,
    "entropy": entropy,
}
BY_TRANSFORMER: dict[str, Strategy] = {
    "usde": usde,
    "bald": bald,
    "k-centers": k_centers,
    "k-means": k_means,
    "core-set": core_set,
}
STRATEGIES = BY_SCORE | BY_TRANSFORMER


def certainty(scores: NDArray, threshold: float) -> NDArray:
    """In log-odds, so that a cut-off near 0 or 1 still has doubtful pairs on both of its sides."""
    odds = logit(np.append(scores, threshold).clip(1e-9, 1 - 1e-9))
    return np.abs(odds[:-1] - odds[-1])


def _entropy(scores: NDArray) -> NDArray:
    return entr(scores) + entr(1 - scores)


def _distances(some: NDArray, others: NDArray) -> NDArray:
    squares = (some**2).sum(axis=1)[:, None] - 2 * some @ others.T + (others**2).sum(axis=1)
    return np.sqrt(squares.clip(0))


def _geometry(pool: Pool) -> tuple[NDArray, NDArray]:
    """The distances within the pool, and from each of its pairs to the nearest labelled one."""
    points, labelled = pool.embeddings()
    between = _distances(points, points)
    np.fill_diagonal(between, 0)
    return between, _distances(points, labelled).min(axis=1, initial=np.inf)


def _furthest_first(
    between: NDArray, to_labelled: NDArray, start: list[int], count: int
) -> NDArray[np.intp]:
    chosen = list(start)
    nearest = np.minimum(to_labelled, between[chosen].min(axis=0, initial=np.inf))
    while len(chosen) < count:
        nearest[chosen] = -1
        chosen.append(int(nearest.argmax()))
        nearest = np.minimum(nearest, between[chosen[-1]])
    return np.array(chosen)


def _cover(reaches: NDArray, uncovered: NDArray, count: int) -> tuple[list[int], int]:
    """Up to `count` centres that each reach the most uncovered pairs, and how many stay so."""
    centres: list[int] = []
    gains = reaches[uncovered].sum(axis=0)
    while len(centres) < count and uncovered.any():
        centres.append(int(gains.argmax()))
        reached = uncovered & reaches[:, centres[-1]]
        gains -= reaches[reached].sum(axis=0)
        uncovered = uncovered & ~reached
    return centres, int(uncovered.sum())
