"""Finds records by id or by parts of words, with no help from blocking."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from machop_pipeline.processing.tokens import fold
from machop_pipeline.runtime.records import Collection

MOST_WORDS = 16


@dataclass(frozen=True)
class Finder:
    records: Collection

    def rows(self, query: str) -> NDArray[np.intp]:
        """The records that hold any of the words, best first. Rare words count most."""
        scores = np.zeros(len(self.records))
        for word in set(_plain(pa.array([query]))[0].as_py().split()[:MOST_WORDS]):
            found = pc.match_substring(self._texts, word).to_numpy(zero_copy_only=False)
            scores += found * np.log1p(len(found) / max(found.sum(), 1))
        scores[np.asarray(pc.equal(self.records.ids, query.strip()))] = np.inf
        rows = np.flatnonzero(scores)
        return rows[np.argsort(-scores[rows], kind="stable")]

    def places(self, query: str) -> NDArray[np.float64]:
        """Each record's place among `rows`, or infinity."""
        rows, places = self.rows(query), np.full(len(self.records), np.inf)
        places[rows] = np.arange(len(rows))
        return places

    @cached_property
    def _texts(self) -> pa.Array:
        columns = (column.cast(pa.string()) for column in self.records.attributes.columns)
        joined = pc.binary_join_element_wise(*columns, " ", null_handling="replace")
        return _plain(joined.combine_chunks())


def _plain(texts: pa.Array) -> pa.Array:
    """Without punctuation, so that KX-TS500 finds KXTS500."""
    return pc.replace_substring_regex(fold(texts), r"[^\pL\pM\pN\s]+", "")
