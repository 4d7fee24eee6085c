"""Lends a large corpus's rarities to a small one, which could not measure them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from machop_pipeline.processing.bags import Bags, text_keys
from machop_pipeline.processing.corpus import Corpus

_BAGS = {
    "words": ("words", "core_words", "title_words", "value_words"),
    "codes": ("codes", "core_codes", "title_codes"),
    "core_grams": ("core_grams", "title_grams"),
}


class Rarities:
    def __init__(self, corpus: Corpus) -> None:
        names = _term_names(corpus)
        self._terms = {kind: _Known(names[kind], getattr(corpus, kind).rarity) for kind in _BAGS}
        values = text_keys(corpus.value_texts)
        self._cells = []
        for column, rarity in zip(corpus.cells.T, corpus.cell_rarity.T, strict=True):
            by_value = np.zeros(len(values) + 1, np.float32)
            by_value[column] = rarity
            held = np.flatnonzero((by_value[:-1] > 0) & (by_value[:-1] < 1))
            self._cells.append(_Known(values[held], by_value[held]))

    def lend(self, corpus: Corpus) -> Corpus:
        """`corpus` must have the large one's layout."""
        changed: dict[str, Any] = {}
        for kind, names in _term_names(corpus).items():
            rarity = self._terms[kind].rarity(names)
            changed |= {name: _rarest_first(getattr(corpus, name), rarity) for name in _BAGS[kind]}
        values = np.append(text_keys(corpus.value_texts), np.uint64(0))
        cell_rarity = np.empty_like(corpus.cell_rarity)
        for place, known in enumerate(self._cells):
            cell_rarity[:, place] = known.rarity(values[corpus.cells[:, place]])
        return replace(corpus, cell_rarity=cell_rarity, **changed)  # type: ignore[arg-type]


class _Known:
    def __init__(self, names: NDArray, rarity: NDArray[np.float32]) -> None:
        order = np.lexsort((rarity, names))
        self._names = np.append(names[order], names.dtype.type(np.iinfo(names.dtype).max))
        self._rarity = np.append(rarity[order], np.float32(1))

    def rarity(self, names: NDArray) -> NDArray[np.float32]:
        """What was never seen is as rare as can be."""
        places = np.searchsorted(self._names, names)
        return np.where(self._names[places] == names, self._rarity[places], np.float32(1))


def _term_names(corpus: Corpus) -> dict[str, NDArray]:
    codes = text_keys(corpus.code_texts)
    return {"words": corpus.word_hashes, "codes": codes, "core_grams": corpus.gram_letters}


def _rarest_first(bags: Bags, rarity: NDArray[np.float32]) -> Bags:
    rows = np.repeat(np.arange(len(bags.offsets) - 1), np.diff(bags.offsets))
    return Bags(bags.offsets, bags.terms[np.lexsort((-rarity[bags.terms], rows))], rarity)
