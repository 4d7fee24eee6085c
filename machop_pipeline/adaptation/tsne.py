"""Exact t-SNE (van der Maaten and Hinton, 2008), which is quick enough for a few hundred points."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

_PERPLEXITY = 30
_STEPS, _EARLY_STEPS, _EXAGGERATION = 300, 75, 12
_BISECTIONS = 20


def tsne(points: NDArray) -> NDArray:
    """(points, 2), from 0 to 1."""
    affinities = _affinities(points.astype(np.float64)).astype(np.float32)
    places = np.random.default_rng(0).normal(0, 1e-4, (len(points), 2)).astype(np.float32)
    velocity = np.zeros_like(places)
    for step in range(_STEPS):
        exaggeration, momentum = (_EXAGGERATION, 0.5) if step < _EARLY_STEPS else (1, 0.8)
        nearness = 1 / (1 + _squared_distances(places))
        np.fill_diagonal(nearness, 0)
        pulls = (exaggeration * affinities - nearness / nearness.sum()) * nearness
        slope = pulls.sum(axis=1, keepdims=True) * places - pulls @ places
        velocity = momentum * velocity - len(points) / exaggeration * slope
        places += velocity
    return (places - places.min(axis=0)).astype(np.float64) / np.ptp(places, axis=0).clip(1e-12)


def _affinities(points: NDArray) -> NDArray:
    distances = _squared_distances(points)
    distances /= distances.mean() + 1e-12
    np.fill_diagonal(distances, 1e12)
    distances -= distances.min(axis=1, keepdims=True)
    wanted = np.log(min(_PERPLEXITY, max(len(points) / 3, 1)))
    sharpness, stride = np.zeros((len(points), 1)), 8.0  # its logarithm, for each point
    for _ in range(_BISECTIONS):
        chances = np.exp(-distances * np.exp(sharpness))
        chances /= chances.sum(axis=1, keepdims=True)
        entropy = -(chances * np.log(chances + 1e-30)).sum(axis=1, keepdims=True)
        sharpness, stride = sharpness + stride * np.sign(entropy - wanted), stride / 2
    return (chances + chances.T) / (2 * len(points))


def _squared_distances(points: NDArray) -> NDArray:
    squares = (points**2).sum(axis=1)
    return (squares[:, None] - 2 * points @ points.T + squares).clip(0)
