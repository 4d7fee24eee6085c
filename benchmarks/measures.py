"""Quality in percent, and the cost of a whole process."""

import numpy as np
import pandas as pd

from benchmarks.stopwatch import cost


def precision_recall_f1(right: int, found: int, true: int) -> dict[str, float]:
    return {
        "precision": 100 * right / max(found, 1),
        "recall": 100 * right / max(true, 1),
        "f1": 200 * right / max(found + true, 1),
    }


def pair_quality(found: pd.DataFrame, gold: pd.DataFrame) -> dict[str, float]:
    right = len(found.merge(gold, on=["left_id", "right_id"]))
    return precision_recall_f1(right, len(found), len(gold))


def decision_quality(accepted: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    accepted, labels = np.asarray(accepted) == 1, np.asarray(labels) == 1
    return precision_recall_f1(*(int(x.sum()) for x in (accepted & labels, accepted, labels)))


def cluster_quality(found: pd.DataFrame, gold: pd.DataFrame) -> dict[str, float]:
    """Over the pairs that the clusters imply. Both have the columns id and cluster."""
    both = found.merge(gold, on="id")

    def pairs(columns: list[str]) -> int:
        sizes = both.groupby(columns).size()
        return int((sizes * (sizes - 1) // 2).sum())

    return precision_recall_f1(
        pairs(["cluster_x", "cluster_y"]), pairs(["cluster_x"]), pairs(["cluster_y"])
    )


def process_cost(command: list, runs: int = 5, **options: object) -> dict[str, float]:
    """The median wall-clock seconds and the peak memory, after one run to warm up."""
    warm = [cost(command, **options) for _ in range(runs + 1)][1:]
    seconds, megabytes = ([run[key] for run in warm] for key in ("seconds", "megabytes"))
    return {"seconds": float(np.median(seconds)), "megabytes": max(megabytes)}
