"""The commands that work on the project in a folder. Those that return give the exit status."""

from __future__ import annotations

import json
import logging
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import Timeout

from machop_pipeline.assets.declaration import Workbench
from machop_pipeline.assets.label_files import (
    LabelFile,
    ReviewSheet,
    standing_labels,
    take_in_edits,
)
from machop_pipeline.labels.anchors import Anchors
from machop_pipeline.labels.files import read_typed, split_untouched, write_labels
from machop_pipeline.labels.locate import locate_labels
from machop_pipeline.orchestration.housekeeping import remove_unused
from machop_pipeline.orchestration.planner import (
    assets_to_run,
    open_workbench,
    stale_assets,
    stale_in_sources,
)
from machop_pipeline.orchestration.status import check_lines, counts_line, health_lines, task_status
from machop_pipeline.resources.project import SETTINGS_FILE, Project
from machop_pipeline.runtime.artifact_store import Artifact
from machop_pipeline.runtime.errors import InputError

if TYPE_CHECKING:
    from machop_pipeline.reporting.explanation import Explanation

log = logging.getLogger(__name__)


def init_task(
    left: Path | str,
    right: Path | str | None = None,
    *,
    task: str,
    id_column: str | None = None,
    labels: Path | None = None,
    folder: Path = Path(),
    sources: Sequence[str] = (),
    **choices: str | None,
) -> None:
    from machop_pipeline.orchestration.new_task import add_task

    given = {"left": left, "right": right, "id": id_column, "labels": labels}
    settings, proposed = add_task(folder, task, sources, **given, **choices)
    print(f"Added the task {task} to {folder / SETTINGS_FILE}. Run it with 'machop run'.")
    if settings.adapts:
        print(f"It starts from the sources {', '.join(settings.sources)}.")
    if proposed:
        print(
            f"It can start from the labelled tasks {', '.join(proposed)}, which takes some "
            f"minutes of training. For that, uncomment its line 'sources' in {SETTINGS_FILE}."
        )


def run_tasks(task: str | None = None, folder: Path = Path(), *, full: bool = False) -> int:
    project = Project.open(folder)
    tasks = [project.task(task)] if task else list(project.tasks.values())
    if not tasks:
        raise InputError(f"{SETTINGS_FILE} has no task. Add one with 'machop init'.")
    remove_unused(project)
    worst = 0
    for chosen in tasks:
        # One task's bad input does not hold back the others.
        try:
            bench = replace(open_workbench(project, chosen), full=full)
            with _turn(bench):
                worst = max(worst, _run_task(project, bench))
        except InputError as error:
            print("machop: error:", *str(error).splitlines(), file=sys.stderr)
            worst = 2
    return worst


def _turn(bench: Workbench) -> AbstractContextManager[object]:
    lock = bench.artifacts.run_lock(bench.task.name)
    with suppress(Timeout):
        return lock.acquire(timeout=1)  # the page and the sensor hold it for an instant
    print(f"{bench.task.name}: waiting for another run to finish", flush=True)
    return lock.acquire()


def _run_task(project: Project, bench: Workbench) -> int:
    name = bench.task.name
    for source, needed in stale_in_sources(bench, assets_to_run(bench)):
        _materialize(project, source, needed, f"{source.task.name}, a source of {name}")
    _materialize(project, bench, assets_to_run(bench), name)
    status = task_status(bench)
    for line in check_lines(status, "warn"):
        print(line, flush=True)
    for line in check_lines(status, "fail"):
        print(line, file=sys.stderr)
    if status["stale"]:
        print(f"  still stale: {', '.join(status['stale'])}")
    else:
        print(f"  results are in {status['out']}")
    return int(bool(status["failed_checks"]))


def _materialize(project: Project, bench: Workbench, stale: list[str], heading: str) -> None:
    def show(asset: str, artifact: Artifact) -> None:
        print(counts_line(asset, artifact.facts["counts"]), flush=True)

    print(f"{heading}: {_staleness(stale)}", flush=True)
    if stale:
        from machop_pipeline.orchestration.runner import run_assets

        run_assets(project, bench.task, stale, show, full=bench.full)


def _staleness(stale: list[str]) -> str:
    return f"{len(stale)} stale asset{'s' * (len(stale) > 1)}" if stale else "up to date"


def show_status(as_json: bool = False, folder: Path = Path()) -> int:
    project = Project.open(folder)
    tasks = {
        name: task_status(open_workbench(project, task)) for name, task in project.tasks.items()
    }
    if as_json:
        print(json.dumps({"tasks": tasks}, indent=2))
    else:
        for name, status in tasks.items():
            print(f"{name}: {_staleness(status['stale'])}")
            print(*health_lines(status), sep="\n")
    return int(any(status["failed_checks"] or status["failed_steps"] for status in tasks.values()))


def explain_task(
    task: str, left_id: str, right_id: str, folder: Path = Path()
) -> tuple[Explanation, Path]:
    """The explanation, and the task's out folder."""
    from machop_pipeline.orchestration.explain import explain_stored

    project = Project.open(folder)
    bench = open_workbench(project, project.task(task))
    explanation = explain_stored(bench, left_id, right_id)
    if "trained_matcher" in stale_assets(bench):
        log.warning(f"{task} has changed since its last run, which this explains.")
    return explanation, bench.task.out


def serve_ui(port: int = 3000, page_port: int | None = None, folder: Path = Path()) -> None:
    from machop_pipeline.orchestration.serving import serve

    serve(Project.open(folder), port, page_port or port + 1)


def import_labels(task: str, file: Path, folder: Path = Path()) -> None:
    project = Project.open(folder)
    bench = open_workbench(project, project.task(task))
    anchors, typed = Anchors(bench.task.read_inputs()), read_typed(file)
    given = anchors.follow(typed).append_column("place", typed["place"])
    if unknown := locate_labels(given, anchors.raw).unknown:
        first = unknown[:1].to_pylist()[0]
        problem = (
            f"{first['place']}: {first['left_id']!r} with {first['right_id']!r} names a record "
            f"that is not in the task's files. {len(unknown):,} of {len(given):,} labels do."
        )
        if len(unknown) == len(given):
            raise InputError(f"{problem} Write ids as they are there, with any leading zeros.")
        log.warning(f"{problem} They are kept, but unused.")
    with bench.artifacts.lock(task):
        own, sheet = LabelFile(bench), ReviewSheet(bench)
        changed = own.take_in(anchors, todays_numbers=own.is_at(file)) + sheet.take_in(anchors)
        touched, untouched = map(anchors.anchor, split_untouched(typed))
        if file.resolve() != sheet.path:  # its edits are in already
            changed += bench.labels.add(task, touched)
        changed += bench.labels.add(task, untouched, only_new=True)
    print(f"Read {len(given):,} labels from {file}. New or changed in {task}: {changed:,}.")


def export_labels(task: str, file: Path, folder: Path = Path()) -> None:
    project = Project.open(folder)
    bench = open_workbench(project, project.task(task))
    inputs = {path.resolve() for other in project.tasks.values() for path in other.inputs}
    if file.resolve() in inputs:
        raise InputError(f"{file}: is an input of this project. Choose another name.")
    raw = bench.task.read_inputs()
    with bench.artifacts.lock(task):
        take_in_edits(bench, raw)
    labels = standing_labels(bench, raw)
    write_labels(labels, file, Anchors(raw))
    print(f"Wrote {len(labels):,} labels to {file}.")
