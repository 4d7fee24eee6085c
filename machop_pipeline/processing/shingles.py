"""Texts as sets of n-grams, for the rule blockers and the near-duplicate processor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from machop_pipeline.processing import tokens

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_TERMS_A_STEP = 4_000_000
_BYTES_A_SHARD, _MOST_TEXTS_A_SHARD = 8_000_000, 65_536

Texts: TypeAlias = "pa.Array | pa.ChunkedArray"


class Words(NamedTuple):
    offsets: NDArray[np.int32]  # where each text's words start
    numbers: NDArray[np.int32]  # into `distinct`
    distinct: pa.Array


def words(texts: Texts) -> Words:
    """Each text's words in order, folded and split as the matcher does it."""
    chunks = pc.utf8_split_whitespace(_whole(texts))
    distinct = chunks.flatten().dictionary_encode()
    spelled = pc.utf8_split_whitespace(tokens.spell_out(tokens.fold(distinct.dictionary)))
    filled = np.asarray(pc.not_equal(spelled.flatten(), ""))
    numbered = spelled.flatten().filter(filled).dictionary_encode()
    starts = np.append(0, np.cumsum(filled))[np.asarray(spelled.offsets)]
    in_chunks = pa.ListArray.from_arrays(starts, numbered.indices).take(distinct.indices)
    offsets = np.asarray(in_chunks.offsets)[np.asarray(chunks.offsets)]
    return Words(offsets, np.asarray(in_chunks.flatten()), numbered.dictionary)


def word_sets(texts: Texts) -> tuple[sparse.csr_array, pa.Array]:
    """Which words each text holds, and the distinct words."""
    offsets, numbers, distinct = words(texts)
    held = np.ones(len(numbers), bool), numbers, offsets
    # Turning the matrix twice sorts it in linear time, which makes the repeats cheap to drop.
    sets = sparse.csr_array(held, (len(texts), len(distinct))).tocsc()
    sets.sum_duplicates()
    return sets.tocsr(), distinct


def texts_a_shard(text_bytes: int, count: int) -> int:
    """So that the words of one shard take little memory, however long the texts are."""
    return int(np.clip(_BYTES_A_SHARD * count // max(text_bytes, 1), 1, _MOST_TEXTS_A_SHARD))


def whole_values(texts: Texts) -> sparse.csr_array:
    """One term a text, blind to case, accents, spaces and punctuation."""
    squashed = tokens.squash(_folded(texts))
    rows = np.flatnonzero(pc.not_equal(squashed, ""))
    return term_sets(rows, squashed.take(rows), len(texts))


def word_grams(texts: Texts, n: int, ignored: Sequence[str] = ()) -> sparse.csr_array:
    offsets, numbers, distinct = words(texts)
    is_ignored = pc.is_in(distinct, words(pa.array(ignored, pa.string())).distinct)
    kept, rows = (
        ~np.asarray(is_ignored)[numbers],
        np.repeat(np.arange(len(texts)), np.diff(offsets)),
    )
    return _grams(rows[kept], numbers[kept], n, len(texts))


def letter_grams(texts: Texts, q: int) -> sparse.csr_array:
    squashed = tokens.squash(_folded(texts))
    symbols = np.frombuffer("".join(squashed.to_pylist()).encode("utf-32-le"), np.uint32)
    rows = np.repeat(np.arange(len(texts)), pc.utf8_length(squashed).to_numpy())
    return _grams(rows, symbols, q, len(texts))


def term_sets(rows: NDArray, terms: NDArray | pa.Array, count: int) -> sparse.csr_array:
    """A matrix of `count` rows with a column for each distinct term."""
    encoded = pc.dictionary_encode(terms)
    return tokens.incidence(rows, encoded.indices.to_numpy(), (count, len(encoded.dictionary)))


def shared_terms(
    one: sparse.csr_array, other: sparse.csr_array, rows: NDArray, other_rows: NDArray
) -> NDArray[np.int64]:
    """How many terms each pair of rows has in common."""
    sizes = np.diff(one.indptr)[rows] + np.diff(other.indptr)[other_rows]
    cuts = np.flatnonzero(np.diff(np.cumsum(sizes) // _TERMS_A_STEP)) + 1
    steps = zip(np.split(rows, cuts), np.split(other_rows, cuts), strict=True)
    return np.concatenate([np.diff(one[a].multiply(other[b]).indptr) for a, b in steps])


def jaccard(
    one: sparse.csr_array, other: sparse.csr_array, rows: NDArray, other_rows: NDArray
) -> NDArray[np.float64]:
    shared = shared_terms(one, other, rows, other_rows)
    either = np.diff(one.indptr)[rows] + np.diff(other.indptr)[other_rows] - shared
    return shared / np.maximum(either, 1)


def _whole(texts: Texts) -> pa.Array:
    return (texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts).fill_null("")


def _folded(texts: Texts) -> pa.Array:
    return tokens.fold(_whole(texts))


def _grams(rows: NDArray, symbols: NDArray, n: int, count: int) -> sparse.csr_array:
    """Hashes every run of n symbols within a row. A shorter row is one gram."""
    hashes = np.zeros(len(rows), np.uint64)
    inside = np.ones(len(rows), bool)
    for step in range(n):
        inside = np.zeros(len(rows), bool)
        inside[: len(rows[step:])] = rows[step:] == rows[: len(rows[step:])]
        following = np.where(inside, np.roll(symbols, -step) + 1, 0).astype(np.uint64)
        hashes = hashes * _MULTIPLIER + following
    starts = inside | (np.diff(rows, prepend=-1) > 0)
    return term_sets(rows[starts], hashes[starts], count)
