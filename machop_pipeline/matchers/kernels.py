"""Compiled loops that compare the two records of each pair. `a` and `b` are rows to compare.

Pairs come sorted by `a`, so what is worked out for its record is kept until that changes. The
loops index with unsigned numbers, which spares the test for a negative index.
"""

from __future__ import annotations

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from machop_pipeline.processing.bags import Bags, Texts, fetch_ahead
from machop_pipeline.runtime.compiled import compiled
from machop_pipeline.runtime.instructions import count_bits, inlined

_FUZZY_TERMS = 16  # of the rarest unshared terms a record, so long documents stay cheap
_SEARCHED_LETTERS = 2000
_ALIKE = 0.74


@compiled
def leftovers(
    own: Bags,
    others: Bags,
    spellings: Texts,
    is_number: NDArray,
    are_codes: bool,
    records: Texts,
    a: NDArray,
    b: NDArray,
) -> NDArray[np.float32]:
    """How a's terms fare in all of b, allowing for typos, clipped words and other spacing.

    Rows: summed rarity found, summed rarity missing, the rarest found, the rarest missing,
    numbers found, numbers missing, words missing, and the best likeness of an unshared code.
    """
    out = np.zeros((8, len(a)), np.float32)
    my_offsets, mine, rarity = own
    their_offsets, theirs, _ = others
    starts, letters = spellings
    text_starts, text = records
    masks = np.zeros(256, np.uint64)
    spare = np.zeros((_FUZZY_TERMS + 1, 2), np.int64)  # where b's unshared terms start, and sizes
    holder = np.zeros(len(rarity), np.uint8)  # 1 for a, 2 for b, 3 for both
    for pair in range(len(a)):
        fetch_ahead(my_offsets, mine, a, pair)
        fetch_ahead(their_offsets, theirs, b, pair)
        fetch_ahead(text_starts, text, b, pair)
        if my_offsets[a[pair]] == my_offsets[a[pair] + 1]:
            continue
        my_places = range(uint64(my_offsets[a[pair]]), uint64(my_offsets[a[pair] + 1]))
        their_places = range(uint64(their_offsets[b[pair]]), uint64(their_offsets[b[pair] + 1]))
        for place in my_places:
            holder[uint64(mine[place])] = 1
        spares = unshared = 0
        for place in their_places:
            term = uint64(theirs[place])
            spare[spares, 0] = starts[term]
            spare[spares, 1] = min(starts[term + uint64(1)] - starts[term], 64)
            is_spare = (holder[term] == 0) & (unshared < _FUZZY_TERMS)
            unshared += is_spare
            spares += is_spare & (are_codes | (not is_number[term]))
            holder[term] *= 3
        tried = 0
        for place in my_places:
            term = uint64(mine[place])
            found, holder[term] = holder[term] == 3, 0
            if not found and tried < _FUZZY_TERMS:
                tried += 1
                start, size = starts[term], min(starts[term + uint64(1)] - starts[term], 64)
                _mark(masks, letters, start, size)
                best = 0.0
                for other in range(spares if are_codes or not is_number[term] else 0):
                    begin, length = spare[other, 0], spare[other, 1]
                    shorter = min(size, length)
                    same_start = letters[uint64(start)] == letters[uint64(begin)]
                    if are_codes | same_start | (2 * shorter / (size + length) >= _ALIKE):
                        common = _common_letters(masks, letters, begin, length)
                        best = max(best, 2 * common / (size + length))
                        found |= same_start & (common == shorter) & (common >= 3)
                found = (found or best >= _ALIKE) and not is_number[term]
                if not found and size >= 4:
                    begin, end = text_starts[b[pair]], text_starts[b[pair] + 1]
                    found = _occurs(masks, size, text, begin, min(end, begin + _SEARCHED_LETTERS))
                _unmark(masks, letters, start, size)
                out[7, pair] = max(out[7, pair], best)
            missing = uint64(not found)
            out[missing, pair] += rarity[term]
            out[uint64(2) + missing, pair] = max(out[uint64(2) + missing, pair], rarity[term])
            out[uint64(4) + missing, pair] += is_number[term]
            out[6, pair] += not (found | is_number[term])
    return out


@compiled
def spelling(texts: Texts, a: NDArray, b: NDArray) -> NDArray[np.float32]:
    """Rows: letters in common and in order, shared prefix, and the shorter and longer size."""
    out = np.full((4, len(a)), np.nan, np.float32)
    masks = np.zeros(256, np.uint64)
    starts, letters = texts
    marked, start, size = -1, 0, 0
    for pair in range(len(a)):
        fetch_ahead(starts, letters, b, pair)
        if a[pair] < 0 or b[pair] < 0:
            continue
        if a[pair] != marked:
            _unmark(masks, letters, start, size)
            marked = a[pair]
            # One machine word tracks 64 letters.
            start, size = starts[marked], min(starts[marked + 1] - starts[marked], 64)
            _mark(masks, letters, start, size)
        common = prefix = length = size
        if b[pair] != marked:
            begin, length = starts[b[pair]], min(starts[b[pair] + 1] - starts[b[pair]], 64)
            prefix = 0
            while prefix < min(size, length) and letters[start + prefix] == letters[begin + prefix]:
                prefix += 1
            common = _common_letters(masks, letters, begin, length)
        out[0, pair], out[1, pair] = common, prefix
        out[2, pair], out[3, pair] = min(size, length), max(size, length)
    return out


@compiled
def ratios(numbers: NDArray, a: NDArray, b: NDArray) -> tuple[NDArray, NDArray]:
    """The smaller number over the larger, and whether either has a fraction, as amounts do."""
    ratio, is_amount = np.full(a.shape, np.nan, np.float32), np.zeros(a.shape, np.bool_)
    for cell in np.ndindex(*a.shape):
        x, y = abs(numbers[a[cell]]), abs(numbers[b[cell]])
        if a[cell] >= 0 and b[cell] >= 0 and x * y > 0:
            # Long numbers that differ must not round to a ratio of one.
            ratio[cell] = 1 if x == y else min(min(x, y) / max(x, y), 1 - 2**-24)
            is_amount[cell] = x % 1 > 0 or y % 1 > 0
    return ratio, is_amount


@inlined
def _mark(masks: NDArray, letters: NDArray, start: int, size: int) -> None:
    for place in range(size):
        masks[letters[uint64(start + place)]] |= uint64(1) << uint64(place)


@inlined
def _unmark(masks: NDArray, letters: NDArray, start: int, size: int) -> None:
    for place in range(size):
        masks[letters[uint64(start + place)]] = 0


@inlined
def _common_letters(masks: NDArray, letters: NDArray, start: int, size: int) -> int:
    """The longest common subsequence with the marked text, bit-parallel."""
    row = ~uint64(0)
    for place in range(size):
        hits = row & masks[letters[uint64(start + place)]]
        row = (row + hits) | (row - hits)
    return count_bits(~row)


@inlined
def _occurs(masks: NDArray, size: int, letters: NDArray, start: int, stop: int) -> bool:
    """Whether the marked text is a substring of these letters."""
    state, seen = uint64(0), uint64(0)
    for place in range(uint64(start), uint64(stop)):
        state = (state << uint64(1) | uint64(1)) & masks[letters[place]]
        seen |= state
    return bool(seen >> uint64(size - 1))
