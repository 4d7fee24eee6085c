"""LightGBM, set up so that the same rows give the same trees on any number of threads."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import lightgbm
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Columns: TypeAlias = pa.Table | Mapping[str, NDArray]


@dataclass(frozen=True)
class Trees:
    names: list[str]
    booster: lightgbm.Booster

    def logits(self, features: Columns) -> NDArray:
        rows = matrix(features, self.names)
        if not len(rows):
            return np.zeros(0)
        return np.asarray(self.booster.predict(rows, raw_score=True, num_threads=1))

    def to_json(self) -> dict[str, Any]:
        return {"features": self.names, "lightgbm": self.booster.model_to_string().split("\n")}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Trees:
        return cls(stored["features"], lightgbm.Booster(model_str="\n".join(stored["lightgbm"])))


def fit_trees(
    features: Columns,
    names: list[str],
    labels: NDArray,
    weights: NDArray,
    *,
    start: NDArray | None = None,
    rounds: int,
    **options: Any,
) -> Trees:
    """Boost from the `start` logits. Labels may be probabilities."""
    settings = {
        "objective": "cross_entropy",
        "monotone_constraints": [_direction(name) for name in names],
        "max_bin": 63,
        "num_threads": 1,
        "deterministic": True,
        "force_col_wise": True,
        "verbose": -1,
    }
    rows = lightgbm.Dataset(matrix(features, names), labels, weight=weights, init_score=start)
    return Trees(names, lightgbm.train(settings | options, rows, rounds))


def matrix(features: Columns, names: Sequence[str]) -> NDArray[np.float32]:
    """The named features side by side. One that this input lacks counts as missing."""
    present = features.column_names if isinstance(features, pa.Table) else list(features)
    columns = np.full((len(names), len(features[present[0]])), np.nan, np.float32)
    for column, name in zip(columns, names, strict=True):
        if name in present:
            column[:] = features[name]
    return columns.T


def _direction(name: str) -> int:
    """More agreement never lowers a score, which keeps trees from learning a set's quirks."""
    if ":" in name or any(word in name for word in ("compared", "near", "codes_likeness")):
        return 0
    return -1 if "missing" in name or "conflict" in name else 1
