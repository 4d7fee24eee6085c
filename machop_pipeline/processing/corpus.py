"""The text of both sides as integer arrays, which blocking and the features share.

Records are numbered through the left collection and on into the right one.
"""

from __future__ import annotations

import json
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from safetensors.numpy import save_file
from scipy import sparse

from machop_pipeline.processing import tokens
from machop_pipeline.processing.alignment import Column, Layout, find_layout
from machop_pipeline.processing.bags import Bags, Texts, as_bags, count_holders, rarity_of
from machop_pipeline.processing.values import distinct_values, numbers_of, telling_columns, terms_of
from machop_pipeline.runtime.arrays import map_arrays
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.records import Collection, Sides, pair_rows

_GROUPS: dict[str, Any] = {"Bags": Bags, "Texts": Texts}


@dataclass(frozen=True)
class Corpus:
    left_count: int
    single: bool
    layout: Layout
    words: Bags
    codes: Bags
    core_words: Bags  # the core is the record less its long prose
    core_grams: Bags
    core_codes: Bags
    title_words: Bags
    title_grams: Bags
    title_codes: Bags
    value_words: Bags
    record_texts: Texts
    value_texts: Texts
    word_texts: Texts
    code_texts: Texts
    gram_letters: NDArray[np.int32]
    word_hashes: NDArray[np.uint32]  # a word's name in saved models, the same in any corpus
    word_is_number: NDArray[np.bool_]
    value_numbers: NDArray[np.float64]
    titles: NDArray[np.int32]  # (records,) value numbers, -1 where empty
    cells: NDArray[np.int32]  # (records, aligned columns) likewise
    cell_rarity: NDArray[np.float32]
    # In one collection, the first record with the same values. Copies count as one record, or
    # they would make their words look common and outshine every less exact duplicate.
    originals: NDArray[np.int32]

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def column_names(self) -> list[list[str]]:
        """The left and right name of each aligned column."""
        return self.layout["aligned"]

    @property
    def right_start(self) -> int:
        return 0 if self.single else self.left_count

    @property
    def is_original(self) -> NDArray[np.bool_]:
        return self.originals == np.arange(len(self))

    def records_of(self, pairs: pa.Table) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        left, right = pair_rows(pairs)
        return left, right + np.int32(self.right_start)

    def save(self, folder: Path) -> None:
        arrays: dict[str, NDArray] = {}
        plain = {}
        for name, value in vars(self).items():
            if isinstance(value, Bags | Texts):
                arrays |= {f"{name}.{part}": array for part, array in value._asdict().items()}
            elif isinstance(value, np.ndarray):
                arrays[name] = value
            else:
                plain[name] = value
        folder.mkdir(parents=True, exist_ok=True)
        save_file(arrays, folder / "corpus.safetensors")
        (folder / "corpus.json").write_text(json.dumps(plain))

    @classmethod
    def load(cls, folder: Path) -> Corpus:
        stored: dict[str, Any] = json.loads((folder / "corpus.json").read_text())
        stored |= map_arrays(folder / "corpus.safetensors")
        for field in fields(cls):
            if kind := _GROUPS.get(str(field.type)):
                stored[field.name] = kind(*(stored.pop(f"{field.name}.{p}") for p in kind._fields))
        return cls(**stored)


def index_text(
    sides: Sides,
    *,
    join_copies: bool = True,
    uncounted: NDArray[np.bool_] | None = None,
    layout: Layout | None = None,
    keep_constants: bool = False,
) -> Corpus:
    """Records that are `uncounted` are indexed, but move no term's rarity. With another corpus's
    `layout`, the columns play the same parts as there."""
    collections = sides.collections
    count = sum(map(len, collections))
    # Arrow, SciPy and the kernels release the GIL.
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        values, columns = distinct_values(collections, pool)
        numbers = pool.submit(numbers_of, values)
        texts = pool.submit(lambda: Texts(*tokens.characters(tokens.squash(values))))
        terms = terms_of(values)
        if layout is None:
            filled = [_filled(*side) for side in zip(collections, columns, strict=True)]
            compared = telling_columns(filled, terms.value_stems, numbers.result(), keep_constants)
            layout = find_layout(compared, terms.value_words)

        def grids(names: list[list[str]]) -> list[NDArray[np.int32]]:
            return [_grid(*side) for side in zip(collections, columns, names, strict=True)]

        def holding(names: list[list[str]]) -> sparse.csr_array:
            return sparse.vstack([_holding(grid, len(values)) for grid in grids(names)], "csr")

        title_names = [[name] for name in layout["titles"]]
        cell_names = [[pair[side] for pair in layout["aligned"]] for side in range(len(columns))]
        holds_values = pool.submit(holding, layout["columns"])
        cells, title_values = np.concatenate(grids(cell_names)), holding(title_names)
        originals = np.arange(count, dtype=np.int32)
        if sides.single and join_copies:
            originals = first_copies(grids(layout["columns"])[0])
        counted = originals == np.arange(count)
        if uncounted is not None:
            counted &= ~uncounted
        record_values = holds_values.result()
        core_values = None if layout["cores"] == layout["columns"] else holding(layout["cores"])

        def gram_bags() -> list[Bags]:
            core = record_values if core_values is None else core_values
            held = [rows @ terms.value_stems @ terms.stem_grams for rows in (core, title_values)]
            rarity = rarity_of(_holders(held[0], counted), counted.sum())
            return [as_bags(rows, rarity) for rows in held]

        grams = pool.submit(gram_bags)
        texts_of_records = pool.submit(lambda: _joined(texts.result(), record_values))
        cell_rarity = pool.submit(rarity_of_cells, cells, counted)
        words, codes = (
            _Ranking(record_values, value_terms, counted)
            for value_terms in (terms.value_words, terms.value_codes)
        )
        ranked_words = terms.words.take(words.order)
        return Corpus(
            left_count=len(sides.left),
            single=sides.single,
            layout=layout,
            words=words.records,
            codes=codes.records,
            core_words=words.records if core_values is None else words.held_by(core_values),
            core_codes=codes.records if core_values is None else codes.held_by(core_values),
            title_words=words.held_by(title_values),
            title_codes=codes.held_by(title_values),
            value_words=words.bags(terms.value_words),
            word_texts=Texts(*tokens.characters(ranked_words)),
            code_texts=Texts(*tokens.characters(terms.codes.take(codes.order))),
            gram_letters=terms.grams,
            word_hashes=np.fromiter(
                map(zlib.crc32, ranked_words.cast(pa.large_binary()).to_pylist()), np.uint32
            ),
            word_is_number=np.array(
                pc.utf8_is_digit(pc.utf8_slice_codeunits(ranked_words, 0, 1)), bool
            ),
            titles=np.concatenate(grids(title_names)).ravel(),
            cells=cells,
            originals=originals,
            value_numbers=numbers.result(),
            value_texts=texts.result(),
            core_grams=grams.result()[0],
            title_grams=grams.result()[1],
            record_texts=texts_of_records.result(),
            cell_rarity=cell_rarity.result(),
        )


