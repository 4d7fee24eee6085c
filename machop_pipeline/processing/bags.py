"""Sets of terms and texts in flat arrays, which compiled loops can read."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy import uint64
from numpy.typing import NDArray
from scipy import sparse

from machop_pipeline.runtime.compiled import compiled
from machop_pipeline.runtime.instructions import AHEAD, inlined, prefetch

# Rarity is measured as if this many other records were there, so tiny tables behave.
_IMAGINED_RECORDS = 20


class Bags(NamedTuple):
    """A set of terms for each row. Words and codes are sorted from the rarest."""

    offsets: NDArray[np.int64]
    terms: NDArray[np.int32]
    rarity: NDArray[np.float32]  # 1 for a term that two records hold, near 0 for one in all


class Texts(NamedTuple):
    offsets: NDArray[np.int64]
    letters: NDArray[np.uint8]


def as_bags(rows: sparse.csr_array, rarity: NDArray[np.float32]) -> Bags:
    return Bags(rows.indptr.astype(np.int64), rows.indices.astype(np.int32, copy=False), rarity)


def rarity_of(holders: NDArray | int, records: int) -> NDArray[np.float32]:
    total = records + _IMAGINED_RECORDS
    return (np.log(total / np.maximum(holders, 2)) / np.log(total / 2)).astype(np.float32)


@compiled
def count_holders(bags: Bags, counted: NDArray[np.bool_]) -> NDArray[np.int64]:
    offsets, terms, rarity = bags
    holders = np.zeros(len(rarity), np.int64)
    for row in range(len(counted)):
        for place in range(uint64(offsets[row]), uint64(offsets[row + 1])):
            holders[uint64(terms[place])] += counted[row]
    return holders


@compiled
def text_keys(texts: Texts) -> NDArray[np.uint64]:
    """A hash of each text, the same in any corpus."""
    offsets, letters = texts
    keys = np.empty(len(offsets) - 1, np.uint64)
    for row in range(len(keys)):
        key = uint64(0)
        for place in range(uint64(offsets[row]), uint64(offsets[row + 1])):
            key = scramble(key + uint64(letters[place]))
        keys[row] = key
    return keys


@partial(compiled, inline="always")
def scramble(key: np.uint64) -> np.uint64:
    key = (key + uint64(1)) * uint64(0x9E3779B97F4A7C15)
    return (key ^ key >> uint64(29)) * uint64(0xD6E8FEB86659FD93)


@inlined
def fetch_ahead(offsets: NDArray, items: NDArray, rows: NDArray, place: int) -> None:
    """In a large collection, waiting for a row to come from memory is most of a loop's time."""
    if place + 2 * AHEAD < len(rows):
        prefetch(offsets, rows[place + 2 * AHEAD])
        start = offsets[rows[place + AHEAD]]
        for line in range(4):
            prefetch(items, start + line * 64 // items.itemsize)


@compiled
def overlap(bags: Bags, a: NDArray, b: NDArray) -> NDArray[np.float32]:
    """Rows: the summed rarity of the shared terms, of a's and of b's; the same three for squared
    rarity; and the rarest shared term's rarity. It is quickest where `a` repeats."""
    out = np.zeros((7, len(a)), np.float32)
    offsets, terms, rarity = bags
    held, marked = np.zeros(len(rarity), np.uint8), -1
    own = own_squares = 0.0
    for pair in range(len(a)):
        fetch_ahead(offsets, terms, b, pair)
        if a[pair] < 0 or b[pair] < 0:
            continue
        if a[pair] != marked:
            if marked >= 0:
                for place in range(uint64(offsets[marked]), uint64(offsets[marked + 1])):
                    held[uint64(terms[place])] = 0
            marked, own, own_squares = a[pair], 0.0, 0.0
            for place in range(uint64(offsets[marked]), uint64(offsets[marked + 1])):
                weight = np.float64(rarity[uint64(terms[place])])
                held[uint64(terms[place])] = 1
                own += weight
                own_squares += weight * weight
        shared = squares = other = other_squares = top = 0.0
        for place in range(uint64(offsets[b[pair]]), uint64(offsets[b[pair] + 1])):
            weight = np.float64(rarity[uint64(terms[place])])
            common = weight * held[uint64(terms[place])]
            other += weight
            other_squares += weight * weight
            shared += common
            squares += common * common
            top = common if common > top else top
        out[0, pair], out[1, pair], out[2, pair] = shared, own, other
        out[3, pair], out[4, pair], out[5, pair] = squares, own_squares, other_squares
        out[6, pair] = top
    return out
