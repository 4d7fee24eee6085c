"""Tells a first row that is a record from one that names the columns."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import combinations

_MOST = 0.8
_NUMBERED = re.compile(r"([^\W\d_]+)[ _]?\d+")
_COLUMN_NAME = re.compile(
    r"(?i)(.*[ _.])?(id|key|code|no|number|name|title|text|description|address|e-?mail|phone|url"
    r"|date|price|type|category|status|label|city|town|country|company|brand)s?([ _]?\d+)?"
)
_COLUMN_WORD = re.compile(r"_|^id[A-Z]|[a-z]I[dD]$|(?i:name|^left$)")


def cell_like_data(first: Sequence[str], below: Sequence[Sequence[str]]) -> str | None:
    """A cell that shows the row to be a record, if nothing shows it to be a header.

    `below` holds a sample of each column.
    """
    first = [cell.strip() for cell in first]
    # Files that were joined repeat their header.
    rows = [r for row in zip(*below, strict=True) if (r := [c.strip() for c in row]) != first]
    columns = [[row[place] for row in rows if row[place]] for place in range(len(first))]
    filled = [
        (cell, values) for cell, values in zip(first, columns, strict=True) if cell and values
    ]
    stems = [found[1] for cell in first if (found := _NUMBERED.fullmatch(cell))]
    if len(set(stems)) < len(stems) or any(_names_column(*column) for column in filled):
        return None
    for cell, values in filled:
        # A column of ticks holds its own name, and nothing else.
        recurs = values.count(cell) > 1 and len(set(values)) > 2
        is_coded = re.search(r"\d", cell) and re.search(r"[^\W\d_]", cell)
        is_shaped = is_coded or _shape(cell) == "@"
        if recurs or (is_shaped and _mostly([_shape(v) == _shape(cell) for v in values])):
            return cell
    # An id that is spelled from the text beside it
    for one, other in combinations(range(min(len(first), 3)), 2):
        if _alike(first[one], first[other]) and _mostly([_alike(r[one], r[other]) for r in rows]):
            return first[one]
    return None


def names_columns(first: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether anything shows the row to be a header."""
    return any(
        _COLUMN_WORD.search(cell) or _names_column(cell.strip(), [v for v in values if v])
        for cell, values in zip(first, below, strict=True)
    )


def _names_column(cell: str, values: list[str]) -> bool:
    over_numbers = not re.search(r"\d", cell) and _mostly([v[0].isdigit() for v in values])
    return over_numbers or bool(_COLUMN_NAME.fullmatch(cell))


def _shape(text: str) -> str:
    if re.fullmatch(r"\S+@\S+\.\w+", text):
        return "@"
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d_]+", "a", text))


def _alike(one: str, other: str) -> bool:
    one, other = (re.sub(r"[\W_]", "", text) for text in (one, other))
    return bool(one) and one == other


def _mostly(holds: list[bool]) -> bool:
    return sum(holds) >= max(_MOST * len(holds), 2)
