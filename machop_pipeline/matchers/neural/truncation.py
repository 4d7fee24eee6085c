"""Chooses which tokens are read when the records are longer than the model's limit."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray


def equal_shares(lengths: ArrayLike, room: int) -> NDArray[np.int64]:
    """Split `room` evenly. What a short part does not need goes to the longer ones."""
    shares = np.array(lengths, np.int64)
    for done, part in enumerate(np.argsort(shares, kind="stable")):
        shares[part] = min(shares[part], -(-room // (len(shares) - done)))
        room -= shares[part]
    return shares


def both_ends(length: int, header: int, share: int) -> NDArray[np.int64]:
    """Which `share` tokens of an attribute to keep: its header, its start and its end.

    The value's first token is kept ahead of the attribute's name.
    """
    header_kept = min(header, max(share - 1, 1), share)
    tail = (share - header_kept) // 3
    head = share - header_kept - tail
    return np.r_[:header_kept, header : header + head, length - tail : length]
