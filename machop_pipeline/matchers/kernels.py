"""Compiled loops that compare the two records of each pair. `a` and `b` are rows to compare."""

from __future__ import annotations

import numpy as np
from numba import njit
from numpy.typing import NDArray

from machop_pipeline.processing.corpus import Bags, Texts

_FUZZY_TERMS = 16  # of the rarest unshared terms a record, so long documents stay cheap
_SEARCHED_LETTERS = 2000
_ALIKE = 0.74


@njit(cache=True, nogil=True)
def overlap(bags: Bags, a: NDArray, b: NDArray) -> NDArray[np.float32]:
    """Rows: count, summed rarity, summed squares and top rarity, of shared, a's and b's terms."""
    out = np.zeros((len(a), 3, 4), np.float32)
    offsets, terms, rarity = bags
    for pair in range(len(a)):
        if a[pair] < 0 or b[pair] < 0:
            continue
        i, i_end = offsets[a[pair]], offsets[a[pair] + 1]
        j, j_end = offsets[b[pair]], offsets[b[pair] + 1]
        while i < i_end or j < j_end:
            x = terms[i] if i < i_end else len(rarity)
            y = terms[j] if j < j_end else len(rarity)
            holder = (x < y) + 2 * (y < x)
            weight = rarity[min(x, y)]
            out[pair, holder, 0] += 1
            out[pair, holder, 1] += weight
            out[pair, holder, 2] += weight * weight
            out[pair, holder, 3] = max(out[pair, holder, 3], weight)
            i += x <= y
            j += y <= x
    return out


@njit(cache=True, nogil=True)
def leftovers(
    own: Bags,
    others: Bags,
    spellings: Texts,
    is_number: NDArray,
    records: Texts,
    a: NDArray,
    b: NDArray,
) -> NDArray[np.float32]:
    """How a's terms fare in all of b, allowing for typos, clipped words and other spacing.

    Columns: summed rarity found, summed rarity missing, the rarest found, the rarest missing,
    numbers found, numbers missing, words missing, and the best likeness of an unshared term.
    """
    out = np.zeros((len(a), 8), np.float32)
    masks = np.zeros(256, np.uint64)
    spare = np.zeros(_FUZZY_TERMS, np.int32)
    for pair in range(len(a)):
        mine = own.terms[own.offsets[a[pair]] : own.offsets[a[pair] + 1]]
        theirs = others.terms[others.offsets[b[pair]] : others.offsets[b[pair] + 1]]
        spares = i = 0
        for term in theirs:
            while i < len(mine) and mine[i] < term:
                i += 1
            if spares < _FUZZY_TERMS and (i == len(mine) or mine[i] != term):
                spare[spares] = term
                spares += 1
        tried = j = 0
        for term in mine:
            while j < len(theirs) and theirs[j] < term:
                j += 1
            found = j < len(theirs) and theirs[j] == term
            if not found and tried < _FUZZY_TERMS:
                tried += 1
                start, size = _span(spellings, term)
                _mark(masks, spellings.letters, start, size)
                best = 0.0
                for other in spare[:spares]:
                    begin, length = _span(spellings, other)
                    common = _common_letters(masks, spellings.letters, begin, length)
                    best = max(best, 2 * common / (size + length))
                    same_start = spellings.letters[start] == spellings.letters[begin]
                    found |= same_start and common == min(size, length) and common >= 3
                found = (found or best >= _ALIKE) and not is_number[term]
                if not found and size >= 4:
                    found = _occurs(masks, size, records, b[pair])
                _unmark(masks, spellings.letters, start, size)
                out[pair, 7] = max(out[pair, 7], best)
            missing = int(not found)
            out[pair, missing] += own.rarity[term]
            out[pair, 2 + missing] = max(out[pair, 2 + missing], own.rarity[term])
            out[pair, 4 + missing] += is_number[term]
            out[pair, 6] += missing and not is_number[term]
    return out


@njit(cache=True, nogil=True)
def spelling(texts: Texts, a: NDArray, b: NDArray) -> NDArray[np.float32]:
    """Columns: letters in common and in order, shared prefix, and the shorter and longer size."""
    out = np.full((len(a), 4), np.nan, np.float32)
    masks = np.zeros(256, np.uint64)
    letters = texts.letters
    for pair in range(len(a)):
        if a[pair] < 0 or b[pair] < 0:
            continue
        start, size = _span(texts, a[pair])
        begin, length = _span(texts, b[pair])
        common = prefix = 0
        while prefix < min(size, length) and letters[start + prefix] == letters[begin + prefix]:
            prefix += 1
        if prefix == min(size, length):
            common = prefix
        else:
            _mark(masks, letters, start, size)
            common = _common_letters(masks, letters, begin, length)
            _unmark(masks, letters, start, size)
        out[pair, 0], out[pair, 1] = common, prefix
        out[pair, 2], out[pair, 3] = min(size, length), max(size, length)
    return out


@njit(cache=True, nogil=True, inline="always")
def _span(texts: Texts, row: int) -> tuple[int, int]:
    """Where a text starts, and as much of its length as one machine word can track."""
    return texts.offsets[row], min(texts.offsets[row + 1] - texts.offsets[row], 64)


@njit(cache=True, nogil=True, inline="always")
def _mark(masks: NDArray, letters: NDArray, start: int, size: int) -> None:
    for place in range(size):
        masks[letters[start + place]] |= np.uint64(1) << np.uint64(place)


@njit(cache=True, nogil=True, inline="always")
def _unmark(masks: NDArray, letters: NDArray, start: int, size: int) -> None:
    for place in range(size):
        masks[letters[start + place]] = 0


@njit(cache=True, nogil=True, inline="always")
def _common_letters(masks: NDArray, letters: NDArray, start: int, size: int) -> int:
    """The longest common subsequence with the marked text, bit-parallel."""
    row = ~np.uint64(0)
    for place in range(start, start + size):
        hits = row & masks[letters[place]]
        row = (row + hits) | (row - hits)
    row, count = ~row, 0
    while row:
        row &= row - np.uint64(1)
        count += 1
    return count


@njit(cache=True, nogil=True, inline="always")
def _occurs(masks: NDArray, size: int, texts: Texts, row: int) -> bool:
    """Whether the marked text is a substring of the row's text."""
    start, state, seen = texts.offsets[row], np.uint64(0), np.uint64(0)
    for place in range(start, min(texts.offsets[row + 1], start + _SEARCHED_LETTERS)):
        state = (state << np.uint64(1) | np.uint64(1)) & masks[texts.letters[place]]
        seen |= state
    return bool(seen >> np.uint64(size - 1))
