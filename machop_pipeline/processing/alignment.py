"""Finds which columns of two collections hold the same thing, and which one names a record."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

MAX_ALIGNED = 24
_MIN_RESEMBLANCE = 0.2
_TITLE_WORDS = 10
_PROSE_WORDS = 18
_TITLE_HINT = re.compile(r"title|name|label", re.IGNORECASE)


@dataclass(frozen=True)
class Column:
    name: str
    values: NDArray[np.int32]  # the distinct value in each row, or -1

    @cached_property
    def filled(self) -> NDArray[np.int32]:
        return self.values[self.values >= 0]

    @cached_property
    def variety(self) -> float:
        """The share of rows that are filled, scaled down where few values fill them."""
        distinct = np.count_nonzero(np.bincount(self.filled))
        return len(self.filled) / len(self.values) * (distinct / max(len(self.filled), 1)) ** 0.5


class Layout(TypedDict):
    """Column names, with an entry for each collection."""

    columns: list[list[str]]  # those that are compared at all
    cores: list[list[str]]
    titles: list[str]
    aligned: list[list[str]]  # the left and right name of each pair of columns


def find_layout(columns: list[list[Column]], value_words: sparse.csr_array) -> Layout:
    lengths = np.diff(value_words.indptr)
    words = {id(column): lengths[column.filled].mean() for side in columns for column in side}
    aligned = _align(columns, value_words)
    titles = _choose_titles(columns[0], columns[-1], aligned, words)[: len(columns)]
    return Layout(
        columns=[[column.name for column in side] for side in columns],
        cores=[_core(side, title, words) for side, title in zip(columns, titles, strict=True)],
        titles=[title.name for title in titles],
        aligned=[[one.name, other.name] for one, other in aligned],
    )


def _align(
    columns: list[list[Column]], value_words: sparse.csr_array
) -> list[tuple[Column, Column]]:
    """Pair columns by name, then the rest by the words they hold. Most telling pairs first."""
    left, right = columns[0], columns[-1]
    resemblance = np.eye(len(left))
    if len(columns) > 1:
        resemblance = (_profiles(left, value_words) @ _profiles(right, value_words).T).toarray()
    names = [[re.sub(r"[\W_]", "", c.name).casefold() for c in side] for side in (left, right)]
    resemblance += np.equal.outer(np.array(names[0], str), np.array(names[1], str))
    aligned = []
    rows, places = np.nonzero(resemblance >= _MIN_RESEMBLANCE)
    order = np.argsort(-resemblance[rows, places], kind="stable")
    free_left, free_right = dict(enumerate(left)), dict(enumerate(right))
    for row, place in zip(rows[order], places[order], strict=True):
        if not (free_left and free_right):
            break
        if row in free_left and place in free_right:
            aligned.append((free_left.pop(row), free_right.pop(place)))
    aligned.sort(key=lambda pair: (-pair[0].variety * pair[1].variety, pair[0].name))
    return aligned[:MAX_ALIGNED]


def _choose_titles(
    left: list[Column],
    right: list[Column],
    aligned: list[tuple[Column, Column]],
    mean_words: dict[int, float],
) -> tuple[Column, Column]:
    """The column on each side that reads most like a name: filled, varied, a few words long."""

    def merit(column: Column) -> float:
        words = max(mean_words[id(column)], 0.1) / _TITLE_WORDS
        hinted = 2 if _TITLE_HINT.search(column.name) else 1
        return column.variety * min(words, 1 / words) ** 0.5 * hinted

    apart = max(left, key=merit), max(right, key=merit)
    merits = [merit(one) * merit(other) for one, other in aligned]
    if merits and max(merits) >= 0.5 * merit(apart[0]) * merit(apart[1]):
        return aligned[int(np.argmax(merits))]
    return apart


def _core(columns: list[Column], title: Column, mean_words: dict[int, float]) -> list[str]:
    """The columns less long prose, which would drown a title that tells records apart."""
    return [
        column.name
        for column in columns
        if title.variety < 0.5 or column is title or mean_words[id(column)] <= _PROSE_WORDS
    ]


def _profiles(columns: list[Column], value_words: sparse.csr_array) -> sparse.csr_array:
    rows = []
    for column in columns:
        counts = np.bincount(column.filled, minlength=value_words.shape[0])
        profile = np.sqrt(counts.astype(np.float32) @ value_words)
        rows.append(sparse.csr_array(profile[None] / max(np.linalg.norm(profile), 1)))
    return sparse.vstack(rows, format="csr")
