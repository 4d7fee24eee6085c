"""Decides which of a task's assets must run."""

from __future__ import annotations

from typing import Any

from filelock import Timeout

from machop_pipeline.assets.declaration import Asset, Workbench, blocked_by
from machop_pipeline.assets.fingerprints import fingerprint
from machop_pipeline.assets.graph import task_assets
from machop_pipeline.resources.project import Project, Task
from machop_pipeline.runtime.artifact_store import Artifact, ArtifactStore, digest_of
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.label_store import LabelStore


def open_workbench(project: Project, task: Task) -> Workbench:
    return Workbench(task, ArtifactStore(project.artifact_folder), LabelStore(project.label_file))


def stale_assets(bench: Workbench) -> list[str]:
    """In running order. It asks the artifact store, so it holds whichever Dagster instance ran."""
    return list(_plan(bench))


def runnable_assets(bench: Workbench) -> list[str]:
    """The stale assets, less those that would only fail the same check again or wait on it."""
    return [name for name, blocked in _plan(bench).items() if not blocked]


def input_state(bench: Workbench) -> str:
    """Changes with every setting, file and label that the task depends on."""
    reads = [_reads(asset, bench) for asset in task_assets(bench.settings)]
    return digest_of([reads, bench.labels.last_change(bench.task.name)])


def is_running(bench: Workbench) -> bool:
    """Whether any process is inside one of the task's steps."""
    try:
        with bench.artifacts.lock(bench.task.name).acquire(timeout=0):
            return False
    except Timeout:
        return True


def _plan(bench: Workbench) -> dict[str, bool]:
    """Each stale asset, and whether a failed check holds it back."""
    fresh: dict[str, Artifact] = {}
    stale: dict[str, bool] = {}
    for asset in task_assets(bench.settings):
        artifact = bench.current(asset.name)
        if not (
            artifact
            and all(parent in fresh for parent in asset.after)
            and artifact.fingerprint == fingerprint(asset, _reads(asset, bench), fresh)
            and all((bench.task.out / name).exists() for name in asset.outputs)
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
