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


def successors(
    then: Edition, now: Edition, names_of: Callable[[Collection], pa.Array]
) -> tuple[pa.Array, pa.Array]:
    """The earlier and today's id of each record that has another name, but says the same."""
    nobody = then.raw.ids[:0], now.raw.ids[:0]
    if not (then.raw.ids_are_row_numbers or now.raw.ids_are_row_numbers):
        return nobody
    if not (columns := _counterparts(then.processed.attributes, now.processed.attributes)):
        return nobody
    old, new = names_of(then.raw), names_of(now.raw)
    gone = _rows(then, pc.invert(pc.is_in(old, new)))
    come = _rows(now, pc.invert(pc.is_in(new, old)))
    places = places_of(
        _keys(then.processed.attributes.select([name for name, _ in columns]).take(gone)),
        _keys(now.processed.attributes.select([name for _, name in columns]).take(come)),
    )
    found = places >= 0
    return then.processed.ids.take(gone[found]), now.processed.ids.take(come[places[found]])


def _counterparts(then: pa.Table, now: pa.Table) -> list[tuple[str, str]]:
    """Columns may have been added, removed or renamed, but only one of the three."""
    old, new = ({name.casefold(): name for name in table.column_names} for table in (then, now))
    kept = [(old.pop(key), new.pop(key)) for key in old.keys() & new.keys()]
    if old and new and len(old) != len(new):
        return []
    return kept + list(zip(old.values(), new.values(), strict=False))


def _rows(edition: Edition, chosen: pa.Array) -> NDArray:
    """Their rows once processed, in the file's order, which tells exact copies apart."""
    ids = edition.raw.ids.filter(chosen)
    return np.asarray(pc.index_in(ids, edition.processed.ids).drop_null())


def _keys(values: pa.Table) -> Hashes:
    keys = np.zeros(len(values), np.uint64)
    for column in values.columns:
        keys = mixed(keys + text_hashes(fold(column.combine_chunks())) + np.uint64(1))
    return told_apart(keys)