def _filled(collection: Collection, columns: list[Column]) -> list[Column]:
    if filled := [column for column in columns if len(column.filled)]:
        return filled
    raise InputError(f"{collection.name} holds no text to compare. Fill a column besides the id.")


def _grid(collection: Collection, columns: list[Column], names: list[str]) -> NDArray[np.int32]:
    """The named columns side by side. One that the collection lacks is empty."""
    held = {column.name: column.values for column in columns}
    grid = np.empty((len(names), len(collection)), np.int32)
    for row, name in zip(grid, names, strict=True):
        row[:] = held.get(name, -1)
    return grid.T.copy()


def _holding(grid: NDArray[np.int32], value_count: int) -> sparse.csr_array:
    """Which values each row holds."""
    filled = grid >= 0
    offsets = np.append(0, np.cumsum(np.count_nonzero(filled, axis=1)))
    offsets = offsets.astype(sparse.get_index_dtype(maxval=offsets[-1]))
    parts = np.ones(offsets[-1], bool), grid[filled], offsets
    held = sparse.csr_array(parts, shape=(len(grid), value_count))
    held.sum_duplicates()
    return held


def first_copies(grid: NDArray[np.int32]) -> NDArray[np.int32]:
    """For each record, the first with the same values. An empty record is no one's copy."""
    rows = pa.Array.from_buffers(pa.binary(grid[0].nbytes), len(grid), [None, pa.py_buffer(grid)])
    kinds = rows.dictionary_encode().indices.to_numpy()
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(kinds), prepend=-1))
    return np.where(grid.max(axis=1) < 0, np.arange(len(grid)), firsts[kinds]).astype(np.int32)


def rarity_of_cells(cells: NDArray[np.int32], counted: NDArray[np.bool_]) -> NDArray[np.float32]:
    rarity = np.empty(cells.T.shape, np.float32)
    for row, column in zip(rarity, cells.T + 1, strict=True):
        holders = np.bincount(column[counted], minlength=column.max() + 1)
        row[:] = rarity_of(np.arange(holders.max() + 1), counted.sum())[holders[column]]
    return rarity.T.copy()


def _holders(held: sparse.csr_array, counted: NDArray[np.bool_]) -> NDArray[np.int64]:
    return count_holders(as_bags(held, np.empty(held.shape[1], np.float32)), counted)


class _Ranking:
    """Renumbers one kind of term from the rarest, going by the records that hold it."""

    def __init__(
        self, record_values: sparse.csr_array, value_terms: sparse.csr_array, counted: NDArray
    ) -> None:
        self._value_terms, record_terms = value_terms, record_values @ value_terms
        holders = _holders(record_terms, counted)
        self.order = np.argsort(holders, kind="stable")
        self._numbers = np.argsort(self.order).astype(np.int32)
        self._rarity = rarity_of(holders[self.order], counted.sum())
        self.records = self.bags(record_terms)

    def held_by(self, values: sparse.csr_array) -> Bags:
        return self.bags(values @ self._value_terms)

    def bags(self, terms: sparse.csr_array) -> Bags:
        renumbered = sparse.csr_array(
            (terms.data, self._numbers[terms.indices], terms.indptr), shape=terms.shape
        )
        renumbered.sort_indices()
        return as_bags(renumbered, self._rarity)


def _joined(value_texts: Texts, record_values: sparse.csr_array) -> Texts:
    buffers = [None, pa.py_buffer(value_texts.offsets), pa.py_buffer(value_texts.letters)]
    values = pa.Array.from_buffers(pa.large_binary(), len(value_texts.offsets) - 1, buffers)
    _, offsets, letters = values.take(record_values.indices).buffers()
    starts = np.frombuffer(offsets, np.int64)[record_values.indptr]
    return Texts(starts, np.frombuffer(letters, np.uint8, starts[-1]).copy())
