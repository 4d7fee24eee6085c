"""Mean average precision of the relation `related`, from matches.csv with default settings.

python -m benchmarks.related [TASK ...] [--labels N] [--preset NAME]
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.related_tasks import IDS, TASKS
from benchmarks.results import record
from machop_pipeline import match

ROUND = 100


def mean_average_precision(ranked: pd.DataFrame, gold: pd.DataFrame) -> float:
    """In the order of the rows. A relevant pair that is not listed counts as never found."""
    hits = ranked[IDS].assign(hit=_among(ranked, gold))
    by_query = hits.groupby("left_id")["hit"]
    precisions = hits["hit"] * by_query.cumsum() / (by_query.cumcount() + 1)
    relevant = gold.groupby("left_id").size()
    found = precisions.groupby(hits["left_id"]).sum().reindex(relevant.index, fill_value=0)
    return float(100 * (found / relevant).mean())


def _among(pairs: pd.DataFrame, others: pd.DataFrame):
    return pd.MultiIndex.from_frame(pairs[IDS]).isin(pd.MultiIndex.from_frame(others[IDS]))


def run(name: str, count: int, preset: str | None) -> None:
    left, right, gold = TASKS[name]()
    with tempfile.TemporaryDirectory() as out:

        def ranking(labels: list[pd.DataFrame]):
            result = match(left, right, labels, "related", preset=preset, out=out)
            return result, pd.read_csv(Path(out, "matches.csv"), dtype=str, na_filter=False)

        labels: list[pd.DataFrame] = []
        result, first = ranking(labels)
        row = f"{name}, {preset}" if preset else name
        queries = gold["left_id"].nunique()
        record("related", row, map=mean_average_precision(first, gold), queries=queries)
        for _ in range(count // ROUND):
            asked = result.suggest(ROUND)
            labels.append(asked.assign(label=_among(asked, gold).astype(int)))
            result, last = ranking(labels)
    if labels:
        # Labelled pairs are known, so they are taken out of both rankings.
        first, last, gold = (p[~_among(p, pd.concat(labels))] for p in (first, last, gold))
        before, after = (mean_average_precision(ranked, gold) for ranked in (first, last))
        record("related", f"{row}, {count} labels", map=after, map_without_labels=before)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--labels", type=int, default=0, help=f"in rounds of {ROUND} suggestions")
    parser.add_argument("--preset")
    args = parser.parse_args()
    for task in args.tasks:
        run(task, args.labels, args.preset)
