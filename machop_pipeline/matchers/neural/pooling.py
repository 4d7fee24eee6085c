"""The paper's structure-aware pooling. Vectors are (pairs, attributes, width), 0 where absent."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from machop_pipeline.matchers.neural.settings import TransformerSettings
from machop_pipeline.runtime.errors import InputError

_MAX_ATTRIBUTES = 24


def pool_homogeneous(left: Tensor, right: Tensor) -> Tensor:
    """Equation 1: the products of aligned attributes, joined."""
    return (left * right).flatten(1)


def pool_heterogeneous(left: Tensor, right: Tensor) -> Tensor:
    """Equation 2: for each left attribute, its largest product with any right one, joined."""
    products = left[:, :, None] * right[:, None]  # (pairs, left, right, width)
    absent = ~right.any(dim=-1)[:, None, :, None]
    largest = products.masked_fill(absent, -torch.inf).amax(dim=2)
    return largest.masked_fill(absent.all(dim=2), 0).flatten(1)


POOLINGS = {"homogeneous": pool_homogeneous, "heterogeneous": pool_heterogeneous}


@dataclass(frozen=True)
class Schema:
    """Which pooling a model uses, and over which attributes of each side."""

    pooling: str
    left: list[str]
    right: list[str]


def choose_schema(
    left: Sequence[Sequence[str]], right: Sequence[Sequence[str]], settings: TransformerSettings
) -> Schema:
    """`left` and `right` hold the attribute names of each training record."""
    ours, theirs = (
        [name for name, _ in Counter(name for names in side for name in names).most_common()]
        for side in (left, right)
    )
    aligned = [(a, b) for a, b in settings.aligned if a in ours and b in theirs]
    if settings.aligned and not aligned:
        raise InputError(
            "aligned: none of these attributes is filled on both sides. "
            f"The left has {', '.join(ours)}, and the right has {', '.join(theirs)}."
        )
    aligned = aligned or [(name, name) for name in ours if name in theirs][:_MAX_ATTRIBUTES]
    pooling = settings.pooling
    if pooling == "auto":
        alike = settings.aligned or 2 * len(aligned) > min(
            max(len(ours), len(theirs)), _MAX_ATTRIBUTES
        )
        pooling = "homogeneous" if alike else "heterogeneous"
    if pooling == "none" or not (ours and theirs):
        return Schema("none", [], [])
    if pooling == "heterogeneous":
        return Schema(pooling, ours[:_MAX_ATTRIBUTES], theirs[:_MAX_ATTRIBUTES])
    if not aligned:
        raise InputError(
            "pooling: homogeneous needs attributes with the same name on both sides. "
            "Pair them under 'aligned', or choose heterogeneous."
        )
    return Schema(pooling, [a for a, _ in aligned], [b for _, b in aligned])
