"""Finds which columns of two collections hold the same thing, and which one names a record."""

from __future__ import annotations

import re
from dataclasses import dataclass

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


def align(
    left: list[Column], right: list[Column], value_words: sparse.csr_array
) -> list[tuple[Column, Column]]:
    """Pair columns by name, then the rest by the words they hold. Most telling pairs first."""
    left_profiles, right_profiles = _profiles(left, value_words), _profiles(right, value_words)
    resemblance = (left_profiles @ right_profiles.T).toarray()
    names = [[re.sub(r"[\W_]", "", c.name).casefold() for c in side] for side in (left, right)]
    resemblance += np.equal.outer(np.array(names[0], str), np.array(names[1], str))
    aligned = []
    while resemblance.size and resemblance.max() >= _MIN_RESEMBLANCE:
        row, column = np.unravel_index(resemblance.argmax(), resemblance.shape)
        aligned.append((left[row], right[column]))
        resemblance[row, :] = resemblance[:, column] = 0
    aligned.sort(key=lambda pair: (-_variety(pair[0]) * _variety(pair[1]), pair[0].name))
    return aligned[:MAX_ALIGNED]


def choose_titles(
    left: list[Column],
    right: list[Column],
    aligned: list[tuple[Column, Column]],
    value_words: sparse.csr_array,
) -> tuple[Column, Column]:
    """The column on each side that reads most like a name: filled, varied, a few words long."""

    def merit(column: Column) -> float:
        words = max(_mean_words(column, value_words), 0.1) / _TITLE_WORDS
        hinted = 2 if _TITLE_HINT.search(column.name) else 1
        return _variety(column) * min(words, 1 / words) ** 0.5 * hinted

    apart = max(left, key=merit), max(right, key=merit)
    merits = [merit(one) * merit(other) for one, other in aligned]
    if merits and max(merits) >= 0.5 * merit(apart[0]) * merit(apart[1]):
        return aligned[int(np.argmax(merits))]
    return apart


def core_columns(
    columns: list[Column], title: Column, value_words: sparse.csr_array
) -> list[Column]:
    """The columns less long prose, which would drown a title that tells records apart."""
    if _variety(title) < 0.5:
        return columns
    return [c for c in columns if c is title or _mean_words(c, value_words) <= _PROSE_WORDS]


def _mean_words(column: Column, value_words: sparse.csr_array) -> float:
    return np.diff(value_words.indptr)[column.values[column.values >= 0]].mean()


def _variety(column: Column) -> float:
    """The share of rows that are filled, scaled down where few values fill them."""
    filled = column.values[column.values >= 0]
    distinct = np.count_nonzero(np.bincount(filled))
    return len(filled) / len(column.values) * (distinct / max(len(filled), 1)) ** 0.5


def _profiles(columns: list[Column], value_words: sparse.csr_array) -> sparse.csr_array:
    rows = []
    for column in columns:
        counts = np.bincount(column.values[column.values >= 0], minlength=value_words.shape[0])
        profile = np.sqrt(counts.astype(np.float32) @ value_words)
        rows.append(sparse.csr_array(profile[None] / max(np.linalg.norm(profile), 1)))
    return sparse.vstack(rows, format="csr")
