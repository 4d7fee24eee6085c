"""Ties labels to their records' content where ids are only row numbers, which shift.

Both functions take the collections as read, so that no processor setting changes a hash.
"""

from __future__ import annotations

import hashlib
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from machop_pipeline.runtime.label_store import LABELS, STORED
from machop_pipeline.runtime.records import Collection, Sides

# A label whose record is gone shows this and the hash, never a row number that is another's now.
GONE = "gone:"
_SIDES = ("left", "right")


def anchor_labels(labels: pa.Table, raw: Sides) -> pa.Table:
    """The labels with the hashes that `LabelStore.add` keeps."""
    columns = {name: labels[name] for name in LABELS.names}
    for side, collection in (("left", raw.left), ("right", raw.partner)):
        ids = labels[f"{side}_id"]
        gone = pc.if_else(pc.starts_with(ids, GONE), pc.utf8_slice_codeunits(ids, len(GONE)), None)
        hashes = pa.nulls(len(ids), pa.string())
        if collection.ids_are_row_numbers:
            held = record_hashes(collection).take(pc.index_in(ids, collection.ids))
            hashes = pc.coalesce(held, gone)
        columns[f"{side}_hash"] = hashes
    if raw.single:  # one way round, so that a later label replaces an earlier one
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


def follow_records(stored: pa.Table, raw: Sides) -> pa.Table:
    """left_id, right_id, label, origin for `LabelStore.current`, with today's ids."""
    columns = {name: stored[name] for name in LABELS.names}
    for side, collection in (("left", raw.left), ("right", raw.partner)):
        hashes = stored[f"{side}_hash"]
        if hashes.null_count < len(hashes):
            found = collection.ids.take(pc.index_in(hashes, record_hashes(collection)))
            gone = pc.binary_join_element_wise(GONE, hashes, "")
            columns[f"{side}_id"] = pc.coalesce(found, gone, stored[f"{side}_id"])
    return pa.table(columns).cast(LABELS)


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
