"""The geometry of the report's charts. The templates draw it as SVG."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

BINS = 40


@dataclass(frozen=True)
class Bar:
    """Positions and heights are shares of the plot, from 0 to 1."""

    start: float
    stop: float
    count: int
    height: float
    matches: int
    matches_height: float


@dataclass(frozen=True)
class Histogram:
    bars: list[Bar]
    ticks: list[tuple[float, int]]


@dataclass(frozen=True)
class Curve:
    points: list[tuple[float, float, int, float]]  # x, y, k, share
    x_ticks: list[tuple[float, int]]
    y_ticks: list[tuple[float, float]]
    cut: float | None
    level: float


def score_histogram(scores: np.ndarray, accepted: np.ndarray) -> Histogram:
    """On a log scale, since the clear non-matches outnumber everything else."""
    counts, edges = np.histogram(scores, BINS, (0, 1))
    matches, _ = np.histogram(scores[accepted], BINS, (0, 1))
    decades = max(math.ceil(math.log10(max(counts.max(), 1))), 1)

    def height(count: int) -> float:
        return (math.log10(count) + 0.3) / (decades + 0.3) if count else 0

    bars = [
        Bar(float(start), float(stop), int(count), height(count), int(kept), height(kept))
        for start, stop, count, kept in zip(edges, edges[1:], counts, matches, strict=False)
        if count
    ]
    return Histogram(bars, [(height(10**power), 10**power) for power in range(decades + 1)])


def share_curve(by_k: Mapping[int, float], cut: int | None = None, level: float = 1) -> Curve:
    """A share, such as recall, against a count. `level` is another share to make room for."""
    last = max(by_k)
    floor = min(math.floor(min(level, *by_k.values()) * 5) / 5, 0.8)

    def x(k: int) -> float:
        return (k - 1) / max(last - 1, 1)

    step = 5 * math.ceil(last / 40) if last > 12 else 1
    return Curve(
        points=[(x(k), (r - floor) / (1 - floor), k, r) for k, r in sorted(by_k.items())],
        x_ticks=[(x(k), k) for k in sorted({1, *range(step, last + 1, step)})],
        y_ticks=[(share, floor + share * (1 - floor)) for share in (0, 0.25, 0.5, 0.75, 1)],
        cut=x(cut) if cut and cut <= last else None,
        level=(level - floor) / (1 - floor),
    )
