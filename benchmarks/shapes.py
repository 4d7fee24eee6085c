"""Every interface on a small and a large input of every shape, to find where time is lost.

python -m benchmarks.shapes [ROW ...]

A row is SHAPE/SIZE/INTERFACE, and any part of a name selects it: `wide`, `large/cli`.
"""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
import psutil

from benchmarks.labelling_speed import _free_port
from benchmarks.measures import cluster_quality
from benchmarks.people import Country, people
from benchmarks.results import record
from benchmarks.scale import MACHOP, SEED, selected, warm_up
from benchmarks.stopwatch import cost

PRESSES = 20
FROM_A_FRAME = """import sys, pandas, machop_pipeline
frame = pandas.read_json(sys.argv[1], lines=True, dtype=False) if sys.argv[1].endswith("jsonl") \\
    else pandas.read_csv(sys.argv[1], dtype=str)
machop_pipeline.match(frame).clusters.to_csv(sys.argv[2])"""


def short_rows(records: pd.DataFrame, entity: np.ndarray) -> pd.DataFrame:
    return records[["id", "first_and_surname", "dob", "postcode_fake"]]


def wide_rows(records: pd.DataFrame, entity: np.ndarray) -> pd.DataFrame:
    """200 columns: flags, codes, amounts and words, of which a tenth differ between records."""
    random, extra = np.random.default_rng(SEED), {}
    words = Country(random).surnames.words.astype(str)
    for column in range(201 - len(records.columns)):
        options = [2, 12, 300, 100_000][column % 4]
        values = _mostly_kept(random.integers(options, size=len(entity)), entity, random)
        typed = pd.Series(words[values] if column % 3 else values.astype(str))
        extra[f"field_{column}"] = typed.mask(random.random(len(entity)) < 0.2)
    return records.join(pd.DataFrame(extra))


def nested_records(records: pd.DataFrame, entity: np.ndarray) -> pd.DataFrame:
    def objects(**columns: str) -> list[dict]:
        return records[list(columns.values())].set_axis(list(columns), axis=1).to_dict("records")

    jobs, homes = objects(title="occupation"), objects(postcode="postcode_fake")
    return records[["id", "gender"]].assign(
        name=objects(given="first_name", family="surname", full="full_name"),
        birth=objects(date="dob", place="birth_place"),
        history=[{"homes": [home], "jobs": [job]} for home, job in zip(homes, jobs, strict=True)],
    )


def long_documents(records: pd.DataFrame, entity: np.ndarray) -> pd.DataFrame:
    """1,500 words each, of which a tenth differ between copies."""
    random = np.random.default_rng(SEED)
    vocabulary = Country(random).surnames
    drawn = vocabulary.draw(random, len(entity) * 1500).reshape(len(entity), -1)
    texts = vocabulary.words[_mostly_kept(drawn, entity, random)]
    return records[["id"]].assign(text=[b" ".join(words).decode() for words in texts])


def one_block(records: pd.DataFrame, entity: np.ndarray) -> pd.DataFrame:
    """Everyone has the same surname, postcode and place of birth."""
    kept = records[["id", "first_name", "dob", "gender", "occupation"]]
    return kept.assign(surname="nguyen", birth_place="hanoi", postcode="e8 1aa")


def _mostly_kept(drawn: np.ndarray, entity: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return np.where(random.random(drawn.shape) < 0.1, random.permutation(drawn), drawn[entity])


SHAPES = {
    "short": (short_rows, {"small": 200, "large": 20_000}),
    "wide": (wide_rows, {"small": 200, "large": 2_000}),
    "nested": (nested_records, {"small": 200, "large": 10_000}),
    "documents": (long_documents, {"small": 50, "large": 1_000}),
    "block": (one_block, {"small": 200, "large": 10_000}),
}


def write_input(shape: str, size: str, folder: Path) -> tuple[Path, pd.DataFrame]:
    reshape, sizes = SHAPES[shape]
    records, truth = (table.to_pandas() for table in people(sizes[size], SEED))
    frame = reshape(records, truth.cluster.to_numpy())
    if reshape is nested_records:
        frame.to_json(path := folder / "records.jsonl", orient="records", lines=True)
    else:
        frame.to_csv(path := folder / "records.csv", index=False)
    (folder / "machop.yaml").write_text(json.dumps({"tasks": {"task": {"left": path.name}}}))
    return path, truth


def batch(interface: str, path: Path, truth: pd.DataFrame) -> dict[str, float]:
    command, clusters = {
        "cli": ([MACHOP, "match", path, "--out", "matched"], "matched/clusters.csv"),
        "api": ([sys.executable, "-c", FROM_A_FRAME, path, "found.csv"], "found.csv"),
        "run": ([MACHOP, "run"], "out/task/clusters.csv"),
    }[interface]
    figures = cost(command, cwd=path.parent)
    found = pd.read_csv(path.parent / clusters, dtype=str)
    return figures | {"f1": cluster_quality(found, truth)["f1"]}


def page(folder: Path) -> dict[str, float]:
    """`machop ui` until its first pair, then the calls behind a key press, as Dagster starts.

    The page shows the next pair without waiting for these calls: see labelling_speed.
    """
    if not (folder / "out").exists():
        cost([MACHOP, "run"], cwd=folder)
    port = _free_port()

    def call(name: str, **arguments: object) -> dict:
        connection = HTTPConnection("127.0.0.1", port)
        body = json.dumps({"task": "task"} | arguments)
        connection.request("POST", f"/api/{name}", body, {"Content-Type": "application/json"})
        answer = json.load(connection.getresponse())
        assert "error" not in answer, answer
        return answer

    def next_pair() -> list[dict]:
        call("state")
        return call("deal", client="survey", origin="queue", keep=[], count=1)["cards"]

    command = [MACHOP, "ui", f"--port={_free_port()}", f"--page-port={port}"]
    start, cards, waits = time.perf_counter(), None, []
    with psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as server:
        try:
            while cards is None and server.poll() is None:
                time.sleep(0.02)
                with suppress(ConnectionRefusedError):
                    cards = next_pair()
            seconds, cpu_seconds = time.perf_counter() - start, sum(server.cpu_times()[:2])
            while cards and len(waits) < PRESSES:
                start = time.perf_counter()
                call("label", pair=cards[0]["pair"], label=0, origin="queue")
                cards = next_pair()
                waits.append(1000 * (time.perf_counter() - start))
            press_cpu_ms = 1000 * (sum(server.cpu_times()[:2]) - cpu_seconds) / len(waits)
        finally:
            server.terminate()
    return {
        "seconds": seconds,
        "cpu_seconds": cpu_seconds,
        "press_ms": median(waits),
        "press_cpu_ms": press_cpu_ms,
    }


if __name__ == "__main__":
    inputs = [f"{shape}/{size}" for shape, (_, sizes) in SHAPES.items() for size in sizes]
    rows = [f"{name}/{interface}" for name in inputs for interface in ("cli", "api", "run", "page")]
    rows = selected(rows, sys.argv[1:])
    warm_up()
    for name in dict.fromkeys(row.rpartition("/")[0] for row in rows):
        with tempfile.TemporaryDirectory() as project:
            path, truth = write_input(*name.split("/"), Path(project))
            for row in (row for row in rows if row.startswith(name)):
                interface = row.rpartition("/")[2]
                figures = (
                    page(path.parent) if interface == "page" else batch(interface, path, truth)
                )
                record("shapes", row, records=len(truth), **figures)
