"""Finds records that repeat an earlier one, by MinHash over word n-grams, shard by shard."""

from __future__ import annotations

import math
import zlib

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from machop_pipeline.processing.shingles import Texts, jaccard, texts_a_shard, word_grams, words
from machop_pipeline.runtime.compiled import compiled
from machop_pipeline.runtime.executor import LOCAL
from machop_pipeline.runtime.settings import NearDuplicateSettings

# A pair at the threshold shares each band with a chance of at least a half.
BANDS = 20
MOST_HASHES_A_BAND = 8


def find_originals(texts: Texts, settings: NearDuplicateSettings) -> NDArray[np.int64]:
    """For each text, the kept row that it repeats, or -1 if it is kept itself.

    Each dropped text is compared with its original exactly, so likeness never chains.
    """
    bands = _bands(texts, settings)
    originals, refused = np.full((2, len(texts)), -1)
    filled = np.flatnonzero(bands.any(axis=1))
    is_original = np.zeros(len(texts), bool)
    for band in bands.T:
        rows = filled[originals[filled] < 0]
        # Comparing with the first of a bucket alone keeps a thousand copies linear.
        rows = rows[np.argsort(~is_original[rows], kind="stable")]
        _, first, bucket = np.unique(band[rows], return_index=True, return_inverse=True)
        leaders = rows[first[bucket]]
        free = (rows != leaders) & ~is_original[rows] & (refused[rows] != leaders)
        rows, leaders = rows[free], leaders[free]
        alike = _likeness(texts, rows, leaders, settings.n) >= settings.min_similarity
        originals[rows[alike]], refused[rows[~alike]] = leaders[alike], leaders[~alike]
        is_original[leaders[alike]] = True
    return originals


def _bands(texts: Texts, settings: NearDuplicateSettings) -> NDArray[np.uint64]:
    """(texts, bands), and zero for a text with no word."""
    fitting = math.log(0.5) / math.log(settings.min_similarity - 1e-9)
    shape = BANDS, int(np.clip(fitting, 1, MOST_HASHES_A_BAND))
    multipliers = np.random.default_rng(0).integers(2**32, size=shape, dtype=np.uint32) | 1

    def shard(start: int, stop: int) -> NDArray:
        offsets, numbers, distinct = words(texts[start:stop])
        hashes = np.fromiter(map(zlib.crc32, distinct.cast(pa.binary()).to_pylist()), np.uint64)
        return _min_hashes(offsets, hashes[numbers], settings.n, multipliers)

    size = texts_a_shard(texts.nbytes, len(texts))
    shards = LOCAL.map_shards(shard, len(texts), size=size, title="Near duplicates", local=True)
    return np.concatenate(shards)


def _likeness(texts: Texts, rows: NDArray, others: NDArray, n: int) -> NDArray[np.float64]:
    def shard(start: int, stop: int) -> NDArray:
        both, places = np.unique([rows[start:stop], others[start:stop]], return_inverse=True)
        grams = word_grams(texts.take(both), n)
        return jaccard(grams, grams, *places.reshape(2, -1))

    size = texts_a_shard(2 * texts.nbytes, len(texts))
    return np.concatenate(LOCAL.map_shards(shard, len(rows), size=size, title="Copies", local=True))


@compiled
def _min_hashes(offsets: NDArray, hashes: NDArray, n: int, multipliers: NDArray) -> NDArray:
    bands = np.zeros((len(offsets) - 1, len(multipliers)), np.uint64)
    factors, odd = multipliers.ravel(), np.uint64(0x9E3779B97F4A7C15)
    least = np.empty(len(factors), np.uint32)
    for text in range(len(bands)):
        first, last = offsets[text], offsets[text + 1]
        if first == last:
            continue
        least[:] = 0xFFFFFFFF
        for start in range(first, max(last - n, first) + 1):  # a shorter text is one gram
            gram = np.uint64(0)
            for place in range(start, min(start + n, last)):
                gram = (gram + hashes[place] + np.uint64(1)) * odd
            mixed = np.uint32(gram >> np.uint64(32))
            for place in range(len(factors)):
                least[place] = min(least[place], np.uint32(mixed * factors[place]))
        for place in range(len(factors)):
            band = place // multipliers.shape[1]
            bands[text, band] = (bands[text, band] + least[place] + np.uint64(1)) * odd
    return bands
