"""Splits records into terms, the stretches of a value between spaces, and counts them."""

from __future__ import annotations

import re
import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from machop_pipeline.matchers.neural.serializer import Marker, Piece, Serializer, serialize
from machop_pipeline.runtime.records import Record

MAX_COUNTED = 10_000  # records of a side
_BUCKETS = 2**18
_NUMBER = re.compile(r"\W*(\d{1,15}(?:,\d{3}){0,4}(\.\d+)?)\W*")
_PARTS = re.compile(r"\d+|[^\W\d_]+")
_ACCENTS = re.compile("[\u0300-\u036f]")


class Term(NamedTuple):
    key: str  # the same for all spellings of one word or number; empty for mere signs
    letters: str  # its letters and digits
    parts: tuple[str, ...]  # its runs of letters, and of digits
    number: float  # 0 if it is none
    shape: tuple[float, ...]


@lru_cache(maxsize=2**16)
def term_of(text: str) -> Term:
    folded = _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).casefold()
    parts = tuple(_PARTS.findall(folded))
    letters, found = "".join(parts), _NUMBER.fullmatch(folded)
    number = float(found[1].replace(",", "")) if found else 0.0
    decimal, digits = bool(found and found[2]), sum(map(str.isdigit, letters))
    shape = (
        bool(found),
        decimal,
        0 < digits < len(letters),
        digits / max(len(letters), 1),
        len(letters) == 1,
        min(len(letters), 12) / 6,
        len(parts) > 1,
    )
    return Term(f"{number:.12g}" if decimal else letters, letters, parts, number, shape)


@dataclass(frozen=True)
class Counts:
    """How many of one side's records hold each term and each whole value. It keeps no text."""

    records: int
    held: NDArray[np.int32]  # by hash
    columns: dict[str, float]  # the mean rarity of each attribute's values

    def rarity(self, keys: Sequence[str]) -> NDArray:
        """From 0 for what every record holds, to 1 for what at most one does."""
        held = self.held[_buckets(keys)].clip(1, max(self.records, 1))
        return 1 - np.log(held) / np.log(max(self.records, 2))


def count_terms(records: Sequence[Record], serializer: Serializer | None = None) -> Counts:
    rows = np.unique(np.linspace(0, len(records) - 1, min(len(records), MAX_COUNTED)).astype(int))
    keys: list[str] = []
    values = defaultdict(list)
    for row in rows.tolist():
        held: set[str] = set()
        for name, pieces in serialize(records[row], serializer).items():
            terms = [key for text in _value_words(pieces) if (key := term_of(text).key)]
            values[name].append(value_key(terms))
            held.update(terms, values[name][-1:])
        keys += held
    counts = Counts(len(rows), np.bincount(_buckets(keys), minlength=_BUCKETS).astype(np.int32), {})
    counts.columns.update({name: float(counts.rarity(v).mean()) for name, v in values.items()})
    return counts


def value_key(terms: Sequence[str]) -> str:
    return "=" + "".join(terms)


def _value_words(pieces: list[Piece]) -> Iterator[str]:
    for before, piece in zip(pieces, pieces[1:], strict=False):
        if isinstance(piece, str) and before is not Marker.COL:
            yield from piece.split()


def _buckets(keys: Sequence[str]) -> NDArray[np.int64]:
    return np.array([zlib.crc32(key.encode()) for key in keys], np.int64) % _BUCKETS
