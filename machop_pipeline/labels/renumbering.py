"""Works out which records an edited label file means, when row numbers have shifted under it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from machop_pipeline.labels.anchors import Anchors, are_gone
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.label_store import STORED, Pair, pair_of

Row = dict[str, Any]


def anchor_rows(
    typed: list[Row],
    seen: list[Row],
    standing: Mapping[Pair, Sequence[tuple[int, str]]],
    anchors: Anchors,
    task: str,
) -> list[Row]:
    """The file's rows, each with its form for the store as `stored`. `seen` is the last result.

    The file may have been renumbered along with its input, or still use the old numbers. Where it
    is not plainly one or the other, it is refused.
    """
    today = _anchored(typed, anchors)
    shifted = [
        row
        for row, now in zip(seen, _anchored(seen, anchors), strict=True)
        if pair_of(now) != pair_of(row["stored"])
    ]
    gone = is_gone([row["stored"] for row in shifted], anchors)
    moved = [
        row
        for row, absent in zip(shifted, gone, strict=True)
        if not absent and pair_of(row["stored"]) in standing
    ]
    labels = {pair_of(row): row["label"] for row in today}
    old_numbers, numbers = ({pair_of(row) for row in rows} for rows in (seen, typed))
    has_moved_pairs = all(pair_of(row["stored"]) in labels for row in moved)
    has_their_labels = all(
        labels.get(pair := pair_of(row["stored"])) in (row["label"], standing[pair][0][0])
        for row in moved
    )

    if not typed or has_moved_pairs and (has_their_labels or not numbers <= old_numbers):
        # A row left over from a record that is gone must not pass to the one that has its number.
        known = {pair_of(row["stored"]) for row in seen}
        taken_over = {
            pair_of(r) for r, now in zip(typed, today, strict=True) if pair_of(now) in known
        }
        held = [
            row
            for row, absent in zip(shifted, gone, strict=True)
            if absent and pair_of(row) not in taken_over
        ]
    elif not has_moved_pairs and {pair_of(row) for row in moved} <= numbers <= old_numbers:
        held = shifted
    else:
        raise InputError(
            f"{typed[0]['place'].rpartition(', ')[0]}: its ids are row numbers, and both it and "
            f"the records have changed, so it is unclear which records it means. If all its "
            f"numbers are today's, use 'machop labels import {task} FILE' on it. Otherwise undo "
            f"your edit, and renumber it with 'machop labels export {task} FILE'."
        )
    earlier = {pair_of(row): row["stored"] for row in held}
    said = ("label", "origin", "chance")
    return [
        row | {"stored": earlier.get(pair_of(row), now) | {name: row[name] for name in said}}
        for row, now in zip(typed, today, strict=True)
    ]


def is_gone(stored: list[Row], anchors: Anchors) -> list[bool]:
    return are_gone(anchors.follow_stored(pa.Table.from_pylist(stored, STORED))).to_pylist()


def _anchored(rows: list[Row], anchors: Anchors) -> list[Row]:
    return anchors.anchor(pa.Table.from_pylist(rows, STORED)).to_pylist()
