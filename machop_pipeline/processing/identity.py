"""Knows a record again by its content, whatever its row."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy import uint64
from numpy.typing import NDArray

from machop_pipeline.runtime.compiled import compiled
from machop_pipeline.runtime.records import Collection

# Projects store these hashes with their cluster ids, so the arithmetic here must never change.
Hashes = NDArray[np.uint64]


def text_hashes(texts: pa.Array | pa.ChunkedArray) -> Hashes:
    """0 for a text that is empty or missing."""
    parts = [np.zeros(0, np.uint64)]
    for chunk in texts.chunks if isinstance(texts, pa.ChunkedArray) else [texts]:
        if len(chunk):
            wide = chunk.cast(pa.large_string())
            _, offsets, letters = wide.buffers()
            starts = np.frombuffer(offsets, np.int64, len(wide) + 1, 8 * wide.offset)
            parts.append(_hashes(_read_only(starts), _read_only(np.frombuffer(letters, np.uint8))))
            if chunk.null_count:
                parts[-1] *= np.asarray(chunk.is_valid())
    return np.concatenate(parts)


def content_keys(records: Collection) -> Hashes:
    """Blind to ids, column order and empty cells. Exact copies have the same key."""
    keys = np.zeros(len(records), np.uint64)
    names = text_hashes(pa.array(records.attributes.column_names, pa.string()))
    for name, column in zip(names, records.attributes.columns, strict=True):
        hashes = text_hashes(column)
        keys += mixed(hashes ^ name) * (hashes != 0)
    return keys if records.nested is None else keys + text_hashes(records.nested)


def told_apart(keys: Hashes) -> Hashes:
    """The second and later holders of a key get keys of their own."""
    order = np.argsort(keys, kind="stable")
    places = np.arange(len(keys), dtype=np.uint64)
    is_first = np.append(True, keys[order][1:] != keys[order][:-1])[: len(keys)]
    copy = np.empty_like(keys)
    copy[order] = places - np.maximum.accumulate(places * is_first)
    return keys + mixed(copy)


def places_of(wanted: NDArray, among: NDArray) -> NDArray[np.int32]:
    """Where each key first stands in `among`, or -1."""
    return np.array(pc.index_in(pa.array(wanted), pa.array(among)).fill_null(-1), np.int32)


def mixed(keys: Hashes) -> Hashes:
    keys = (keys ^ keys >> uint64(32)) * uint64(0xD6E8FEB86659FD93)
    return (keys ^ keys >> uint64(29)) * uint64(0x9E3779B97F4A7C15)


def _read_only(array: NDArray) -> NDArray:
    """Arrow's buffers are writable or not, and the kernel would be compiled for each."""
    array.flags.writeable = False
    return array


@compiled
def _hashes(offsets: NDArray, letters: NDArray) -> Hashes:
    """FNV-1a."""
    hashes = np.zeros(len(offsets) - 1, np.uint64)
    for row in range(len(hashes)):
        if offsets[row] < offsets[row + 1]:
            value = uint64(0xCBF29CE484222325)
            for place in range(uint64(offsets[row]), uint64(offsets[row + 1])):
                value = (value ^ uint64(letters[place])) * uint64(0x100000001B3)
            hashes[row] = value
    return hashes
