"""Lays out the two records of a pair, field against field, with their differences marked."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa

from machop_pipeline.runtime.records import Collection, Sides, pair_rows

WORD = re.compile(r"(\d+[.,]\d+|\w+)")


class Span(NamedTuple):
    text: str
    differs: bool  # the other record has none of these words, in any field


class Field(NamedTuple):
    name: str
    left: list[Span]
    right: list[Span]


@dataclass(frozen=True)
class PairView:
    left_id: str
    right_id: str
    fields: list[Field]

    def swapped(self) -> PairView:
        fields = [Field(name, right, left) for name, left, right in self.fields]
        return PairView(self.right_id, self.left_id, fields)


def filled_fields(records: Collection) -> list[str]:
    table = records.attributes
    return [name for name in table.column_names if table[name].null_count < len(table)]


def field_names(sides: Sides) -> list[str]:
    """Fields of the right alone follow those of the left alone, which they likely answer."""
    left, right = filled_fields(sides.left), filled_fields(sides.partner)
    at = max((i + 1 for i, name in enumerate(left) if name not in right), default=len(left))
    return [*left[:at], *(name for name in right if name not in left), *left[at:]]


def view_pairs(sides: Sides, pairs: pa.Table, *, longest: int) -> list[PairView]:
    """One view a pair, with all of `field_names` and values cut to `longest` characters."""
    names = field_names(sides)
    left_rows, right_rows = pair_rows(pairs)
    left, right = sides.left.take(left_rows), sides.partner.take(right_rows)
    views = []
    for left_id, right_id, ours, theirs in zip(
        left.ids.to_pylist(),
        right.ids.to_pylist(),
        left.attributes.to_pylist(),
        right.attributes.to_pylist(),
        strict=True,
    ):
        our_words, their_words = _words(ours), _words(theirs)
        fields = [
            Field(
                name,
                _spans(ours.get(name) or "", their_words, longest),
                _spans(theirs.get(name) or "", our_words, longest),
            )
            for name in names
        ]
        views.append(PairView(left_id, right_id, fields))
    return views


def shorten(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def _words(record: dict[str, str | None]) -> set[str]:
    return {word.casefold() for value in record.values() for word in WORD.findall(value or "")}


def _spans(value: str, other_words: set[str], longest: int) -> list[Span]:
    pieces = WORD.split(shorten(value, longest))  # words at the odd places
    differs = [i % 2 == 1 and piece.casefold() not in other_words for i, piece in enumerate(pieces)]
    for gap in range(2, len(pieces) - 1, 2):
        differs[gap] = differs[gap - 1] and differs[gap + 1]
    runs = groupby(zip(pieces, differs, strict=True), key=lambda piece: piece[1])
    spans = (Span("".join(text for text, _ in run), marked) for marked, run in runs)
    return [span for span in spans if span.text]
