"""Moves stored labels to the names that their records have today."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter

import pyarrow as pa

from machop_pipeline.labels.anchors import BY_ID, Anchors, record_hashes
from machop_pipeline.labels.renumbering import Row
from machop_pipeline.processing.successors import Edition, successors
from machop_pipeline.runtime.label_store import STORED, LabelStore, pair_of
from machop_pipeline.runtime.records import Collection


class Renaming:
    def __init__(self, editions: Sequence[tuple[Edition, Edition]], anchors: Anchors) -> None:
        """`editions` is each collection as it was and as it is, and `anchors` is today's."""
        self._anchors, self._new_ids = anchors, [_new_ids(*both) for both in editions]

    def __bool__(self) -> bool:
        return any(self._new_ids)

    def renamed(self, stored: list[Row]) -> list[Row]:
        rows = [dict(row) for row in stored]
        for row in rows:
            ends = zip(("left", "right"), pair_of(row), (0, -1), strict=True)
            for side, name, collection in ends:
                if new_id := self._new_ids[collection].get(name):
                    row |= {f"{side}_id": new_id, f"{side}_hash": None}
                elif not row[f"{side}_hash"]:
                    row[f"{side}_hash"] = BY_ID
        return self._anchors.anchor(pa.Table.from_pylist(rows, STORED)).to_pylist()

    def apply(self, store: LabelStore, task: str) -> None:
        """A label that was given under the new names is the later one, and stands."""
        author_of = itemgetter("author")
        standing = sorted(store.latest(task).to_pylist(), key=author_of)
        taken = set(map(pair_of, standing))
        for author, own in groupby(standing, author_of):
            rows = list(own)
            both = zip(rows, self.renamed(rows), strict=True)
            moved = [(old, new) for old, new in both if pair_of(old) != pair_of(new)]
            batch = [old | {"label": None} for old, _ in moved]
            batch += [new for _, new in moved if pair_of(new) not in taken]
            store.add(task, pa.Table.from_pylist(batch, STORED), author=author)


def _new_ids(then: Edition, now: Edition) -> dict[str, str]:
    """By the name that the store has."""
    if not (found := successors(then, now, _names)):
        return {}
    return dict(zip(found.old_names.to_pylist(), found.new_ids.to_pylist(), strict=True))


def _names(records: Collection) -> pa.Array:
    return record_hashes(records) if records.ids_are_row_numbers else records.ids.cast(pa.string())
