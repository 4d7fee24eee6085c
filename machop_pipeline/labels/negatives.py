"""Samples pairs that are very likely not matches."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from machop_pipeline.processing.shingles import shared_terms, word_grams
from machop_pipeline.reading.collections import attribute_values
from machop_pipeline.runtime.records import Sides, pair_table
from machop_pipeline.runtime.settings import Attribute, TaskSettings

DRAWS_A_NEGATIVE = 20  # spare draws, for those that share a keyword


def sample_negatives(sides: Sides, settings: TaskSettings) -> pa.Table:
    """Distinct seeded pairs, sorted. Fewer than asked if too few qualify."""
    count, attribute = settings.negatives.count, settings.negatives.attribute
    width = len(sides.partner)
    total = len(sides.left) * width
    draws = min(total, count * DRAWS_A_NEGATIVE)
    drawn = np.random.default_rng(settings.seed).choice(total, draws, replace=False)
    left, right = np.divmod(drawn, max(width, 1))
    pairs = pair_table(left, right).filter((left < right) | (not sides.single))
    if attribute is not None:
        pairs = _without_shared_keywords(pairs, sides, attribute)
    return pairs.slice(0, count).sort_by([("left", "ascending"), ("right", "ascending")])


def _without_shared_keywords(pairs: pa.Table, sides: Sides, attribute: Attribute) -> pa.Table:
    left = attribute_values(sides.left, attribute.left, "negatives").take(pairs["left"])
    right = attribute_values(sides.partner, attribute.right, "negatives").take(pairs["right"])
    words = word_grams(pa.chunked_array([*left.chunks, *right.chunks], pa.string()), 1)
    rows = np.arange(len(pairs))
    # An empty value shares nothing, but it is no evidence either.
    filled = (np.diff(words.indptr) > 0).reshape(2, -1).all(axis=0)
    return pairs.filter(filled & (shared_terms(words, words, rows, rows + len(pairs)) == 0))
