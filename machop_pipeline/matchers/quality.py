"""F1, measured from labels or expected from calibrated scores."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray


def f1_score(accepted: NDArray[np.bool_], true: NDArray[np.bool_]) -> float:
    return float(2 * (accepted & true).sum() / max(accepted.sum() + true.sum(), 1))


def best_cut_off(scores: NDArray) -> float:
    """The cut-off with the best expected F1 over the candidates, which is half that F1.

    It is kept near a half, or a task with no match at all would have some forced on it.
    """
    ranked = np.sort(scores[scores >= 0.01])[::-1]
    expected = 2 * np.cumsum(ranked) / (np.arange(1, len(ranked) + 1) + ranked.sum())
    return round(max(float(expected.max(initial=0)) / 2, 0.4), 4)
