"""Turns ids into rows of the processed collections, and back."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.label_store import LABELS, conformed
from machop_pipeline.runtime.records import Collection, Sides, pair_keys, pair_table


@dataclass(frozen=True)
class Located:
    pairs: pa.Table  # left, right, label, origin, chance: each pair once, sorted
    unknown: pa.Table  # the given rows that name a record which is not there
    conflicts: pa.Table  # left, right, left_id, right_id: labelled both ways, so not in `pairs`


def rows_of(ids: pa.Array | pa.ChunkedArray, collection: Collection) -> NDArray[np.int32]:
    """The row of each id, or -1."""
    rows = _rows_among(ids, collection.ids)
    if (rows < 0).any():  # two programs may compose one accent differently
        composed = (pc.utf8_normalize(texts, "NFC") for texts in (ids, collection.ids))
        rows = np.where(rows < 0, _rows_among(*composed), rows)
    return rows


def _rows_among(ids: pa.Array | pa.ChunkedArray, held: pa.Array) -> NDArray[np.int32]:
    """Only the few wanted ids go into a hash table."""
    named = np.flatnonzero(pc.is_in(held, pc.unique(ids)))
    return np.append(named, -1)[pc.index_in(ids, held.take(named)).fill_null(-1)].astype(np.int32)


def locate_labels(labels: pa.Table, sides: Sides) -> Located:
    left, right = pair_ends(labels, sides)
    known = (left >= 0) & (right >= 0)
    said = conformed(labels, LABELS)
    given = pair_table(left, right, **{name: said[name] for name in LABELS.names[2:]})
    # That a record matches itself says nothing. That it does not is a contradiction.
    itself = (left == right) & sides.single
    given = given.filter(known & ~(itself & (given["label"].to_numpy() == 1)))

    # A pair keeps `outside` if any of its labels has it, since it counts for recall either way.
    # Next comes `audit`, which keeps it out of training.
    keys = pair_keys(given)
    precedence = pc.index_in(given["origin"], pa.array(["outside", "audit"])).fill_null(2)
    order = np.lexsort((precedence.to_numpy(), keys))
    _, first, group = np.unique(keys[order], return_index=True, return_inverse=True)
    share = np.bincount(group, given["label"].to_numpy()[order]) / np.bincount(group)
    pairs = given.take(order[first])
    torn = (share % 1 > 0) | (pc.equal(pairs["left"], pairs["right"]).to_numpy() & sides.single)
    return Located(
        pairs=pairs.filter(~torn),
        unknown=labels.filter(~known),
        conflicts=with_ids(pairs.filter(torn).select(["left", "right"]), sides),
    )


def locate_pairs(pairs_by_id: pa.Table, sides: Sides) -> pa.Table:
    """left, right for each given pair, in order. An unknown id is refused."""
    refuse_unknown_ids(pairs_by_id, sides)
    return pair_table(*pair_ends(pairs_by_id, sides))


def is_unreadable(ids: pa.ChunkedArray, collection: Collection) -> np.ndarray:
    """Such a file is a dropped record, and no mistake in the pair that names it."""
    files = pa.array([id for id, _ in collection.unreadable], pa.string())
    return np.array(pc.is_in(ids, files), bool)


def refuse_unknown_ids(pairs: pa.Table, sides: Sides) -> None:
    """The message names the pair's `place` in its file, if the table has that column."""
    for column, collection in (("left_id", sides.left), ("right_id", sides.partner)):
        absent = rows_of(pairs[column], collection) < 0
        unknown = np.flatnonzero(absent & ~is_unreadable(pairs[column], collection))
        if not len(unknown):
            continue
        first = pairs.slice(unknown[0], 1).to_pylist()[0]
        more = f" (the first of {len(unknown):,})" if len(unknown) > 1 else ""
        remedy = "Write it as it is there, with any leading zeros, or remove the row."
        if collection.ids_are_row_numbers:
            remedy = "Its ids are row numbers: name its id column with --id."
        raise InputError(
            f"{first.get('place', f'pair {unknown[0] + 1}')}: {column} {first[column]!r}{more} "
            f"is not an id in {collection.name}. {remedy}"
        )


def with_ids(pairs: pa.Table, sides: Sides) -> pa.Table:
    left, right = sides.left.ids.take(pairs["left"]), sides.partner.ids.take(pairs["right"])
    return pairs.append_column("left_id", left).append_column("right_id", right)


def pair_ends(pairs: pa.Table, sides: Sides) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """The two rows of each pair of ids. An unknown id gives -1."""
    left, right = rows_of(pairs["left_id"], sides.left), rows_of(pairs["right_id"], sides.partner)
    return (np.minimum(left, right), np.maximum(left, right)) if sides.single else (left, right)
