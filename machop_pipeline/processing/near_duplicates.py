"""Finds records that repeat an earlier one, by MinHash over word n-grams."""

from __future__ import annotations

import math

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from machop_pipeline.processing.shingles import jaccard, word_grams
from machop_pipeline.runtime.settings import NearDuplicateSettings

# A pair at the threshold shares each band with a chance of at least a half.
BANDS = 20
MOST_HASHES_A_BAND = 8


def find_originals(texts: pa.Array, settings: NearDuplicateSettings) -> NDArray[np.int64]:
    """For each text, the kept row that it repeats, or -1 if it is kept itself.

    Each dropped text is compared with its original exactly, so likeness never chains.
    """
    grams = word_grams(texts, settings.n)
    originals = np.full(len(texts), -1)
    filled = np.flatnonzero(np.diff(grams.indptr))
    if not len(filled):
        return originals
    per_band = int(
        min(math.log(0.5) / math.log(settings.min_similarity - 1e-9), MOST_HASHES_A_BAND)
    )
    is_original = np.zeros(len(texts), bool)
    random = np.random.default_rng(0)
    for _ in range(BANDS):
        band = np.zeros(len(filled), np.uint64)
        for _ in range(max(per_band, 1)):
            ranks = random.integers(2**64, size=grams.shape[1], dtype=np.uint64)
            band += np.minimum.reduceat(ranks[grams.indices], grams.indptr[filled])
        kept = originals[filled] < 0
        rows = filled[kept]
        # Comparing with the first of a bucket alone keeps a thousand copies linear.
        order = np.argsort(~is_original[rows], kind="stable")
        rows = rows[order]
        _, first, bucket = np.unique(band[kept][order], return_index=True, return_inverse=True)
        leaders = rows[first[bucket]]
        free = (rows != leaders) & ~is_original[rows]
        rows, leaders = rows[free], leaders[free]
        alike = jaccard(grams, grams, rows, leaders) >= settings.min_similarity
        originals[rows[alike]] = leaders[alike]
        is_original[leaders[alike]] = True
    return originals
