"""The distinct values of the collections, and the terms that each holds."""

from __future__ import annotations

from collections import Counter
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from machop_pipeline.processing import tokens
from machop_pipeline.processing.alignment import Column
from machop_pipeline.runtime.records import Collection

_NUMBER = r"^[^\pL\pN-]{0,3}(?P<number>-?\d+(?:\.\d+)?)[^\pN]{0,4}$"
_MAYBE_NUMBER = r"^[^a-z\d]{0,4}\d+(?:\.\d+)?\D{0,4}$"  # far quicker to compile and to run
_CODE = r"\d.{4}|.\d.{3}|..\d..|...\d.|....\d|[^\d]\d..|.[^\d]\d.|..[^\d]\d"
_MANY_ROWS = 30


class Terms(NamedTuple):
    """Each matrix says which of its second kind of thing each of its first holds. A stem is a
    run of text between spaces, less its punctuation."""

    value_words: sparse.csr_array
    value_stems: sparse.csr_array
    value_codes: sparse.csr_array
    stem_grams: sparse.csr_array
    words: pa.Array
    codes: pa.Array
    grams: NDArray[np.int32]


def distinct_values(
    collections: list[Collection], pool: Executor
) -> tuple[pa.Array, list[list[Column]]]:
    """Every distinct folded value, and the columns of each side as numbers into them."""
    names = [sorted(collection.attributes.column_names) for collection in collections]
    raw = [c.attributes[name] for c, side in zip(collections, names, strict=True) for name in side]
    typed = list(pool.map(_fold_column, raw))
    folded = pa.concat_arrays([pa.array([], pa.large_string()), *(values for values, _ in typed)])
    distinct = folded.dictionary_encode()
    numbers = np.append(distinct.indices.fill_null(-1), np.int32(-1))
    starts = np.cumsum([0, *(len(values) for values, _ in typed)])
    held = (
        np.where(places < 0, np.int32(-1), numbers[start + places])
        for start, (_, places) in zip(starts, typed, strict=False)
    )
    return distinct.dictionary, [[Column(name, next(held)) for name in side] for side in names]


def _fold_column(column: pa.ChunkedArray) -> tuple[pa.Array, NDArray]:
    """Its distinct values folded, null without a letter or digit, and each row's or -1."""
    typed = column.cast(pa.large_string()).combine_chunks().dictionary_encode()
    folded = tokens.fold(typed.dictionary)
    telling = pc.match_substring_regex(folded, r"[a-z\d]")
    if len(others := folded.filter(doubtful := pc.invert(telling))):
        found = pc.match_substring_regex(others, r"[\pL\pN]")
        telling = pc.replace_with_mask(telling, doubtful, found)
    return pc.if_else(telling, folded, None), typed.indices.fill_null(-1).to_numpy()


def terms_of(values: pa.Array) -> Terms:
    value_chunks, chunks = tokens.split(values)
    chunk_words, words = tokens.split(tokens.spell_out(chunks))
    stems = tokens.squash(chunks).dictionary_encode()
    value_stems = value_chunks @ tokens.incidence(
        np.arange(len(chunks)), stems.indices.to_numpy(), (len(chunks), len(stems.dictionary))
    )
    stem_grams, grams = tokens.trigrams(stems.dictionary)
    is_code = pc.match_substring_regex(stems.dictionary, _CODE)
    value_codes, codes = value_stems[:, np.flatnonzero(is_code)], stems.dictionary.filter(is_code)
    value_words = value_chunks @ chunk_words
    return Terms(value_words, value_stems, value_codes, stem_grams, words, codes, grams)


def numbers_of(values: pa.Array) -> NDArray[np.float64]:
    """NaN where a value is more than a number and its unit."""
    numbers = np.full(len(values), np.nan)
    if len(rows := np.flatnonzero(pc.match_substring_regex(values, _MAYBE_NUMBER))):
        found = pc.struct_field(pc.extract_regex(values.take(rows), _NUMBER), "number")
        numbers[rows] = found.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return numbers


def telling_columns(
    columns: list[list[Column]],
    value_stems: sparse.csr_array,
    value_numbers: NDArray,
    keep_constants: bool,
) -> list[list[Column]]:
    """Leave out row counters and surrogate keys, which would look like strong evidence, and
    columns with one value throughout, which would make every pair agree."""
    one_valued = Counter(
        value for side in columns for value in {_only_value(column) for column in side}
    )

    def is_key(column: Column) -> bool:
        values = column.values
        if len(values) < 10 or column.variety < 1:
            return False
        numbers = np.sort(value_numbers[values])
        if numbers[0] <= 1 and (np.diff(numbers) == 1).all():
            return True
        if len(values) < 100 or np.diff(value_stems.indptr)[values].max() != 1:
            return False
        held = np.concatenate([other.filled for side in columns for other in side])
        uses = np.bincount(held, minlength=value_stems.shape[0]) @ value_stems
        return not (value_stems @ (uses > 1))[values].any()

    def is_constant(column: Column) -> bool:
        value = -1 if keep_constants else _only_value(column)
        return value >= 0 and one_valued[value] == len(columns)

    return [[c for c in side if not (is_key(c) or is_constant(c))] or side for side in columns]


def _only_value(column: Column) -> int:
    """The value in all of a column's many filled rows, or -1."""
    held = column.filled
    return int(held[0]) if len(held) >= _MANY_ROWS and held.min() == held.max() else -1
