"""Holds labels out, and compares two models on them."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray


def deal_folds(labels: NDArray, order: NDArray, count: int) -> NDArray[np.intp]:
    """Each pair's fold. Each class is dealt round in `order`, so all folds get their share."""
    return np.argsort(np.lexsort((order, labels))) % count


def log_loss_gain(logits: NDArray, rival: NDArray, labels: NDArray) -> tuple[float, float]:
    """By how much the mean log loss is lower than the rival's, and its standard error."""
    signs = np.where(labels == 1, -1, 1)
    gains = np.logaddexp(0, signs * rival) - np.logaddexp(0, signs * logits)
    return float(gains.mean()), float(gains.std() / np.sqrt(len(gains)))
