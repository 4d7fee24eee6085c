"""Gives each cluster one record, made of its members' values as they were typed."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from machop_pipeline.processing.identity import places_of, text_hashes
from machop_pipeline.processing.tokens import fold
from machop_pipeline.runtime.compiled import compiled
from machop_pipeline.runtime.records import Collection, Sides

_Names = list[str | None]  # a column's name on each side


def merge_records(
    raw: Sides, processed: Sides, clustered: pa.Table, aligned: list[list[str]]
) -> pa.Table:
    """cluster, records, then each attribute beside the record that it came from.

    `clustered` is side, id, cluster, row, sorted by cluster. The value that most members agree
    on wins, whatever its case and spelling of dates or numbers. Then comes the longer value, and
    then its most usual spelling.
    """
    typed_sides, clean_sides = raw.collections, processed.collections
    on_right = np.asarray(pc.equal(clustered["side"], "right"))
    typed_rows = raw_rows(clustered, raw)
    clean_rows = np.asarray(clustered["row"]) + on_right * len(processed.left)
    clean_rows[np.asarray(clustered["row"]) < 0] = -1
    clusters = np.asarray(clustered["cluster"])
    starts = np.append(np.flatnonzero(np.diff(clusters, prepend=-1)), len(clusters))
    sources = clustered["id"].combine_chunks()
    if not raw.single:
        sources = pc.binary_join_element_wise(clustered["side"].combine_chunks(), sources, ":")

    def merged(names: _Names) -> list[pa.Array]:
        typed = _stacked(typed_sides, names)
        spellings, typed_lengths = _described(typed, typed_rows)
        values, lengths = _described(fold(_stacked(clean_sides, names)), clean_rows)
        if not lengths.any():  # a processor has renamed or removed the column
            values, lengths = spellings, typed_lengths
        winners = _winners(starts, values, lengths, spellings, typed_lengths)
        empty = winners < 0
        chosen = typed.take(pa.array(typed_rows[winners], mask=empty))
        return [chosen, sources.take(pa.array(winners, mask=empty))]

    table = {"cluster": clusters[starts[:-1]], "records": np.diff(starts)}
    joined = _joined_columns(typed_sides, aligned)
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        for names, (chosen, source) in zip(joined, pool.map(merged, joined), strict=True):
            name = next(name for name in names if name is not None)
            while name in table or f"{name}_source" in table:
                name += "_"
            table |= {name: chosen, f"{name}_source": source}
    return pa.table(table)


def raw_rows(clustered: pa.Table, raw: Sides) -> NDArray[np.int32]:
    """Each record's place, through the left collection and on into the right. -1 if unreadable."""
    held = [text_hashes(side.ids) + np.uint64(n) for n, side in enumerate(raw.collections)]
    return places_of(id_keys(clustered), np.concatenate(held))


def id_keys(clustered: pa.Table) -> NDArray[np.uint64]:
    return text_hashes(clustered["id"]) + np.asarray(pc.equal(clustered["side"], "right"))


def _joined_columns(sides: list[Collection], aligned: list[list[str]]) -> list[_Names]:
    """The left columns, each with its right one, and then the other right columns."""
    left, right = sides[0].attributes.column_names, sides[-1].attributes.column_names
    if len(sides) == 1:
        return [[name] for name in left]
    partners = {one: other for one, other in aligned if one in left and other in right}
    free = [name for name in right if name not in partners.values()]
    partners = {name: name for name in left if name in free} | partners
    alone: list[_Names] = [[None, name] for name in right if name not in partners.values()]
    return [*([name, partners.get(name)] for name in left), *alone]


def _stacked(sides: list[Collection], names: _Names) -> pa.Array:
    chunks: list[pa.Array] = []
    for side, name in zip(sides, names, strict=True):
        held = name in side.attributes.column_names
        chunks += side.attributes[name].chunks if held else [pa.nulls(len(side))]
    chunks = [chunk.cast(pa.large_string()) for chunk in chunks]
    return chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)


def _described(texts: pa.Array, rows: NDArray) -> tuple[NDArray, NDArray]:
    """The hash and the length of those rows. Row -1 is empty."""
    lengths = np.append(pc.binary_length(texts).fill_null(0), 0)
    return np.append(text_hashes(texts), np.uint64(0))[rows], lengths[rows]


@compiled
def _winners(
    starts: NDArray, values: NDArray, lengths: NDArray, spellings: NDArray, typed_lengths: NDArray
) -> NDArray[np.int64]:
    agreeing, alike = _holders(starts, values), _holders(starts, spellings)
    winners = np.full(len(starts) - 1, -1)
    for cluster in range(len(winners)):
        best = 0, 0, 0, 0, np.uint64(0)
        for row in range(starts[cluster], starts[cluster + 1]):
            # The hash settles the last ties, which the order of the rows must not.
            merit = agreeing[row], lengths[row], alike[row], -typed_lengths[row], spellings[row]
            if spellings[row] and merit > best:
                winners[cluster], best = row, merit
    return winners


@compiled
def _holders(starts: NDArray, keys: NDArray) -> NDArray[np.int64]:
    """How many rows of its cluster have each row's key. 0 for the key 0."""
    counts, slots = np.zeros(len(keys), np.int64), np.zeros(len(keys), np.int64)
    held, tally = np.zeros(4 * len(keys), np.uint64), np.zeros(4 * len(keys), np.int64)
    for cluster in range(len(starts) - 1):
        rows, size = range(starts[cluster], starts[cluster + 1]), 2
        while size < 2 * (starts[cluster + 1] - starts[cluster]):
            size *= 2
        for row in rows:
            slot = np.int64(keys[row] >> np.uint64(20)) & size - 1
            while tally[slot] and held[slot] != keys[row]:
                slot = (slot + 1) & size - 1
            held[slot], slots[row] = keys[row], slot
            tally[slot] += 1
        for row in rows:
            counts[row] = tally[slots[row]] if keys[row] else 0
        for row in rows:
            tally[slots[row]] = 0
    return counts
