"""Machop and its peers as whole processes, one after another. It needs an idle machine.

python -m benchmarks.scale [ROW ...] [--repeat N]

A row is INPUT/TOOL. Its whole name selects it alone, and a part such as `1m` or `splink` selects
every row that has it. Then `python -m benchmarks.scaling_page` puts the figures in the docs.
"""

import argparse
import gzip
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import pandas as pd

from benchmarks import peers
from benchmarks.datasets import path_of
from benchmarks.measures import cluster_quality
from benchmarks.people import truth_of, write_people
from benchmarks.prior.build import held_out_prior
from benchmarks.results import record
from benchmarks.stopwatch import cost

MACHOP = Path(sys.executable).with_name("machop")
SEED = 2027  # for these figures alone: develop against people of another seed
HISTORICAL = "splink-historical-50k"
PEOPLE = {"people-100": 100, "people-100k": 100_000, "people-1m": 1_000_000}
ROWS = [
    "help/machop",
    "people-100/machop",
    *(f"historical-50k/{tool}" for tool in ("machop", "splink", "goldenmatch")),
    *(
        f"people-{size}/{tool}"
        for size in ("100k", "1m")
        for tool in ("machop", "splink", "splink-tuned")
    ),
    "people-1m/machop-dask",
]
# What `machop match` calls, with the one setting that it has no option for.
WITH_PRIOR = """import sys, machop_pipeline
machop_pipeline.match(sys.argv[1], out=sys.argv[2], training={"prior": sys.argv[3]})"""


@dataclass(frozen=True)
class Input:
    records: Path
    truth: Path
    prior: Path | None = None


def prepared(name: str, folder: Path) -> Input:
    records = folder / f"{name}.csv"
    if name in PEOPLE:
        if not records.exists():
            write_people(PEOPLE[name], records, SEED)
        return Input(records, truth_of(records))
    records.write_bytes(gzip.decompress(path_of(HISTORICAL, "records.csv").read_bytes()))
    return Input(records, path_of(HISTORICAL, "clusters.csv"), held_out_prior(HISTORICAL))


def run_once(tool: str, given: Input) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        clusters = Path(folder, "clusters.csv")
        if not tool.startswith("machop"):
            command = peers.command(tool, given.records, clusters)
            figures = cost(command, cwd=folder, env=peers.environment(Path(folder)))
        elif given.prior:
            figures = cost([sys.executable, "-c", WITH_PRIOR, given.records, folder, given.prior])
        else:
            where = ["--dask=local"] if tool == "machop-dask" else []
            figures = cost([MACHOP, "match", given.records, "--out", folder, *where])
        found, truth = (pd.read_csv(file, dtype=str) for file in (clusters, given.truth))
    if set(found.id) != set(truth.id):
        raise RuntimeError(f"{tool} left records of {given.records.name} out of its clusters")
    return figures | cluster_quality(found, truth)


def warm_up() -> None:
    """The first run after an install compiles Machop's loops."""
    with tempfile.TemporaryDirectory() as folder:
        write_people(2000, Path(folder, "people.csv"), SEED)
        cost([MACHOP, "match", "people.csv", "--out", "out"], cwd=folder)


def measured(rows: list[str], repeat: int, folder: Path) -> Iterator[tuple[str, list[dict]]]:
    """Rows take turns, so that a slow spell of the machine falls on every tool."""
    if any("machop" in row for row in rows):
        warm_up()
    runs: dict[str, list[dict]] = {row: [] for row in rows}
    for row in rows * repeat:
        name, tool = row.split("/")
        is_help = name == "help"
        runs[row] += [
            cost([MACHOP, "--help"]) if is_help else run_once(tool, prepared(name, folder))
        ]
        yield row, runs[row]


def selected(rows: list[str], parts: list[str]) -> list[str]:
    chosen = set()
    for part in parts:
        if not (named := [part] if part in rows else [row for row in rows if part in row]):
            sys.exit(f"No row has {part!r} in its name. The rows are: {', '.join(rows)}.")
        chosen.update(named)
    return [row for row in rows if row in chosen or not parts]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW")
    parser.add_argument("--repeat", type=int, default=3, help="the median of this many runs")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as inputs:
        for row, runs in measured(selected(ROWS, asked.rows), asked.repeat, Path(inputs)):
            medians = {key: median(run[key] for run in runs) for key in runs[0]}
            record("scale", row, **medians, runs=len(runs))
