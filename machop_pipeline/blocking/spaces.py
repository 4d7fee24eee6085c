"""Records as vectors with a sparse part, for their terms, and a dense one, for their meaning."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from machop_pipeline.runtime.compiled import compiled

_TERM_SHARE = 0.45
_RIVALRY, _TEMPERATURE = 0.5, 0.1
# A term that this share of the records holds is multiplied faster as a dense column.
_COMMON = 0.1
_MOST_DENSE_CELLS = 40_000_000


@dataclass(frozen=True)
class Space:
    terms: sparse.csr_array
    meanings: NDArray[np.float32]

    @classmethod
    def blend(cls, terms: sparse.csr_array, meanings: NDArray) -> Space:
        """Of two kinds of unit vector."""
        return cls(terms * _TERM_SHARE**0.5, meanings * (1 - _TERM_SHARE) ** 0.5)

    def __len__(self) -> int:
        return len(self.meanings)

    def __getitem__(self, records: NDArray) -> Space:
        return Space(self.terms[records], self.meanings[records])

    def paired(self, a: NDArray, b: NDArray) -> NDArray[np.float32]:
        """The similarity of each record of `a` to the one beside it in `b`."""
        terms, spread = self.terms, np.zeros(self.terms.shape[1], np.float32)
        shared = _shared_weight(terms.indptr, terms.indices, terms.data, a, b, spread)
        return shared + np.einsum("ij,ij->i", self.meanings[a], self.meanings[b])

    def mixed(self, mixing: sparse.csr_array) -> Space:
        """Weighted sums of these records, each of length 1."""
        terms, meanings = mixing @ self.terms, mixing @ self.meanings
        lengths = np.sqrt(_squares(terms) + (meanings**2).sum(axis=1)).clip(1e-6)
        terms.data /= np.repeat(lengths, np.diff(terms.indptr))
        return Space(terms, meanings / lengths[:, None])


class Targets:
    """Records laid out to be compared with many others."""

    def __init__(self, space: Space) -> None:
        terms = space.terms
        holders = np.bincount(terms.indices, minlength=terms.shape[1])
        common = np.flatnonzero(holders > max(_COMMON * len(space), 1))
        most_held = np.argsort(-holders[common], kind="stable")[: _MOST_DENSE_CELLS // len(space)]
        self._common = np.sort(common[most_held])
        self._dense = self._dense_part(space).T
        holders[self._common] = 0
        self._rare = terms.T.tocsr(copy=True)
        self._rare.data *= np.repeat(holders > 0, np.diff(self._rare.indptr))
        self._rare.eliminate_zeros()

    def similarity_of(self, space: Space) -> NDArray[np.float32]:
        """(records of `space`, targets)"""
        return self._dense_part(space) @ self._dense + (space.terms @ self._rare).toarray()

    def _dense_part(self, space: Space) -> NDArray[np.float32]:
        return np.hstack([space.meanings, space.terms[:, self._common].toarray()])


def discounts_for(similarity: NDArray, stands_for: NDArray | float = 1) -> NDArray[np.float32]:
    """What each row pays for being close to many. A column may stand for several records."""
    rivals = (np.exp(similarity.clip(-1) / _TEMPERATURE) * stands_for).sum(axis=1)
    return _RIVALRY * _TEMPERATURE * np.log(rivals)


def top(block: NDArray, count: int) -> NDArray[np.intp]:
    """The columns of each row's largest values, best first."""
    best = np.argpartition(-block, max(count - 1, 0), axis=1)[:, :count]
    order = np.lexsort((best, -np.take_along_axis(block, best, 1)))
    return np.take_along_axis(best, order, 1)


def unit_rows(terms: sparse.csr_array) -> sparse.csr_array:
    return sparse.diags_array(1 / np.sqrt(_squares(terms)).clip(1e-6)).tocsr() @ terms


def _squares(terms: sparse.csr_array) -> NDArray[np.float32]:
    return sparse.csr_array((terms.data**2, terms.indices, terms.indptr), terms.shape).sum(axis=1)


@compiled
def _shared_weight(
    offsets: NDArray, terms: NDArray, weights: NDArray, a: NDArray, b: NDArray, spread: NDArray
) -> NDArray[np.float32]:
    """Fastest where `a` is sorted. `spread` is a zero for each term."""
    shared = np.zeros(len(a), np.float32)
    for pair in range(len(a)):
        if pair == 0 or a[pair] != a[pair - 1]:
            for place in range(offsets[a[pair]], offsets[a[pair] + 1]):
                spread[terms[place]] = weights[place]
        total = 0.0
        for place in range(offsets[b[pair]], offsets[b[pair] + 1]):
            total += spread[terms[place]] * weights[place]
        shared[pair] = total
        if pair + 1 == len(a) or a[pair] != a[pair + 1]:
            for place in range(offsets[a[pair]], offsets[a[pair] + 1]):
                spread[terms[place]] = 0
    return shared
