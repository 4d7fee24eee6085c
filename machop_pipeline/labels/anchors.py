"""Ties labels to their records' content where ids are only row numbers, which shift."""

from __future__ import annotations

import hashlib
from collections import Counter
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from machop_pipeline.runtime.label_store import LABELS, STORED, conformed
from machop_pipeline.runtime.records import Collection, Sides

# A label whose record is gone shows this and the hash, never a row number that is another's now.
GONE = "gone:"
# In place of a hash: the id is a real one, and never to be read as a row number.
BY_ID = ""
_LAPSED = f"{GONE}id:"  # before a real id, in a collection that has lost its id column
_GONE_HASH = rf"^{GONE}[0-9a-f]{{24}}-\d+$"
_SIDES = ("left", "right")


@dataclass(frozen=True)
class Anchors:
    """`raw` is the collections as read, so that no processor setting changes a hash."""

    raw: Sides
    _hashes: dict[int, pa.Array] = field(default_factory=dict, init=False, repr=False)

    def anchor(self, labels: pa.Table) -> pa.Table:
        """The labels as the store keeps them. A hash that they already carry holds."""
        columns = self._with_hashes(labels)
        if self.raw.single:  # one way round, so that a later label replaces an earlier one
            left, right = (pc.coalesce(columns[f"{s}_hash"], columns[f"{s}_id"]) for s in _SIDES)
            turned = pc.greater(left, right)
            columns |= {
                f"{side}_{part}": pc.if_else(
                    turned, columns[f"{other}_{part}"], columns[f"{side}_{part}"]
                )
                for side, other in (_SIDES, _SIDES[::-1])
                for part in ("id", "hash")
            }
        return pa.table(columns).cast(STORED)

    def follow(self, labels: pa.Table) -> pa.Table:
        """The labels with today's id for each record that they name by a hash."""
        stored = conformed(labels, STORED)
        columns = {name: stored[name] for name in LABELS.names}
        for side, collection in self._sides():
            ids, hashes = stored[f"{side}_id"], stored[f"{side}_hash"]
            if collection.ids_are_row_numbers:
                is_lapsed = pc.and_not(pc.equal(hashes, BY_ID), pc.starts_with(ids, GONE))
                lapsed = pc.binary_join_element_wise(_LAPSED, ids, "")
                ids = pc.if_else(is_lapsed.fill_null(False), lapsed, ids)
            else:
                ids = _restored(ids)
            columns[f"{side}_id"] = ids
            hashes = pc.coalesce(_real(hashes), _gone_hashes(ids))
            if hashes.null_count < len(hashes):
                found = collection.ids.take(pc.index_in(hashes, self._hashes_of(collection)))
                gone = pc.binary_join_element_wise(GONE, hashes, "")
                columns[f"{side}_id"] = pc.coalesce(found, gone, ids)
        return pa.table(columns).cast(LABELS)

    def follow_stored(self, stored: pa.Table) -> pa.Table:
        """As `follow`, for rows of the store, where a row number never lacks its hash."""
        columns = dict(zip(STORED.names, conformed(stored, STORED).columns, strict=True))
        hashes = {name: columns[name].fill_null(BY_ID) for name in ("left_hash", "right_hash")}
        return self.follow(pa.table(columns | hashes))

    def file_columns(self, pairs: pa.Table) -> dict[str, pa.ChunkedArray]:
        """The columns that let a file of these pairs outlive a change of row numbers.

        Each cell repeats its id, so that it lapses if someone types another id in that row.
        """
        columns = self._with_hashes(pairs)
        return {
            f"{side}_anchor": pc.binary_join_element_wise(
                columns[f"{side}_id"], columns[f"{side}_hash"], "@"
            )
            for side, collection in self._sides()
            if collection.ids_are_row_numbers
        }

    def _with_hashes(self, labels: pa.Table) -> dict[str, pa.ChunkedArray]:
        columns = dict(zip(STORED.names, conformed(labels, STORED).columns, strict=True))
        for side, collection in self._sides():
            ids, name = columns[f"{side}_id"], f"{side}_hash"
            if collection.ids_are_row_numbers and len(ids):
                held = self._hashes_of(collection).take(pc.index_in(ids, collection.ids))
                columns[name] = pc.coalesce(columns[name], held)
            columns[name] = pc.coalesce(_real(columns[name]), _gone_hashes(ids))
            columns[f"{side}_id"] = _restored(ids)
        return columns

    def _sides(self) -> list[tuple[str, Collection]]:
        return [("left", self.raw.left), ("right", self.raw.partner)]

    def _hashes_of(self, collection: Collection) -> pa.Array:
        if id(collection) not in self._hashes:
            self._hashes[id(collection)] = record_hashes(collection)
        return self._hashes[id(collection)]


def are_gone(followed: pa.Table) -> pa.ChunkedArray:
    """Which of the labels from `Anchors.follow` have lost a record."""
    ends = (followed[f"{side}_id"] for side in _SIDES)
    return pc.or_(*(pc.match_substring_regex(ids, f"^{_LAPSED}|{_GONE_HASH}") for ids in ends))


def _restored(ids: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring_regex(ids, f"^{_LAPSED}", "")


def _real(hashes: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(pc.equal(hashes, BY_ID), None, hashes)


def _gone_hashes(ids: pa.ChunkedArray) -> pa.ChunkedArray:
    gone = pc.match_substring_regex(ids, _GONE_HASH)
    return pc.if_else(gone, pc.utf8_slice_codeunits(ids, len(GONE)), None)


def record_hashes(collection: Collection) -> pa.Array:
    """Blind to column order, empty columns and outer spaces. Exact copies are numbered."""
    parts = []
    for name in sorted(collection.attributes.column_names, key=str.casefold):
        values = pc.utf8_trim_whitespace(pc.utf8_normalize(collection.attributes[name], "NFC"))
        named = pc.binary_join_element_wise(name.casefold(), values, "", "\x1f")
        parts.append(pc.if_else(pc.equal(values, ""), "", named).fill_null(""))
    copies: Counter[str] = Counter()
    hashes = []
    for content in pc.binary_join_element_wise(*parts, "").cast(pa.binary()).to_pylist():
        digest = hashlib.blake2b(content, digest_size=12).hexdigest()
        copies[digest] += 1
        hashes.append(f"{digest}-{copies[digest]}")
    return pa.array(hashes, pa.string())
