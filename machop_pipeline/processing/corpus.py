"""The text of both sides as integer arrays, which blocking and the features share.

Records are numbered through the left collection and on into the right one.
"""

from __future__ import annotations

import json
import zlib
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file
from scipy import sparse

from machop_pipeline.processing import tokens
from machop_pipeline.processing.alignment import Column, align, choose_titles, core_columns
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.records import Collection, Sides, pair_rows

# Rarity is measured as if this many other records were there, so tiny tables behave.
_IMAGINED_RECORDS = 20
_NUMBER = r"^[^\pL\pN-]{0,3}(?P<number>-?\d+(?:\.\d+)?)[^\pN]{0,4}$"
_CODE = r"\d.{4}|.\d.{3}|..\d..|...\d.|....\d|\pL\d..|.\pL\d.|..\pL\d"


class Bags(NamedTuple):
    """A set of terms for each row. Terms are numbered and sorted from the rarest."""

    offsets: NDArray[np.int64]
    terms: NDArray[np.int32]
    rarity: NDArray[np.float32]  # 1 for a term that two records hold, near 0 for one in all


class Texts(NamedTuple):
    offsets: NDArray[np.int64]
    letters: NDArray[np.uint8]


_GROUPS: dict[str, Any] = {"Bags": Bags, "Texts": Texts}


@dataclass(frozen=True)
class Corpus:
    left_count: int
    single: bool
    column_names: list[list[str]]  # the left and right name of each aligned column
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
        stored |= load_file(folder / "corpus.safetensors")
        for field in fields(cls):
            if kind := _GROUPS.get(str(field.type)):
                stored[field.name] = kind(*(stored.pop(f"{field.name}.{p}") for p in kind._fields))
        return cls(**stored)


def index_text(
    sides: Sides, *, join_copies: bool = True, uncounted: NDArray[np.bool_] | None = None
) -> Corpus:
    """Records that are `uncounted` are indexed, but move no term's rarity."""
    collections = [sides.left] if sides.right is None else [sides.left, sides.right]
    values, columns = _distinct_values(collections)
    value_chunks, chunks = tokens.split(values)
    chunk_words, words = tokens.split(tokens.spell_out(chunks))
    squashed = tokens.squash(chunks).dictionary_encode()
    value_stems = value_chunks @ tokens.incidence(
        np.arange(len(chunks)), squashed.indices.to_numpy(), (len(chunks), len(squashed.dictionary))
    )
    value_words = value_chunks @ chunk_words
    stem_grams = tokens.trigrams(squashed.dictionary)
    is_code = pc.match_substring_regex(squashed.dictionary, _CODE)
    value_codes = value_stems[:, np.flatnonzero(is_code)]
    numbers = pc.struct_field(pc.extract_regex(values, _NUMBER), "number").cast(pa.float64())
    value_numbers = np.array(numbers.to_numpy(zero_copy_only=False))

    columns = _without_keys(columns, value_stems, value_numbers)
    left, right = columns[0], columns[-1]
    aligned = align(left, right, value_words)
    count = sum(map(len, collections))

    def stacked(pair: tuple[Column, Column]) -> NDArray[np.int32]:
        return np.concatenate([column.values for column in pair[: len(collections)]])

    title_columns = choose_titles(left, right, aligned, value_words)
    titles = stacked(title_columns)
    cores = [core_columns(s, t, value_words) for s, t in zip(columns, title_columns, strict=False)]
    cells = np.array([stacked(pair) for pair in aligned], np.int32).reshape(-1, count)
    record_values, core_values = (
        sparse.vstack([_holding([column.values for column in side], len(values)) for side in kept])
        for kept in (columns, cores)
    )
    title_values = _holding([titles], len(values))
    originals = np.arange(count, dtype=np.int32)
    if sides.single and join_copies:
        originals = _first_copies(left)
    counted = originals == np.arange(count)
    if uncounted is not None:
        counted &= ~uncounted
    word_ranking = _Ranking(record_values @ value_words, counted)
    gram_ranking = _Ranking(core_values @ value_stems @ stem_grams, counted)
    code_ranking = _Ranking(record_values @ value_codes, counted)
    words = words.take(word_ranking.order)
    value_texts = Texts(*tokens.characters(tokens.squash(values)))
    return Corpus(
        left_count=len(sides.left),
        single=sides.single,
        column_names=[[one.name, other.name] for one, other in aligned],
        words=word_ranking.records,
        codes=code_ranking.records,
        core_words=word_ranking.bags(core_values @ value_words),
        core_grams=gram_ranking.records,
        core_codes=code_ranking.bags(core_values @ value_codes),
        title_words=word_ranking.bags(title_values @ value_words),
        title_grams=gram_ranking.bags(title_values @ value_stems @ stem_grams),
        title_codes=code_ranking.bags(title_values @ value_codes),
        value_words=word_ranking.bags(value_words),
        record_texts=_joined(value_texts, record_values),
        value_texts=value_texts,
        word_texts=Texts(*tokens.characters(words)),
        code_texts=Texts(
            *tokens.characters(squashed.dictionary.filter(is_code).take(code_ranking.order))
        ),
        word_hashes=np.array([zlib.crc32(w.encode()) for w in words.to_pylist()], np.uint32),
        word_is_number=np.array(pc.utf8_is_digit(pc.utf8_slice_codeunits(words, 0, 1)), bool),
        value_numbers=value_numbers,
        titles=titles,
        cells=np.ascontiguousarray(cells.T),
        cell_rarity=np.array(
            [_rarity(np.bincount(c[counted] + 1), counted.sum())[c + 1] for c in cells], np.float32
        )
        .reshape(-1, count)
        .T.copy(),
        originals=originals,
    )


