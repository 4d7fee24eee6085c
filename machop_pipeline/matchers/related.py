"""The light matcher's parts for the relation `related`, for which no prior is pretrained."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.special import expit

from machop_pipeline.blocking.affinity import START, RelatedCorpus
from machop_pipeline.matchers.prior import Prior
from machop_pipeline.processing.corpus import Corpus
from machop_pipeline.runtime.executor import LOCAL, Executor

_ALONE = 0.3  # lets a label speak for one record, whatever its partner
_STRENGTH = 6.0


class RelatedStart(Prior):
    """Stands in for the prior. Its logit is among the features already, so it stores nothing."""

    column = START

    def __init__(self) -> None:
        pass

    def __repr__(self) -> str:
        return "RelatedStart()"

    def annotate(self, features: pa.Table, executor: Executor = LOCAL) -> pa.Table:
        return features

    def save(self, folder: Path) -> None:
        folder.parent.mkdir(parents=True, exist_ok=True)


@dataclass(frozen=True)
class Feedback:
    """Carries a label over to pairs whose two records mean much the same as its two."""

    weights: NDArray[np.float32]  # a bilinear form of the two records' meanings

    def logits(self, corpus: Corpus, pairs: pa.Table) -> NDArray:
        a, b = corpus.records_of(pairs)
        records, places = np.unique(a, return_inverse=True)
        sought = _meanings(corpus, records) @ self.weights
        return np.einsum("ij,ij->i", sought[places], _meanings(corpus, b))

    def to_json(self) -> dict[str, Any]:
        return {"weights": [" ".join(f"{w:.4f}" for w in row) for row in self.weights.tolist()]}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Feedback:
        return cls(np.array([row.split() for row in stored["weights"]], np.float32))


def fit_feedback(corpus: Corpus, pairs: pa.Table, labels: NDArray, start: NDArray) -> Feedback:
    from scipy.optimize import minimize

    one, other = (_meanings(corpus, records) for records in corpus.records_of(pairs))
    shape = one.shape[1], other.shape[1]

    def loss(flat: NDArray) -> tuple[float, NDArray]:
        logits = start + np.einsum("ij,ij->i", one @ flat.reshape(shape).astype(np.float32), other)
        slope = one.T @ (other * (expit(logits) - labels)[:, None].astype(np.float32))
        if corpus.single:
            slope = (slope + slope.T) / 2
        misfit = (np.logaddexp(0, logits) - labels * logits).sum()
        return misfit + flat @ flat / (2 * _STRENGTH), slope.ravel() + flat / _STRENGTH

    options = {"maxiter": 12, "maxcor": 4}
    found = minimize(loss, np.zeros(np.prod(shape)), jac=True, method="L-BFGS-B", options=options)
    # Through its saved form, so that a loaded model gives the same scores.
    return Feedback.from_json(Feedback(found.x.reshape(shape)).to_json())


def _meanings(corpus: Corpus, records: NDArray) -> NDArray[np.float32]:
    assert isinstance(corpus, RelatedCorpus)
    return np.pad(corpus.meanings[records], [(0, 0), (0, 1)], constant_values=_ALONE)
