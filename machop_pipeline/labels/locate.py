"""Turns ids into rows of the processed collections, and back."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.records import Collection, Sides, pair_keys, pair_table


@dataclass(frozen=True)
class Located:
    pairs: pa.Table  # left, right, label, origin: each pair once, sorted
    unknown: pa.Table  # the given rows that name a record which is not there
    conflicts: pa.Table  # left, right, left_id, right_id: labelled both ways, so not in `pairs`


def rows_of(ids: pa.Array | pa.ChunkedArray, collection: Collection) -> NDArray[np.int32]:
    """The row of each id, or -1."""
    rows = pc.index_in(ids, collection.ids)
    if rows.null_count:  # two programs may compose one accent differently
        wanted, held = (pc.utf8_normalize(texts, "NFC") for texts in (ids, collection.ids))
        rows = pc.coalesce(rows, pc.index_in(wanted, held))
    return np.array(rows.fill_null(-1), np.int32)


def locate_labels(labels: pa.Table, sides: Sides) -> Located:
    left, right = _ends(labels, sides)
    known = (left >= 0) & (right >= 0)
    given = pair_table(left, right, label=labels["label"].cast(pa.int8()), origin=labels["origin"])
    # That a record matches itself says nothing. That it does not is a contradiction.
    itself = (left == right) & sides.single
    given = given.filter(known & ~(itself & (given["label"].to_numpy() == 1)))

    # A pair keeps `outside` if any of its labels has it, since it counts for recall either way.
    keys = pair_keys(given)
    order = np.lexsort((pc.not_equal(given["origin"], "outside").to_numpy(), keys))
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
    left, right = _ends(pairs_by_id, sides)
    for row in np.flatnonzero((left < 0) | (right < 0))[:1]:
        for column, collection in (("left_id", sides.left), ("right_id", sides.partner)):
            if rows_of(pairs_by_id[column].slice(row, 1), collection)[0] < 0:
                raise InputError(
                    f"pair {row + 1}: {column} {pairs_by_id[column][row].as_py()!r} is not an id "
                    f"in {collection.name}. Write it as it is there, or remove the row."
                )
    return pair_table(left, right)


def with_ids(pairs: pa.Table, sides: Sides) -> pa.Table:
    left, right = sides.left.ids.take(pairs["left"]), sides.partner.ids.take(pairs["right"])
    return pairs.append_column("left_id", left).append_column("right_id", right)


def _ends(pairs: pa.Table, sides: Sides) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    left, right = rows_of(pairs["left_id"], sides.left), rows_of(pairs["right_id"], sides.partner)
    return (np.minimum(left, right), np.maximum(left, right)) if sides.single else (left, right)
