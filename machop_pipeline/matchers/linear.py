"""Logistic regression that corrects a score, over named features and over single words."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit

from machop_pipeline.matchers.trees import Columns, columns_of, matrix
from machop_pipeline.processing.corpus import Corpus
from machop_pipeline.runtime.compiled import compiled


@dataclass(frozen=True)
class Linear:
    names: list[str]
    means: NDArray  # which also stand in for missing values
    weights: NDArray
    bias: float

    def logits(self, features: Columns) -> NDArray:
        present = columns_of(features)
        sums = np.full(len(next(iter(present.values()))), self.bias)
        for name, mean, weight in zip(self.names, self.means, self.weights, strict=True):
            if name in present:
                values = np.asarray(present[name], np.float32).view()
                values.flags.writeable = False  # as Arrow's are, so that one kernel serves all
                _add_weighed(sums, values, mean, weight)
        return sums

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"means": self.means.tolist(), "weights": self.weights.tolist()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Linear:
        means, weights = np.array(stored["means"]), np.array(stored["weights"])
        return cls(stored["names"], means, weights, stored["bias"])


@compiled
def _add_weighed(sums: NDArray, values: NDArray, mean: float, weight: float) -> None:
    for row in range(len(sums)):
        term = (values[row] - mean) * weight
        sums[row] += term if term == term else 0.0


def fit_linear(
    features: Columns,
    names: list[str],
    labels: NDArray,
    weights: NDArray,
    start: NDArray,
    *,
    penalty: float,
    bias_penalty: float = 0.01,
) -> Linear:
    """Newton's method, from the `start` logits. Labels may be probabilities."""
    values = matrix(features, names).astype(np.float64)
    filled = (~np.isnan(values)).sum(axis=0).clip(1)
    means = np.nansum(values, axis=0) / filled
    values = np.nan_to_num(values - means)
    scales = np.sqrt((values**2).sum(axis=0) / filled) + 0.05
    rows = np.column_stack([values / scales, np.ones(len(values))])
    penalties = np.append(np.full(len(names), penalty), bias_penalty)

    def loss(solution: NDArray) -> float:
        logits = start + rows @ solution
        return weights @ (np.logaddexp(0, logits) - labels * logits) + penalties @ solution**2 / 2

    solution = np.zeros(len(penalties))
    for _ in range(12):
        chances = expit(start + rows @ solution)
        slope = (weights * (chances - labels)) @ rows + penalties * solution
        spread = rows * np.sqrt(weights * chances * (1 - chances))[:, None]
        step = np.linalg.solve(spread.T @ spread + np.diag(penalties), slope)
        if step @ slope < 0.01:
            break
        before = loss(solution)
        while loss(solution - step) > before:
            step /= 2
        solution -= step
    return Linear(names, means, solution[:-1] / scales, float(solution[-1]))


@dataclass(frozen=True)
class WordWeights:
    """What it says that a word is in one title only ("upgrade", "refill"), or in both."""

    hashes: NDArray[np.int64]  # sorted
    weights: NDArray  # (words, 3): left only, right only, both

    def logits(self, corpus: Corpus, pairs: pa.Table) -> NDArray:
        known = np.append(self.hashes, 2**32)
        places = np.searchsorted(known, corpus.word_hashes)
        places[known[places] != corpus.word_hashes] = -1
        weights = np.vstack([self.weights, np.zeros(3)])[places]
        return word_contrasts(corpus, pairs) @ weights.T.ravel()

    def to_json(self) -> dict[str, Any]:
        return {"hashes": self.hashes.tolist(), "weights": self.weights.tolist()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> WordWeights:
        return cls(np.array(stored["hashes"], np.int64), np.reshape(stored["weights"], (-1, 3)))


def word_contrasts(corpus: Corpus, pairs: pa.Table) -> sparse.csr_array:
    offsets, terms, rarity = corpus.title_words
    titles = sparse.csr_array((np.ones(len(terms)), terms, offsets), (len(corpus), len(rarity)))
    one, other = (titles[records] for records in corpus.records_of(pairs))
    both = one.multiply(other)
    one, other = one - both, other - both
    if corpus.single:
        one, other = one + other, sparse.csr_array(other.shape)
    return sparse.hstack([one, other, both], format="csr")


def fit_word_weights(
    corpus: Corpus, contrasts: sparse.csr_array, labels: NDArray, start: NDArray
) -> WordWeights:
    from scipy.optimize import minimize

    used = np.unique(contrasts.indices)
    rows = contrasts[:, used]

    def loss(solution: NDArray) -> tuple[float, NDArray]:
        logits = start + rows @ solution
        value = (np.logaddexp(0, logits) - labels * logits).sum() + solution @ solution / 2
        return value, (expit(logits) - labels) @ rows + solution

    solution = np.zeros(contrasts.shape[1])
    if len(used):
        options = {"maxiter": 30}
        solution[used] = minimize(
            loss, solution[used], jac=True, method="L-BFGS-B", options=options
        ).x
    by_word = solution.reshape(3, -1).T.round(3)
    telling = np.flatnonzero(np.abs(by_word).max(axis=1, initial=0) >= 0.01)
    hashes, first = np.unique(corpus.word_hashes[telling], return_index=True)
    return WordWeights(hashes.astype(np.int64), by_word[telling[first]])