def _first_copies(columns: list[Column]) -> NDArray[np.int32]:
    """For each record, the first with the same values. An empty record is no one's copy."""
    filled = np.any([column.values >= 0 for column in columns], axis=0)
    kinds = np.where(filled, 0, np.arange(len(filled)) + 1)
    for column in columns:
        numbered = pa.array(kinds.astype(np.int64) << 32 | column.values + 1).dictionary_encode()
        kinds = numbered.indices.to_numpy()
    return np.unique(kinds, return_index=True)[1][kinds].astype(np.int32)


class _Ranking:
    """Renumbers one kind of term from the rarest, going by the records that hold it."""

    def __init__(self, record_terms: sparse.csr_array, counted: NDArray[np.bool_]) -> None:
        held = record_terms.indices[np.repeat(counted, np.diff(record_terms.indptr))]
        holders = np.bincount(held, minlength=record_terms.shape[1])
        self.order = np.argsort(holders, kind="stable")
        self._numbers = np.argsort(self.order).astype(np.int32)
        self._rarity = _rarity(holders[self.order], counted.sum())
        self.records = self.bags(record_terms)

    def bags(self, terms: sparse.csr_array) -> Bags:
        renumbered = sparse.csr_array(
            (terms.data, self._numbers[terms.indices], terms.indptr), shape=terms.shape
        )
        renumbered.sort_indices()
        offsets, numbers = renumbered.indptr.astype(np.int64), renumbered.indices.astype(np.int32)
        return Bags(offsets, numbers, self._rarity)


def _rarity(holders: NDArray, records: np.integer) -> NDArray[np.float32]:
    total = records + _IMAGINED_RECORDS
    return (np.log(total / np.maximum(holders, 2)) / np.log(total / 2)).astype(np.float32)


def _distinct_values(collections: list[Collection]) -> tuple[pa.Array, list[list[Column]]]:
    """Every distinct folded value, and the filled columns of each side as numbers into them."""
    names = [sorted(collection.attributes.column_names) for collection in collections]
    raw = [
        collection.attributes[name].cast(pa.large_string()).combine_chunks()
        for collection, side in zip(collections, names, strict=True)
        for name in side
    ]
    typed = pa.concat_arrays([pa.array([], pa.large_string()), *raw]).dictionary_encode()
    folded = tokens.fold(typed.dictionary)
    folded = pc.if_else(pc.match_substring_regex(folded, r"[\pL\pN]"), folded, None)
    distinct = folded.dictionary_encode()
    numbers = distinct.indices.take(typed.indices).fill_null(-1).to_numpy()
    pieces = iter(np.split(numbers, np.cumsum([len(column) for column in raw])))
    columns = []
    for collection, side in zip(collections, names, strict=True):
        every = [Column(name, next(pieces)) for name in side]
        columns.append([column for column in every if column.values.max(initial=-1) >= 0])
        if not columns[-1]:
            raise InputError(
                f"{collection.name} holds no text to compare. Fill a column besides the id."
            )
    return distinct.dictionary, columns


def _without_keys(
    columns: list[list[Column]], value_stems: sparse.csr_array, value_numbers: NDArray
) -> list[list[Column]]:
    """Leave out row counters and surrogate keys, which would look like strong evidence."""
    held = np.concatenate([column.values for side in columns for column in side])
    uses = np.bincount(held[held >= 0], minlength=value_stems.shape[0]) @ value_stems
    recurs = value_stems @ (uses > 1)

    def is_key(column: Column) -> bool:
        values = column.values
        if len(values) < 10 or values.min() < 0 or np.bincount(values).max() > 1:
            return False
        numbers = np.sort(value_numbers[values])
        is_counter = numbers[0] <= 1 and bool((np.diff(numbers) == 1).all())
        one_chunk = np.diff(value_stems.indptr)[values].max() == 1
        return is_counter or (len(values) >= 100 and one_chunk and not recurs[values].any())

    return [[column for column in side if not is_key(column)] or side for side in columns]


def _holding(columns: list[NDArray[np.int32]], value_count: int) -> sparse.csr_array:
    """Which values each row holds."""
    grid = np.stack(columns, axis=1)
    filled = grid >= 0
    return tokens.incidence(np.nonzero(filled)[0], grid[filled], (len(grid), value_count))


def _joined(value_texts: Texts, record_values: sparse.csr_array) -> Texts:
    buffers = [None, pa.py_buffer(value_texts.offsets), pa.py_buffer(value_texts.letters)]
    values = pa.Array.from_buffers(pa.large_binary(), len(value_texts.offsets) - 1, buffers)
    _, offsets, letters = values.take(record_values.indices).buffers()
    starts = np.frombuffer(offsets, np.int64)[record_values.indptr]
    return Texts(starts, np.frombuffer(letters, np.uint8, starts[-1]).copy())
