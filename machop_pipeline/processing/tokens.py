"""Splits text into chunks, words and trigrams, working once on each distinct string."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# Letters that Unicode does not decompose, though people type them the plain way.
_PLAIN = {"ß": "ss", "ς": "σ", "ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe", "ı": "i"}


def fold(texts: pa.Array) -> pa.Array:
    """Lower case without accents."""
    special = pc.invert(pc.string_is_ascii(texts))
    if not special.true_count:
        return pc.ascii_lower(texts)
    plain = pc.utf8_lower(pc.utf8_normalize(texts.filter(special), "NFKD"))
    plain = pc.replace_substring_regex(plain, r"[\x{300}-\x{36f}]", "")
    for letter, spelling in _PLAIN.items():
        plain = pc.replace_substring(plain, letter, spelling)
    return pc.replace_with_mask(pc.ascii_lower(texts), special, plain)


def squash(texts: pa.Array) -> pa.Array:
    """Only the letters and digits, so that KX-TS500 equals KXTS500."""
    spaceless = pc.replace_substring(texts, " ", "")
    return _replace_unless(pc.ascii_is_alnum(spaceless), spaceless, [(r"[^\pL\pM\pN]+", "")])


def spell_out(chunks: pa.Array) -> pa.Array:
    """Space between the words of each chunk: runs of letters, numbers, and unspaced characters."""
    return _replace_unless(
        pc.ascii_is_alpha(chunks),
        chunks,
        [
            (r"(\d),(\d{3})\b", r"\1\2"),
            (rf"(\d+(?:\.\d+)?|[{_UNSPACED}])|[^\pL\pM\pN]+", r" \1 "),
            (r" 0+(\d)", r" \1"),
            (r"\.0+ |(\.\d*[1-9])0+ ", r"\1 "),
        ],
    )


def split(texts: pa.Array) -> tuple[sparse.csr_array, pa.Array]:
    """Which space-separated parts each text holds, and the distinct parts."""
    lists = pc.utf8_split_whitespace(texts)
    parts = lists.flatten()
    filled = pc.not_equal(parts, "")
    encoded = parts.filter(filled).dictionary_encode()
    rows = pc.list_parent_indices(lists).filter(filled).to_numpy()
    shape = (len(texts), len(encoded.dictionary))
    return incidence(rows, encoded.indices.to_numpy(), shape), encoded.dictionary


def characters(texts: pa.Array) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    """Offsets and one byte a character. Outside ASCII the bytes collide, which blurs little."""
    lengths = pc.utf8_length(texts).to_numpy()
    offsets = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
    whole = pc.binary_join(
        pa.ListArray.from_arrays([0, len(texts)], texts), pa.scalar("", texts.type)
    )
    points = np.frombuffer(whole[0].as_py().encode("utf-32-le"), np.uint32)
    letters, wide = points.astype(np.uint8), np.flatnonzero(points >= 128)
    letters[wide] = 128 + points[wide] % 127
    return offsets, letters


def trigrams(texts: pa.Array) -> tuple[sparse.csr_array, NDArray[np.int32]]:
    """Which character trigrams each text holds, its two ends included, and their letters."""
    offsets, letters = characters(texts)
    rows = np.repeat(np.arange(len(texts), dtype=np.int32), np.diff(offsets))
    middle = letters.astype(np.int32)
    before, after = np.zeros_like(middle), np.zeros_like(middle)
    joined = rows[1:] == rows[:-1]
    before[1:], after[:-1] = middle[:-1] * joined, middle[1:] * joined
    encoded = pa.array(before << 16 | middle << 8 | after).dictionary_encode()
    shape = len(texts), len(encoded.dictionary)
    return incidence(rows, encoded.indices.to_numpy(), shape), np.array(encoded.dictionary)


def incidence(rows: NDArray, columns: NDArray, shape: tuple[int, int]) -> sparse.csr_array:
    places = (rows.astype(np.int32), columns.astype(np.int32))
    return sparse.csr_array((np.ones(len(rows), bool), places), shape=shape)


def _replace_unless(plain: pa.Array, texts: pa.Array, rules: list[tuple[str, str]]) -> pa.Array:
    # Most chunks are plain words, and regular expressions are the slow part.
    mixed = pc.invert(plain)
    if not mixed.true_count:
        return texts
    changed = texts.filter(mixed)
    is_ascii = not pc.string_is_ascii(changed).false_count
    for pattern, replacement in rules:
        if is_ascii:  # Unicode classes take milliseconds to compile
            pattern = pattern.replace(r"\pL\pM\pN", "[:alnum:]").replace(f"|[{_UNSPACED}]", "")
        changed = pc.replace_substring_regex(changed, pattern, replacement)
    return pc.replace_with_mask(texts, mixed, changed)
