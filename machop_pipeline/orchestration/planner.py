"""Decides which of a task's assets must run."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

from filelock import Timeout

from machop_pipeline.assets.declaration import Asset, Workbench, blocked_by
from machop_pipeline.assets.fingerprints import is_current, source_state
from machop_pipeline.assets.graph import task_assets, with_ancestors
from machop_pipeline.resources.project import Project, Task
from machop_pipeline.runtime.artifact_store import Artifact, ArtifactStore, digest_of
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.label_store import LabelStore


def open_workbench(project: Project, task: Task) -> Workbench:
    return Workbench(task, ArtifactStore(project.artifact_folder), LabelStore(project.label_file))


def stale_assets(bench: Workbench) -> list[str]:
    """In running order. It asks the artifact store, so it holds whichever Dagster instance ran."""
    stale = _plan(bench).keys() | _behind_sources(bench)
    return [asset.name for asset in task_assets(bench.settings) if asset.name in stale]


def assets_to_run(bench: Workbench) -> list[str]:
    """The stale assets, and those that will be once the stale ones have run."""
    if bench.full:
        return [asset.name for asset in task_assets(bench.settings)]
    return list(_plan(bench, also_stale=_behind_sources(bench)))


def runnable_assets(bench: Workbench) -> list[str]:
    """The stale assets that rerun by themselves.

    Left out are those that would only fail the same check again or wait on it, and those that
    are stale only through a source.
    """
    return [name for name, blocked in _plan(bench).items() if not blocked]


def stale_in_sources(bench: Workbench, names: Container[str]) -> list[tuple[Workbench, list[str]]]:
    """The source tasks in which something must run before these assets can, and what."""
    borrowed = [name for a in task_assets(bench.settings) if a.name in names for name in a.borrows]
    plans = [
        (source, list(_plan(source, with_ancestors(borrowed, source.settings))))
        for source in (bench.source_benches if borrowed else [])
    ]
    return [(source, stale) for source, stale in plans if stale]


def input_state(bench: Workbench) -> str:
    """Changes with every setting, file and label that the task depends on."""
    assets = task_assets(bench.settings)
    reads = [(_reads(asset, bench), source_state(asset, bench)) for asset in assets]
    return digest_of([reads, bench.labels.last_change(bench.task.name)])


def is_running(bench: Workbench) -> bool:
    """Whether any process is inside one of the task's steps, or between those of `machop run`."""
    store, task = bench.artifacts, bench.task.name
    try:
        with store.run_lock(task).acquire(timeout=0), store.lock(task).acquire(timeout=0):
            return False
    except Timeout:
        return True


def _behind_sources(bench: Workbench) -> set[str]:
    return {
        asset.name
        for asset in task_assets(bench.settings)
        if asset.borrows and (made := bench.current(asset.name))
        if made.facts["sources"] != source_state(asset, bench)
        or stale_in_sources(bench, [asset.name])
    }


def _plan(
    bench: Workbench, among: list[Asset] | None = None, also_stale: Container[str] = ()
) -> dict[str, bool]:
    """Each stale asset, and whether a failed check holds it back."""
    fresh: dict[str, Artifact] = {}
    stale: dict[str, bool] = {}
    for asset in among or task_assets(bench.settings):
        artifact = bench.current(asset.name)
        if not (
            artifact
            and asset.name not in also_stale
            and all(parent in fresh for parent in asset.after)
            and is_current(artifact, asset, _reads(asset, bench), fresh, bench)
        ):
            stale[asset.name] = any(stale.get(parent) for parent in asset.after)
        elif blocked_by(artifact):
            stale[asset.name] = True
        else:
            fresh[asset.name] = artifact
    return stale


def _reads(asset: Asset, bench: Workbench) -> Any:
    try:
        return asset.reads(bench)
    except InputError as error:  # the asset will say so when it runs
        return str(error)
