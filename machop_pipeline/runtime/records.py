"""The record and pair types that the stages hand to each other."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

Record = dict[str, Any]


@dataclass(frozen=True)
class Collection:
    """Records held by column. Every value is text or null, and the id is not an attribute.

    `attributes` is the flat view: nested keys become dotted names and lists are joined.
    `nested` keeps each record as JSON, only where the flat view loses structure.
    """

    name: str
    ids: pa.Array
    attributes: pa.Table
    nested: pa.Array | None = None
    ids_are_row_numbers: bool = False
    unreadable: tuple[tuple[str, str], ...] = ()  # a folder's files that gave no record: id, why

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: ArrayLike) -> Collection:
        picked = np.asarray(rows, dtype=np.int64)
        return replace(
            self,
            ids=self.ids.take(picked),
            attributes=self.attributes.take(picked),
            nested=None if self.nested is None else self.nested.take(picked),
        )

    def with_records(self, more: Collection) -> Collection:
        """These records and then those. An attribute that either lacks is empty there."""
        both, nested = (self, more), None
        if self.nested is not None or more.nested is not None:
            documents = [json.dumps(record) for part in both for record in part.records()]
            nested = pa.array(documents, pa.string())
        tables = [part.attributes for part in both]
        return replace(
            self,
            ids=pa.concat_arrays([self.ids, more.ids.cast(self.ids.type)]),
            attributes=pa.concat_tables(tables, promote_options="permissive"),
            nested=nested,
        )

    def records(self) -> list[Record]:
        if self.nested is None:
            return self.attributes.to_pylist()
        return [json.loads(text) for text in self.nested.to_pylist()]


@dataclass(frozen=True)
class Sides:
    """Two collections to link, or one to match against itself."""

    left: Collection
    right: Collection | None = None

    @property
    def single(self) -> bool:
        return self.right is None

    @property
    def collections(self) -> list[Collection]:
        return [self.left] if self.right is None else [self.left, self.right]

    @property
    def partner(self) -> Collection:
        """The collection that a pair's `right` row points into."""
        return self.left if self.right is None else self.right


def pair_table(left: ArrayLike, right: ArrayLike, **columns: Any) -> pa.Table:
    """Pairs as row numbers of the processed collections. In one collection, left < right."""
    return pa.table(
        {"left": np.asarray(left, np.int32), "right": np.asarray(right, np.int32), **columns}
    )


def pair_rows(pairs: pa.Table) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    # Copies, since compiled kernels would be built again for Arrow's read-only views.
    return np.array(pairs["left"], np.int32), np.array(pairs["right"], np.int32)


def pair_keys(pairs: pa.Table) -> NDArray[np.int64]:
    """One integer a pair, for joins and set operations."""
    left, right = pair_rows(pairs)
    return left.astype(np.int64) << 32 | right


def evenly_spaced(count: int, most: int) -> NDArray[np.int64]:
    """At most that many of `count` rows, from first to last."""
    return np.arange(min(count, most)) * count // min(count, most)


def take_rows(table: pa.Table, rows: NDArray) -> pa.Table:
    """`rows` ascend. Arrow's own `take` would first copy the whole table into one piece."""
    wanted = np.zeros(len(table), bool)
    wanted[rows] = True
    return table.filter(wanted)


def find_pairs(wanted: pa.Table, among: pa.Table) -> NDArray[np.int64]:
    """The row of each wanted pair in `among`, or -1."""
    if not len(among) or not len(wanted):
        return np.full(len(wanted), -1)
    # Pairs nearly always come sorted, and searching in sorted order reads memory in order.
    (keys, order), (sought, places) = _sorted_keys(among), _sorted_keys(wanted)
    nearest = np.searchsorted(keys, sought).clip(max=len(keys) - 1)
    rows = np.empty(len(sought), np.int64)
    rows[places] = np.where(keys[nearest] == sought, order[nearest], -1)
    return rows


def _sorted_keys(pairs: pa.Table) -> tuple[NDArray[np.int64], NDArray[np.intp]]:
    keys = pair_keys(pairs)
    if (keys[1:] >= keys[:-1]).all():
        return keys, np.arange(len(keys))
    order = np.argsort(keys)
    return keys[order], order
