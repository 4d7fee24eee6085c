"""Similarity features of a pair. They do not depend on which record is on the left.

The general features mean the same in every task, so the prior can use them. Those of single
columns (`column:<left name>|<right name>:<measure>`) are left to the task's own model.
"""

from __future__ import annotations

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from machop_pipeline.blocking.affinity import RelatedCorpus
from machop_pipeline.matchers import kernels
from machop_pipeline.processing.bags import Bags, overlap
from machop_pipeline.processing.corpus import Corpus
from machop_pipeline.runtime.executor import LOCAL, Executor

COLUMN_PREFIX = "column:"
SHARD = 16_384  # pairs
Features = dict[str, NDArray]


def pair_features(corpus: Corpus, pairs: pa.Table, executor: Executor = LOCAL) -> pa.Table:
    a, b = corpus.records_of(pairs)

    def shard(start: int, stop: int) -> pa.Table:
        with np.errstate(divide="ignore", invalid="ignore"):
            features = _features(corpus, a[start:stop], b[start:stop])
        columns = {name: np.asarray(values, np.float32) for name, values in features.items()}
        return pa.table({end: pairs[end][start:stop] for end in ("left", "right")} | columns)

    table = pa.concat_tables(executor.map_shards(shard, len(a), size=SHARD, title="Features"))
    if isinstance(corpus, RelatedCorpus):
        for name, values in corpus.further_features(pairs, executor).items():
            table = table.append_column(name, pa.array(values, pa.float32()))
    return table


def column_feature(names: list[str], measure: str) -> str:
    return f"{COLUMN_PREFIX}{'|'.join(names)}:{measure}"


def _features(corpus: Corpus, a: NDArray, b: NDArray) -> Features:
    features: Features = {}
    for name in ("core_grams", "title_grams", "core_words", "words"):
        features |= _named(name, _overlap(getattr(corpus, name), a, b))
    for name in ("core_words", "title_words", "core_codes", "title_codes"):
        features |= _named(name, _leftovers(corpus, getattr(corpus, name), "codes" in name, a, b))
    common, prefix, shorter, longer = kernels.spelling(
        corpus.value_texts, corpus.titles[a], corpus.titles[b]
    )
    features["title_spelling"] = 2 * common / (shorter + longer)
    features["title_spelling_within"] = common / shorter
    features["title_prefix"] = prefix / shorter
    return features | _columns(corpus, a, b)


def _named(prefix: str, features: Features) -> Features:
    return {f"{prefix}_{name}": values for name, values in features.items()}


def _overlap(bags: Bags, a: NDArray, b: NDArray) -> Features:
    mass, one, other, squares, one_squares, other_squares, top = overlap(bags, a, b)
    return {
        "cosine": squares / np.sqrt(one_squares * other_squares),
        "within": mass / np.minimum(one, other),
        "covering": mass / np.maximum(one, other),
        "shared": mass,
        "rarest_shared": top,
    }


def _leftovers(corpus: Corpus, own: Bags, codes: bool, a: NDArray, b: NDArray) -> Features:
    if codes:
        # One changed character makes another model code, so codes get a number's strictness.
        sought = corpus.codes, corpus.code_texts, np.ones(len(own.rarity), bool)
    else:
        sought = corpus.words, corpus.word_texts, corpus.word_is_number
    both = np.stack(
        [
            kernels.leftovers(own, *sought, codes, corpus.record_texts, *ends)
            for ends in ((a, b), (b, a))
        ]
    )
    found, missing, rarest_found, rarest_missing, numbers, lost_numbers, lost_words, likeness = (
        both.transpose(1, 0, 2)
    )
    any_terms = _one_or_missing(found + missing > 0)
    features = {"rarest_found": np.fmax(*rarest_found * any_terms)}
    measures = {"found": found / (found + missing), "rarest_missing": rarest_missing * any_terms}
    if codes:
        features["likeness"] = np.maximum(*likeness * any_terms)
    else:
        any_numbers = _one_or_missing(numbers + lost_numbers > 0)
        features["numbers_found"] = np.fmax(*numbers * any_numbers)
        measures |= {
            "missing": missing * any_terms,
            "numbers_missing": lost_numbers * any_numbers,
            "words_missing": lost_words * any_terms,
        }
    for name, values in measures.items():
        features[f"{name}_least"] = np.minimum(*values)
        features[f"{name}_most"] = np.fmax(*values)
    return features


def _one_or_missing(present: NDArray[np.bool_]) -> NDArray[np.float32]:
    ones = present.astype(np.float32)
    return ones / ones


def _columns(corpus: Corpus, a: NDArray, b: NDArray) -> Features:
    """Every array here has a row for each aligned column."""
    shape = corpus.cells.shape[1], len(a)
    one, other = corpus.cells[a].T.ravel(), corpus.cells[b].T.ravel()
    common, _, shorter, longer = kernels.spelling(corpus.value_texts, one, other).reshape(4, *shape)
    words = {n: v.reshape(shape) for n, v in _overlap(corpus.value_words, one, other).items()}
    one, other = one.reshape(shape), other.reshape(shape)
    filled = (one >= 0) & (other >= 0)
    ratio, is_amount = kernels.ratios(corpus.value_numbers, one, other)
    spelling = 2 * common / (shorter + longer)
    equal = (one == other) & filled | (words["covering"] == 1) | (spelling == 1) & (longer < 64)
    rarity = np.minimum(corpus.cell_rarity[a], corpus.cell_rarity[b]).T.copy()
    measures = {
        "spelling": spelling,
        "within": words["within"],
        "cosine": words["cosine"],
        "evidence": equal * rarity * _one_or_missing(filled),
        "ratio": ratio,
    }
    near = ~equal & ((spelling >= 0.8) | (words["within"] >= 0.8))
    conflict = filled & ~equal & (spelling < 0.6) & ~(words["within"] >= 0.4)

    def total(values: NDArray) -> NDArray:
        return values.sum(axis=0, dtype=np.float32)

    def extreme(pick: np.ufunc, values: NDArray) -> NDArray:
        return pick.reduce(values, axis=0, initial=np.nan)

    any_compared = _one_or_missing(filled.any(axis=0))
    compared = total(filled) * any_compared
    best = np.fmax(spelling, words["within"])
    features = {
        "columns_compared": compared,
        "columns_equal": total(equal) / compared,
        "columns_near": total(near) / compared,
        "columns_conflicting": total(conflict) / compared,
        "columns_equal_rarity": total(equal * rarity) * any_compared,
        "columns_near_rarity": total(near * rarity) * any_compared,
        "columns_conflict_rarity": total(conflict * rarity) * any_compared,
        "columns_rarest_equal": extreme(np.fmax, measures["evidence"]),
        "columns_likeness": total(np.fmax(best, 0) * rarity) / total(filled * rarity),
        "columns_least_likeness": extreme(np.fmin, best),
        "columns_amount_ratio": extreme(np.fmin, ratio * _one_or_missing(is_amount)),
        "columns_numbers_equal": total(ratio == 1) / total(ratio > 0),
    }
    for name, values in measures.items():
        for place, names in enumerate(corpus.column_names):
            features[column_feature(names, name)] = values[place]
    return features
