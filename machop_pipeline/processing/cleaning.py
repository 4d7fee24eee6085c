"""Gives one spelling to what has several. Letter case and script stay as they are."""

from __future__ import annotations

import html
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from machop_pipeline.processing.shingles import Texts, texts_a_shard
from machop_pipeline.processing.spellings import (
    Convention,
    Conventions,
    Doubt,
    Respelled,
    change_where,
    mostly,
    respell_dates,
    respell_numbers,
)
from machop_pipeline.runtime.executor import LOCAL

_ENTITY = r"&(?:[A-Za-z]\w{1,30}|#\d{1,7}|#[xX][0-9A-Fa-f]{1,6});"
_ATTRIBUTES = r"(?:\s+[\w:-]+\s*=[^<>]*)?\s*/?>"
_BLOCK_TAG = rf"(?i)</?(?:p|br|hr|div|li|ul|ol|h[1-6]|tr|td|th|table|tbody|body|html){_ATTRIBUTES}"
_INLINE_TAG = rf"(?i)</?(?:a|b|i|u|em|strong|span|font|sub|sup|img){_ATTRIBUTES}"
_INVISIBLE = r"[\x{AD}\x{200B}\x{200E}\x{200F}\x{2060}\x{FEFF}]|\x1B\[[\d;]*m"
# The bytes of one UTF-8 character, as Windows-1252 shows them
_LATER_BYTE = r"[\x{80}-\x{BF}€‚ƒ„…†‡ˆ‰Š‹ŒŽ‘’“”•–—˜™š›œžŸ]"
_DECODED_TWICE = rf"(?:[Â-ß]|[à-ô]{_LATER_BYTE}){_LATER_BYTE}"

_NULL_WORDS = ["", "n/a", "#n/a", "n.a.", "<na>", "(null)", "\\n", "none", "-", "--", "?"]
_NULL_WORDS += ["#div/0!", "#value!", "#ref!", "#name?", "#num!"]
# These are also a surname, given names and a country code.
_DOUBTFUL_NULL_WORDS = ["null", "nan", "nat", "na"]
_LONGEST_NULL_WORD = max(map(len, _NULL_WORDS))
_PROSE_BYTES = 500  # on average

Doubts = dict[str, Doubt | None]  # by column


def clean_table(table: pa.Table, conventions: Conventions | None = None) -> tuple[pa.Table, Doubts]:
    names = table.column_names
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        cleaned = list(pool.map(clean_column, table.columns, map((conventions or {}).get, names)))
    doubts = {name: doubt for name, (_, doubt) in zip(names, cleaned, strict=True)}
    return pa.table([column for column, _ in cleaned], names), doubts


def clean_column(texts: Texts, convention: Convention | None = None) -> Respelled:
    column = texts if isinstance(texts, pa.ChunkedArray) else pa.chunked_array([texts])
    if column.nbytes > _PROSE_BYTES * len(column):  # seldom repeated, and no number or date
        return _without_null_words(_tidy_in_shards(column), np.ones(len(column))), None
    encoded = column.combine_chunks().dictionary_encode()
    uses = np.bincount(encoded.indices.drop_null().to_numpy())
    values = _without_null_words(_tidy(encoded.dictionary), uses)
    values, of_numbers = respell_numbers(values, convention)
    values, of_dates = respell_dates(values, convention)
    return values.take(encoded.indices), of_numbers or of_dates


def _tidy_in_shards(column: pa.ChunkedArray) -> pa.Array:
    def shard(start: int, stop: int) -> pa.Array:
        return _tidy(column[start:stop].combine_chunks())

    size = texts_a_shard(column.nbytes, len(column))
    shards = LOCAL.map_shards(shard, len(column), size=size, title="Cleaning", local=True)
    return pa.concat_arrays(shards)


def _tidy(values: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(change_where(values, r"[^ -~]|  |[&<]\S", _tidy_irregular))


def _tidy_irregular(values: pa.Array) -> pa.Array:
    values = change_where(values, _ENTITY, _unescape)
    values = change_where(values, _DECODED_TWICE, _mend_encoding)
    for pattern, replacement in (
        (_BLOCK_TAG, "\n"),
        (f"{_INLINE_TAG}|{_INVISIBLE}", ""),
        # Line breaks stay, because they end the sentences of a list.
        (r"[\s\pZ]*[\n\r\x{85}\x{2028}\x{2029}][\s\pZ]*", "\n"),
        (r" ?[^\PZ ] *| ?[\x00-\x09\x0B-\x1F\x7F] *", " "),
        (r"  +", " "),
    ):
        values = pc.replace_substring_regex(values, pattern, replacement)
    return pc.utf8_normalize(values, "NFC")


def _unescape(values: pa.Array) -> pa.Array:
    def unescaped(text: str) -> str:
        for _ in range(2):  # scraped text is often escaped twice
            text = re.sub(_ENTITY, lambda entity: html.unescape(entity[0]), text)
        return text

    return pa.array([unescaped(text) for text in values.to_pylist()], pa.string())


def _mend_encoding(values: pa.Array) -> pa.Array:
    from ftfy import fix_encoding

    # Each distinct word once, since whole texts take ftfy a millisecond each.
    texts = pc.split_pattern(values, " ")
    words = texts.flatten().dictionary_encode()
    mended = change_where(
        words.dictionary,
        _DECODED_TWICE,
        lambda some: pa.array(map(fix_encoding, some.to_pylist()), pa.string()),
    )
    return pc.binary_join(pa.ListArray.from_arrays(texts.offsets, mended.take(words.indices)), " ")


def _without_null_words(values: pa.Array, uses: np.ndarray) -> pa.Array:
    short = np.flatnonzero(np.asarray(pc.binary_length(values)) <= _LONGEST_NULL_WORD)
    lowered = pc.ascii_lower(values.take(short))
    is_null = np.zeros(len(values), bool)
    is_null[short] = pc.is_in(lowered, pa.array(_NULL_WORDS + _DOUBTFUL_NULL_WORDS))
    doubtful = short[np.array(pc.is_in(lowered, pa.array(_DOUBTFUL_NULL_WORDS)), bool)]
    others = values.filter(~is_null) if len(doubtful) else values
    for row in doubtful:
        is_rare = uses[row] <= max(2, uses.sum() / 1000)
        is_null[row] = not _belongs(values[row].as_py(), others, is_rare)
    return pc.if_else(is_null, None, values)


def _belongs(word: str, others: pa.Array, is_rare: bool) -> bool:
    """Whether a word that may mean `missing` looks like the rest of its column."""
    if word == "NA" and mostly(others, r"^[A-Z]{2}$"):
        return True
    if word.istitle():
        return mostly(others, r"^\p{Lu}\PN*\p{Ll}\PN*$")
    if word.isupper():
        return is_rare and mostly(others, r"^[\p{Lu}'-]+$")
    return word.islower() and is_rare and mostly(others, r"^[\p{Ll}'-]+$")
