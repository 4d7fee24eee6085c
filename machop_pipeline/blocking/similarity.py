"""The cosine of two records over their trigrams and words, weighted by rarity."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from machop_pipeline.processing.bags import Bags, overlap
from machop_pipeline.processing.corpus import Corpus

VIEWS = {"core_grams": 1.0, "title_grams": 0.6, "words": 0.7}


def cosines(corpus: Corpus, a: NDArray[np.int32], b: NDArray[np.int32]) -> NDArray[np.float32]:
    """The products of these records' `term_vectors`, without making those."""
    product, one, other = np.zeros((3, len(a)), np.float32)
    for name, weight in VIEWS.items():
        shared, own, theirs = overlap(getattr(corpus, name), a, b)[3:6]
        product += weight**2 * shared / np.sqrt(own * theirs).clip(1e-20)
        one += np.float32(weight**2) * (own > 0)
        other += np.float32(weight**2) * (theirs > 0)
    return product / np.sqrt(one * other).clip(1e-20)


def term_vectors(corpus: Corpus) -> sparse.csr_array:
    views = [_unit(_weighted(getattr(corpus, name))) * weight for name, weight in VIEWS.items()]
    return _unit(sparse.hstack(views, format="csr"))


def _weighted(bags: Bags) -> sparse.csr_array:
    shape = (len(bags.offsets) - 1, len(bags.rarity))
    return sparse.csr_array((bags.rarity[bags.terms], bags.terms, bags.offsets), shape=shape)


def _unit(vectors: sparse.csr_array) -> sparse.csr_array:
    squares = sparse.csr_array((vectors.data**2, vectors.indices, vectors.indptr), vectors.shape)
    vectors.data /= np.repeat(np.sqrt(squares.sum(axis=1)), np.diff(vectors.indptr))
    return vectors
