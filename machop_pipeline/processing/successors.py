"""Finds a record again after its file has changed the name that it goes by.

A record without an id is named by its content as typed. That name lapses when the file is saved
with decimal commas, say, or gains a column. So does every name when an id column comes or goes.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from machop_pipeline.processing.identity import Hashes, mixed, places_of, text_hashes, told_apart
from machop_pipeline.processing.tokens import fold
from machop_pipeline.runtime.records import Collection


class Edition(NamedTuple):
    """One collection at one time."""

    raw: Collection
    processed: Collection


class Successors(NamedTuple):
    old_names: pa.Array
    new_names: pa.Array
    new_ids: pa.Array


def successors(
    then: Edition, now: Edition, names_of: Callable[[Collection], pa.Array]
) -> Successors | None:
    """The records that have another name today, but say the same. None where none can."""
    if not (then.raw.ids_are_row_numbers or now.raw.ids_are_row_numbers):
        return None
    if not (columns := _counterparts(then.processed.attributes, now.processed.attributes)):
        return None
    old, new = names_of(then.raw), names_of(now.raw)
    gone, their_names = _unmatched(then, old, new)
    come, new_names = _unmatched(now, new, old)
    places = places_of(
        _keys(then.processed.attributes.select([name for name, _ in columns]).take(gone)),
        _keys(now.processed.attributes.select([name for _, name in columns]).take(come)),
    )
    found = places >= 0
    heirs = places[found]
    new_ids = now.processed.ids.take(come[heirs])
    return Successors(their_names.filter(found), new_names.take(heirs), new_ids)


def _counterparts(then: pa.Table, now: pa.Table) -> list[tuple[str, str]]:
    """Columns may have been added, removed or renamed, but only one of the three."""
    old, new = ({name.casefold(): name for name in table.column_names} for table in (then, now))
    kept = [(old.pop(key), new.pop(key)) for key in old.keys() & new.keys()]
    if old and new and len(old) != len(new):
        return []
    return kept + list(zip(old.values(), new.values(), strict=False))


def _unmatched(edition: Edition, names: pa.Array, others: pa.Array) -> tuple[NDArray, pa.Array]:
    """The processed rows whose names are not among the others, and those names.

    They come in the file's order, which tells exact copies apart.
    """
    chosen = pc.invert(pc.is_in(names, others))
    rows = pc.index_in(edition.raw.ids.filter(chosen), edition.processed.ids)
    return np.asarray(rows.drop_null()), names.filter(chosen).filter(rows.is_valid())


def _keys(values: pa.Table) -> Hashes:
    keys = np.zeros(len(values), np.uint64)
    for column in values.columns:
        keys = mixed(keys + text_hashes(fold(column.combine_chunks())) + np.uint64(1))
    return told_apart(keys)
