"""Chooses which tokens are read when the records are longer than the model's limit."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from machop_pipeline.matchers.neural.serializer import Marker

_LEAST_NESTED_SHARE = 6  # with less, markers and names would crowd out the values


def equal_shares(lengths: ArrayLike, room: int) -> NDArray[np.int64]:
    """Split `room` evenly. What a short part does not need goes to the longer ones."""
    shares = np.array(lengths, np.int64)
    for done, part in enumerate(np.argsort(shares, kind="stable")):
        shares[part] = min(shares[part], -(-room // (len(shares) - done)))
        room -= shares[part]
    return shares


def within_attribute(markers: NDArray, share: int) -> NDArray[np.int64]:
    """Which `share` of its tokens an attribute keeps. Those nested in it split that again."""
    starts = np.flatnonzero(markers == Marker.COL)
    if share < _LEAST_NESTED_SHARE * len(starts):
        return _both_ends(markers, share)
    parts = np.split(markers, starts[1:])
    shares = equal_shares([len(part) for part in parts], share)
    return np.concatenate(
        [start + _both_ends(part, n) for start, part, n in zip(starts, parts, shares, strict=True)]
    )


def _both_ends(markers: NDArray, share: int) -> NDArray[np.int64]:
    """The header, the value's start and its end. Its first token is kept ahead of the name."""
    length, header = len(markers), int(np.argmax(markers == Marker.VAL)) + 1
    if share >= length:
        return np.arange(length)
    if header == length:
        return np.arange(share)
    header_kept = min(header, max(share - 1, 1), share)
    tail = (share - header_kept) // 3
    head = share - header_kept - tail
    return np.r_[:header_kept, header : header + head, length - tail : length]
