"""Brings a corpus up to date, tokenizing only the records that it lacks."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy import uint64
from numpy.typing import NDArray

from machop_pipeline.processing.bags import Bags, Texts, count_holders, rarity_of, text_keys
from machop_pipeline.processing.corpus import Corpus, first_copies, index_text, rarity_of_cells
from machop_pipeline.processing.identity import content_keys, mixed, places_of
from machop_pipeline.processing.tokens import fold
from machop_pipeline.runtime.compiled import compiled
from machop_pipeline.runtime.records import Collection, Sides

# The first bags of each kind of term measure its rarity.
_BAGS = {
    "words": ("words", "core_words", "title_words", "value_words"),
    "codes": ("codes", "core_codes", "title_codes"),
    "grams": ("core_grams", "title_grams"),
}
# What has a row for each term of a kind.
_TABLES = {
    "words": ("word_texts", "word_hashes", "word_is_number"),
    "codes": ("code_texts",),
    "grams": ("gram_letters",),
    "values": ("value_texts", "value_numbers", "value_words"),
}


def extended(base: Corpus, sides: Sides, held: NDArray[np.int32]) -> Corpus:
    """The corpus of `sides`, in the base's layout. `held` is each record's number there, or -1."""
    is_added = held < 0
    is_added[0] |= not is_added.any()  # there is no corpus of no records
    ends = np.split(is_added, [len(sides.left)])
    parts = [c.take(np.flatnonzero(end)) for c, end in zip(sides.collections, ends, strict=False)]
    added = index_text(Sides(*parts), layout=base.layout)
    records = np.where(is_added, len(base) + np.cumsum(is_added) - 1, held)

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        old, new = pool.map(_term_keys, (base, added))
        numbers, rows = {}, dict.fromkeys(["record_texts", "titles", "cells"], records)
        for kind, tables in _TABLES.items():
            numbers[kind], terms = _joined_terms(old[kind], new[kind])
            rows |= dict.fromkeys(tables, terms)
        values = np.append(numbers["values"], np.int32(-1))
        renumbered: dict[str, Any] = {"titles": values[added.titles], "cells": values[added.cells]}
        for kind, names in _BAGS.items():
            rarity = getattr(base, names[0]).rarity
            for name in names:
                renumbered[name] = _renumbered(getattr(added, name), numbers[kind], rarity)
                rows.setdefault(name, records)
        added = replace(added, **renumbered)

        def gathered(name: str) -> Any:
            return _gathered(getattr(base, name), getattr(added, name), rows[name])

        found = dict(zip(rows, pool.map(gathered, rows), strict=True))
        originals = np.arange(len(held), dtype=np.int32)
        if sides.single:
            originals = _originals(sides.left, found["cells"], base.layout["columns"][0])
        counted = originals == np.arange(len(held))
        cell_rarity = pool.submit(rarity_of_cells, found["cells"], counted)
        for kind, names in _BAGS.items():
            blank = np.zeros(len(rows[_TABLES[kind][0]]), np.float32)
            holders = count_holders(found[names[0]]._replace(rarity=blank), counted)
            rarity = rarity_of(holders, counted.sum())
            found |= {name: found[name]._replace(rarity=rarity) for name in names}
        found |= {"originals": originals, "cell_rarity": cell_rarity.result()}
    return replace(base, left_count=len(sides.left), **found)


def _term_keys(corpus: Corpus) -> dict[str, NDArray]:
    words = text_keys(corpus.word_texts) + corpus.word_hashes
    # A value's text has lost its spaces and signs, which its words and its number still show.
    offsets, terms, _ = corpus.value_words
    held = np.diff(np.append(np.uint64(0), np.cumsum(words[terms]))[offsets])
    amounts = np.nan_to_num(corpus.value_numbers).view(np.uint64)
    return {
        "words": words,
        "codes": text_keys(corpus.code_texts),
        "grams": corpus.gram_letters,
        "values": text_keys(corpus.value_texts) + mixed(held + mixed(amounts)),
    }


def _joined_terms(old: NDArray, new: NDArray) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
    """Each new term's number among all, and all as rows of the old followed by the new."""
    # The few new terms make the hash table, which the many old ones only pass through.
    places, numbers = places_of(old, new), np.full(len(new), -1, np.int32)
    shared = np.flatnonzero(places >= 0)[::-1]
    numbers[places[shared]] = shared
    unknown = np.flatnonzero(numbers < 0)
    numbers[unknown] = len(old) + np.arange(len(unknown))
    return numbers, np.append(np.arange(len(old)), len(old) + unknown)


def _renumbered(bags: Bags, numbers: NDArray[np.int32], known: NDArray[np.float32]) -> Bags:
    terms = numbers[bags.terms]
    rarity = np.append(known, 1)[terms.clip(max=len(known))]
    rows = np.repeat(np.arange(len(bags.offsets) - 1), np.diff(bags.offsets))
    return bags._replace(terms=terms[np.argsort(2 * rows - rarity, kind="stable")])


def _gathered(old: Any, new: Any, rows: NDArray) -> Any:
    if isinstance(old, Bags | Texts):
        return type(old)(*_take_runs(old[0], old[1], new[0], new[1], rows.astype(int)), *old[2:])
    return np.concatenate([old, new]).take(rows, axis=0)


@compiled
def _take_runs(
    offsets: NDArray, items: NDArray, more_offsets: NDArray, more: NDArray, rows: NDArray
) -> tuple[NDArray, NDArray]:
    count = len(offsets) - 1
    starts, taken = np.zeros(len(rows) + 1, np.int64), np.empty(len(items) + len(more), items.dtype)
    first = 0
    while first < len(rows):
        source, bounds, row = items, offsets, rows[first]
        if row >= count:
            source, bounds, row = more, more_offsets, row - count
        length = 1
        while first + length < len(rows) and rows[first + length] == rows[first] + length != count:
            length += 1
        begin, to = bounds[row], starts[first]
        for step in range(1, length + 1):
            starts[first + step] = to + bounds[row + step] - begin
        for place in range(uint64(bounds[row + length] - begin)):
            taken[uint64(to) + place] = source[uint64(begin) + place]
        first += length
    return starts, taken[: starts[-1]]


def _originals(records: Collection, cells: NDArray, columns: list[str]) -> NDArray[np.int32]:
    """Equal cells only suggest a copy, since they leave out signs and the least telling columns."""
    originals = first_copies(cells)
    suspects = np.flatnonzero(np.bincount(originals)[originals] > 1)
    alike = records.take(suspects)
    folded = {name: fold(alike.attributes[name].combine_chunks()) for name in columns}
    keys = content_keys(replace(alike, attributes=pa.table(folded), nested=None))
    originals[suspects] = suspects[places_of(keys, keys)]
    return originals
