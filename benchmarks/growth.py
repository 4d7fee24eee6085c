"""`machop run` after 1% new rows against a full run, as whole processes, and `Lookup.find`.

python -m benchmarks.growth [people-100k] [people-1m] [postings-2k] [postings-10k]

It needs an idle machine. With --page it only puts the saved figures in docs/growing-data.md.
"""

import argparse
import json
import re
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd

from benchmarks import posting_inputs
from benchmarks.measures import cluster_quality, precision_recall_f1
from benchmarks.people import truth_of, write_people
from benchmarks.postings import relevant_in_top
from benchmarks.results import record, saved
from benchmarks.scale import MACHOP, SEED
from benchmarks.scaling_page import busy, cells, table
from benchmarks.stopwatch import cost
from machop_pipeline import Lookup

PAGE = Path(__file__).parents[1] / "docs" / "growing-data.md"
PEOPLE = {"people-100k": 100_000, "people-1m": 1_000_000}
POSTINGS = {"postings-2k": 2000, "postings-10k": 10_000}
NEW_SHARE, LOOKUPS = 0.01, 200


def added(records: pd.DataFrame) -> int:
    return int(NEW_SHARE * len(records))


def run(folder: Path, records: pd.DataFrame, **task: str) -> dict[str, float]:
    records.to_csv(folder / "records.csv", index=False)
    settings = {"tasks": {"task": {"left": "records.csv", **task}}}
    (folder / "machop.yaml").write_text(json.dumps(settings))
    return cost([MACHOP, "run"], cwd=folder)


def with_new_rows(folder: Path, records: pd.DataFrame, **task: str) -> dict[str, dict]:
    """The full run is a fresh project's, on the same rows. `known` keeps the earlier model."""
    (grown := folder / "grown").mkdir(parents=True)
    (full := folder / "full").mkdir()
    run(grown, records[: -added(records)], **task)
    (grown / "out/task/model").rename(folder / "known")
    return {"grown": run(grown, records, **task), "full": run(full, records, **task)}


def people(name: str, folder: Path) -> None:
    write_people(PEOPLE[name], folder / "people.csv", SEED)
    files = folder / "people.csv", truth_of(folder / "people.csv")
    records, truth = (pd.read_csv(file, dtype=str) for file in files)
    with_new_rows(folder / "warm-up", records[:40_000])  # compiles the loops
    known, new = records[: -added(records)], records[-added(records) :]
    for kind, figures in with_new_rows(folder, records).items():
        found = pd.read_csv(folder / kind / "out/task/clusters.csv", dtype=str)
        quality = cluster_quality(found, truth)["f1"]
        record("growth", f"{name}/{kind}", **figures, quality=quality, new=f1_of(new, found, truth))
    record("growth", f"{name}/lookup", **lookups(known, new[:LOOKUPS], truth, folder / "known"))


def f1_of(new: pd.DataFrame, found: pd.DataFrame, truth: pd.DataFrame) -> float:
    """Over the pairs that hold a new record."""

    def pairs(clusters: pd.DataFrame) -> set[frozenset]:
        both = clusters[clusters.id.isin(new.id)].merge(clusters, on="cluster")
        return {
            frozenset(ids) for ids in zip(both.id_x, both.id_y, strict=True) if ids[0] != ids[1]
        }

    ours, true = pairs(found), pairs(truth)
    return precision_recall_f1(len(ours & true), len(ours), len(true))["f1"]


def lookups(known: pd.DataFrame, new: pd.DataFrame, truth: pd.DataFrame, model: Path) -> dict:
    start = perf_counter()
    lookup = Lookup(known, model=model)
    opening, times, found = perf_counter() - start, [], []
    asked = [row.dropna().to_dict() for _, row in new.iterrows()]
    lookup.find(asked[0])
    for one in asked:
        start = perf_counter()
        answer = lookup.find(one, count=30)
        times.append(1000 * (perf_counter() - start))
        found += [(one["id"], other) for other in answer.id[answer.match == 1]]
    true = truth[truth.id.isin(new.id)].merge(truth[truth.id.isin(known.id)], on="cluster")
    right = len(set(found) & set(zip(true.id_x, true.id_y, strict=True)))
    middle, slow = np.percentile(times, [50, 95]).tolist()
    figures = {"opening_seconds": opening, "median_ms": middle, "p95_ms": slow}
    return figures | precision_recall_f1(right, len(found), len(true))


def postings(name: str, folder: Path) -> None:
    given = posting_inputs.inputs(POSTINGS[name])
    records = pd.read_csv(given / "postings.csv", dtype=str)
    task = {"right": str(given / "resumes.csv"), "preset": "job-resume"}
    for kind, figures in with_new_rows(folder, records, **task).items():
        names = ["posting", "resume", "score"]
        ranked = pd.read_csv(folder / kind / "out/task/matches.csv", header=0, names=names)
        record("growth", f"{name}/{kind}", **figures, quality=relevant_in_top(ranked, given))


def runs() -> str:
    rows, lines = saved("growth"), []
    shown = {"seconds": ".1f", "cpu_seconds": ".1f", "megabytes": ",d"}
    shown |= {"quality": ".2f", "new": ".1f"}
    for name in (name for name in PEOPLE | POSTINGS if f"{name}/full" in rows):
        full, grown = rows[f"{name}/full"], rows[f"{name}/grown"]
        ratio = f"{full['seconds'] / grown['seconds']:.1f}x"
        lines.append([name, "Full" + busy(full), *cells(full, **shown), ""])
        lines.append([name, "1% new" + busy(grown), *cells(grown, **shown), ratio])
    return table("Input|Run|Seconds|CPU seconds|Peak MB|Quality|F1 of the new rows|Faster", lines)


def lookup() -> str:
    rows = saved("growth")
    shown = dict.fromkeys(["opening_seconds", "median_ms", "p95_ms", "precision", "recall"], ".1f")
    return table(
        "Input|Seconds to open|Median ms|95th percentile ms|Precision|Recall",
        ([name, *cells(row, **shown)] for name in PEOPLE if (row := rows.get(f"{name}/lookup"))),
    )


def render() -> None:
    page = PAGE.read_text()
    for part in (runs, lookup):
        start, end = f"<!-- {part.__name__} -->", f"<!-- /{part.__name__} -->"
        page = re.sub(f"{start}.*{end}", f"{start}\n{part()}\n{end}", page, flags=re.S)
    PAGE.write_text(page)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("inputs", nargs="*", metavar="INPUT")
    parser.add_argument("--page", action="store_true")
    asked = parser.parse_args()
    if unknown := set(asked.inputs) - set(PEOPLE | POSTINGS):
        parser.error(f"unknown inputs: {', '.join(unknown)}")
    for name in [] if asked.page else asked.inputs or PEOPLE | POSTINGS:
        with tempfile.TemporaryDirectory() as scratch:
            (people if name in PEOPLE else postings)(name, Path(scratch))
    render()
