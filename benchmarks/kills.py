"""Kills Machop at seeded random moments, and checks what is left and what the next run makes of it.

python -m benchmarks.kills [SCENARIO ...] [--kills 50] [--no-save]

Every process is forked from this one, which has the libraries imported and has done no work. So a
moment, drawn over the CPU time of an undisturbed run, never falls in the imports.
"""

import argparse
import gc
import hashlib
import importlib
import json
import multiprocessing
import os
import pkgutil
import random
import re
import shutil
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from multiprocessing.process import BaseProcess
from pathlib import Path

import openpyxl
import psutil

import machop_pipeline
from benchmarks.results import record
from machop_pipeline.cli import main as machop
from machop_pipeline.resources.project import Project
from machop_pipeline.runtime.label_store import LabelStore

DATA = Path(__file__).parents[1] / "examples" / "data"
PRODUCTS = {"left": "catalogue.csv", "right": "listings.csv", "labels": "product_labels.csv"}
TINY = {"backbone": "encoder", "layers": 1, "epochs": 30, "max_length": 48}
MATCH = ["match", "catalogue.csv", "listings.csv", "--out", "out/task"]
SHEET, LOG = "out/task/review.xlsx", "stderr.txt"
CHECKPOINTS = ".machop/cache/checkpoints/*"
PAGE_LABELS = 40
Labels = set[tuple]


