"""Decides which of a task's assets must run."""

from __future__ import annotations

from machop_pipeline.assets.declaration import Asset, Workbench, blocked_by
from machop_pipeline.assets.fingerprints import fingerprint
from machop_pipeline.assets.graph import task_assets
from machop_pipeline.resources.project import Project, Task
from machop_pipeline.runtime.artifact_store import Artifact, ArtifactStore
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.label_store import LabelStore


def open_workbench(project: Project, task: Task) -> Workbench:
    return Workbench(task, ArtifactStore(project.artifact_folder), LabelStore(project.label_file))


def stale_assets(bench: Workbench) -> list[str]:
    """In running order. It asks the artifact store, so it holds whichever Dagster instance ran."""
    fresh: dict[str, Artifact] = {}
    stale = []
    for asset in task_assets(bench.settings):
        artifact = bench.current(asset.name)
        if (
            artifact
            and all(parent in fresh for parent in asset.after)
            and artifact.fingerprint == _wanted(asset, bench, fresh)
            and not blocked_by(artifact)
            and all((bench.task.out / name).exists() for name in asset.outputs)
        ):
            fresh[asset.name] = artifact
        else:
            stale.append(asset.name)
    return stale


def _wanted(asset: Asset, bench: Workbench, upstream: dict[str, Artifact]) -> str | None:
    try:
        return fingerprint(asset, asset.reads(bench), upstream)
    except InputError:  # the asset will say what is wrong when it runs
        return None
