"""LightGBM, set up so that the same rows give the same trees on any number of threads."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from machop_pipeline.matchers.forest import Forest, parse_forest, sum_leaves

if TYPE_CHECKING:
    import lightgbm

Columns: TypeAlias = pa.Table | Mapping[str, NDArray]


@dataclass(frozen=True)
class Trees:
    names: list[str]
    text: str  # kept as first written: another LightGBM would write it differently

    @cached_property
    def booster(self) -> lightgbm.Booster:
        import lightgbm

        return lightgbm.Booster(model_str=self.text)

    @cached_property
    def _forest(self) -> Forest:
        return parse_forest(self.text)

    def logits(self, features: Columns) -> NDArray:
        return sum_leaves(self._forest, matrix(features, self.names).T)

    def to_json(self) -> dict[str, Any]:
        return {"features": self.names, "lightgbm": self.text.split("\n")}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Trees:
        trees = cls(stored["features"], "\n".join(stored["lightgbm"]))
        if not _is_sound(trees._forest, len(trees.names)):
            raise ValueError("the trees are damaged")
        return trees


def _is_sound(forest: Forest, feature_count: int) -> bool:
    """`sum_leaves` checks no index, and a model may come from anyone."""
    sizes = np.diff(forest.split_offsets)
    size = np.repeat(sizes, sizes)[:, None]
    node = (np.arange(len(size)) - np.repeat(forest.split_offsets[:-1], sizes))[:, None]
    children = forest.children
    return bool(
        len(forest.leaves) == len(size) + len(sizes)
        and len(children) == len(forest.thresholds) == len(size)
        and np.where(children < 0, ~children <= size, (node < children) & (children < size)).all()
        and ((forest.features >= 0) & (forest.features < feature_count)).all()
    )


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
    import lightgbm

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
    return Trees(names, lightgbm.train(settings | options, rows, rounds).model_to_string())


def columns_of(features: Columns) -> Mapping[str, Any]:
    if isinstance(features, pa.Table):
        return dict(zip(features.column_names, features.columns, strict=True))
    return features


def matrix(features: Columns, names: Sequence[str]) -> NDArray[np.float32]:
    """The named features side by side. One that this input lacks counts as missing."""
    present = columns_of(features)
    columns = np.empty((len(names), len(next(iter(present.values())))), np.float32)
    for column, name in zip(columns, names, strict=True):
        column[:] = present.get(name, np.nan)
    return columns.T


def _direction(name: str) -> int:
    """More agreement never lowers a score, which keeps trees from learning a set's quirks."""
    if ":" in name or any(word in name for word in ("compared", "near", "codes_likeness")):
        return 0
    return -1 if "missing" in name or "conflict" in name else 1