def start(folder: Path, work: Callable[[], int | None]) -> BaseProcess:
    def child() -> None:
        os.chdir(folder)
        os.environ["MACHOP_CACHE"] = str(folder / ".machop" / "cache")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        os.dup2(os.open(LOG, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
        sys.exit(work())

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    return process


def run(
    folder: Path, command: list[str], kill_at: float = float("inf"), during: str = LOG
) -> tuple[int, float]:
    """The exit status, and the CPU seconds that it had while some file matched `during`."""
    process = start(folder, lambda: machop(command))
    clock, first, seconds = psutil.Process(process.pid), None, 0.0
    while process.is_alive():
        if any(folder.glob(during)):
            now = sum(clock.cpu_times()[:2])
            first = now if first is None else first
            if (seconds := now - first) >= kill_at:
                process.kill()
        time.sleep(0.02)
    return process.exitcode or 0, seconds


def finish(folder: Path, command: list[str], during: str = LOG) -> float:
    status, seconds = run(folder, command, during=during)
    if (said := (folder / LOG).read_text()) or status:
        raise RuntimeError(f"exit status {status}: {said[-2000:]}")
    return seconds


def configure(folder: Path, **task: object) -> None:
    (folder / "machop.yaml").write_text(json.dumps({"tasks": {"task": task}}))


def answers(folder: Path) -> set[tuple[str, ...]]:
    lines = (folder / "product_answers.csv").read_text().splitlines()[1:]
    return {tuple(line.split(",")) for line in lines}


def type_labels(folder: Path) -> None:
    book, truth = openpyxl.load_workbook(folder / SHEET), answers(folder)
    for row in [row for row in book.active.iter_rows(min_row=2) if row[2].value is None][:20]:
        row[2].value = int((row[0].value, row[1].value) in truth)
    book.save(folder / SHEET)


def matched_and_reviewed(folder: Path) -> None:
    finish(folder, [*MATCH, "--labels", "product_labels.csv"])
    type_labels(folder)


def new_project(folder: Path) -> None:
    configure(folder, **PRODUCTS)


def finished_project(folder: Path) -> None:
    new_project(folder)
    finish(folder, ["run"])


def labels_changed(folder: Path) -> None:
    finished_project(folder)
    type_labels(folder)
    with (folder / "product_labels.csv").open("a") as file:
        file.write("00001,L96313,0\n")


def rows_changed(folder: Path) -> None:
    """Ten rows go, ten come, and one turns into another supplier, which splits its cluster."""
    configure(folder, left="suppliers.csv")
    header, *rows = (file := folder / "suppliers.csv").read_text().splitlines()
    file.write_text("\n".join([header, *rows[:-10]]))
    finish(folder, ["run"])
    pairs = (line.split(",") for line in (folder / "out/task/matches.csv").read_text().split()[1:])
    moved = next(left for left, right, _ in pairs if min(left, right) > "S050")
    other = rows[20].partition(",")[2]
    rows = [f"{moved},{other}" if row.startswith(moved) else row for row in rows]
    file.write_text("\n".join([header, *rows[10:]]))


def transformer_chosen(folder: Path) -> None:
    few = PRODUCTS | {"blocking": {"k": 2, "min_recall": 0}}  # so that scoring is quick
    configure(folder, **few)
    finish(folder, ["run"])
    start(folder, save_tiny_encoder).join()
    configure(folder, **few, matcher="sequenced", transformer=TINY, training={"min_f1": 0})


def save_tiny_encoder() -> None:
    from transformers import BertConfig, BertModel, BertTokenizer

    words = sorted(set(re.findall(r"\w+", Path("catalogue.csv").read_text().lower())))
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 64}
    BertTokenizer({token: n for n, token in enumerate(tokens)}).save_pretrained("encoder")
    BertModel(BertConfig(vocab_size=len(tokens), **sizes)).save_pretrained("encoder")


def label_on_page(folder: Path, start_at: int = 0, kill_at: float = 0) -> tuple[Labels, float]:
    """The labels that were acknowledged, and the seconds from the server's first answer on."""
    from machop_pipeline.orchestration.serving import page_server

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        port = listener.getsockname()[1]
        server = start(folder, lambda: page_server(Project.open()).run([listener]))
    connection, acknowledged = HTTPConnection("127.0.0.1", port, timeout=120), set()

    def call(name: str, **body: object) -> None:
        sent = json.dumps({"task": "task"} | body)
        connection.request("POST", f"/api/{name}", sent, {"Content-Type": "application/json"})
        if "error" in (answer := json.load(connection.getresponse())):
            raise RuntimeError(answer["error"])

    signal.signal(signal.SIGALRM, lambda *_: server.kill())
    known = {pair[:2] for pair in sheet_labels(folder)}
    try:
        with closing(connection), suppress(ConnectionError, HTTPException):
            call("state")
            started = time.monotonic()
            signal.setitimer(signal.ITIMER_REAL, kill_at)
            for left, right in sorted(answers(folder) - known)[start_at:PAGE_LABELS]:
                call("label", pair={"left_id": left, "right_id": right}, label=1, origin="search")
                acknowledged.add((left, right, 1))
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        server.kill()
        server.join()
    return acknowledged, time.monotonic() - started


def sheet_rows(path: Path) -> list[tuple]:
    with closing(openpyxl.load_workbook(path, read_only=True)) as book:
        return list(book.active.iter_rows(min_row=2, max_col=3, values_only=True))


def sheet_labels(folder: Path) -> Labels:
    rows = sheet_rows(folder / SHEET) if (folder / SHEET).exists() else []
    return {row for row in rows if row[2] is not None}


def stored_labels(folder: Path) -> Labels:
    """Read from a copy, since opening the store would mend it ahead of the next run."""
    with tempfile.TemporaryDirectory() as copy, suppress(FileNotFoundError):
        shutil.copytree(folder / "machop-labels", copy, dirs_exist_ok=True)
        labels = LabelStore(Path(copy, "labels.sqlite")).current("task").to_pylist()
        return {(row["left_id"], row["right_id"], row["label"]) for row in labels}
    return set()


def content(path: Path) -> object:
    if path.is_dir():
        return {inner.name: content(inner) for inner in path.iterdir()}
    if path.suffix == ".xlsx":  # its bytes hold the time
        return sheet_rows(path)
    return hashlib.sha256(path.read_bytes()).hexdigest()


def outputs(folder: Path) -> dict[str, object]:
    return {path.name: content(path) for path in folder.glob("out/task/[!.]*")}


def leftovers(folder: Path) -> list[str]:
    kinds = "**/.machop-draft-*", ".machop/artifacts/*/*/draft", CHECKPOINTS
    return [str(path.relative_to(folder)) for kind in kinds for path in folder.glob(kind)]


def is_empty_draft(path: Path) -> bool:
    return path.name.startswith(".machop-draft-") and not (path / "files").exists()


@dataclass(frozen=True)
class Scenario:
    prepare: Callable[[Path], None]
    command: tuple[str, ...] = ("run",)
    on_page: bool = False
    during: str = LOG  # moments are drawn while a file matches this


SCENARIOS = {
    "training": Scenario(transformer_chosen, during=CHECKPOINTS),
    "match": Scenario(matched_and_reviewed, (*MATCH, "--labels", SHEET)),
    "first-run": Scenario(new_project),
    "label-change": Scenario(labels_changed),
    "changed-rows": Scenario(rows_changed),
    "page": Scenario(finished_project, on_page=True),
}


class Trial:
    """A scenario's starting state, and what an undisturbed run makes of it."""

    def __init__(self, scenario: Scenario, scratch: Path) -> None:
        self.scenario, self.command = scenario, list(scenario.command)
        self.folder, self.original = scratch / "project", scratch / "original"
        scenario.prepare(shutil.copytree(DATA, self.folder))
        shutil.copytree(self.folder, self.original)
        self.before = outputs(self.folder)
        self.given = stored_labels(self.folder) | sheet_labels(self.folder)
        labelling = label_on_page(self.folder)[1] if scenario.on_page else 0
        running = finish(self.folder, self.command, scenario.during)
        self.seconds = labelling or running
        self.after, self.labels = outputs(self.folder), stored_labels(self.folder)

    def kill(self, share: float) -> Labels | None:
        """The labels acknowledged meanwhile, or None if the work was done before the moment."""
        shutil.rmtree(self.folder)
        shutil.copytree(self.original, self.folder)
        if self.scenario.on_page:
            acknowledged, _ = label_on_page(self.folder, kill_at=share * self.seconds)
            return acknowledged if len(acknowledged) < PAGE_LABELS else None
        status, _ = run(self.folder, self.command, share * self.seconds, self.scenario.during)
        return set() if status == -signal.SIGKILL else None

    def faults(self, acknowledged: Labels) -> list[str]:
        folder = self.folder
        lost = (self.given | acknowledged) - stored_labels(folder) - sheet_labels(folder)
        faults = [f"lost the label {label}" for label in lost] + [
            f"left {name} neither old nor new"
            for name, found in outputs(folder).items()
            if found not in (self.before.get(name), self.after.get(name))
        ]
        try:
            if self.scenario.on_page:  # the page sends again what had no answer
                label_on_page(folder, len(acknowledged))
            finish(folder, self.command)
        except RuntimeError as error:
            return [*faults, f"the next run failed: {error}"]
        made = outputs(folder)
        faults += [f"{n} differs" for n in made | self.after if made.get(n) != self.after.get(n)]
        faults += ["the labels differ"] * (stored_labels(folder) != self.labels)
        # An empty draft may be a live writer's, so it is given a minute.
        litter = (path for path in leftovers(folder) if not is_empty_draft(folder / path))
        return faults + [f"{path} is left over" for path in litter]


def import_libraries(transformers: bool) -> None:
    os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")
    gc.disable()
    own = pkgutil.walk_packages(machop_pipeline.__path__, "machop_pipeline.")
    heavy = ("neural", "adaptation", "topic_classifier", "dask", "experts")
    names = [found.name for found in own if transformers or not any(h in found.name for h in heavy)]
    names += ["great_expectations", "lightgbm", "dagster._core.storage.sqlite_storage"]
    for name in names + ["transformers.models.bert.modeling_bert"] * transformers:
        importlib.import_module(name)
    importlib.import_module("numba").njit(lambda: 0)()  # loads its compiler's tables
    gc.freeze()
    gc.enable()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", help=", ".join(SCENARIOS))
    parser.add_argument("--kills", type=int, default=50, help="in all, shared among the scenarios")
    parser.add_argument("--no-save", action="store_true")
    args = parser.parse_args()
    names, failed = args.scenarios or list(SCENARIOS), 0
    import_libraries(transformers="training" in names)
    for place, name in enumerate(names):
        with tempfile.TemporaryDirectory() as scratch:
            trial, moments = Trial(SCENARIOS[name], Path(scratch)), random.Random(name)
            for number in range(len(range(place, args.kills, len(names)))):
                while (acknowledged := trial.kill(share := moments.random())) is None:
                    pass
                row = {"share": share, "of seconds": trial.seconds, "left": leftovers(trial.folder)}
                row |= {"acknowledged": len(acknowledged), "faults": trial.faults(acknowledged)}
                failed += bool(row["faults"])
                if args.no_save:
                    print(name, row, flush=True)
                else:
                    record("kills", f"{name}/{number + 1}", **row)
    print(f"Survived {args.kills - failed} of {args.kills} kills.")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
