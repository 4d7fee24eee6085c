"""Removes what no run will need again. It touches nothing outside the project's .machop folder."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from machop_pipeline.assets.graph import task_assets
from machop_pipeline.resources.project import Project
from machop_pipeline.runtime.artifact_store import ArtifactStore
from machop_pipeline.runtime.caches import remove_old_checkpoints

if TYPE_CHECKING:
    import dagster as dg

KEPT_RUNS = 100


def remove_unused(project: Project) -> None:
    used = {
        name: {asset.name for asset in task_assets(task.settings)}
        for name, task in project.tasks.items()
    }
    ArtifactStore(project.artifact_folder).keep_only(used)
    for cache in {task.cache for task in project.tasks.values()}:
        remove_old_checkpoints(cache)


def remove_old_runs(project: Project, instance: dg.DagsterInstance) -> None:
    """A run stays while it is an asset's latest. An instance of the user's own is left alone."""
    if Path(instance.root_directory).resolve() != project.dagster_home.resolve():
        return
    if not (old := instance.get_run_ids()[KEPT_RUNS:]):
        return
    made = (record.asset_entry.last_materialization for record in instance.get_asset_records())
    for run in set(old) - {event.run_id for event in made if event}:
        _remove_events(project, run)  # Dagster would fail on a damaged file
        instance.delete_run(run)
        _remove_events(project, run)  # and it leaves an empty one


def _remove_events(project: Project, run: str) -> None:
    for file in (project.dagster_home / "history" / "runs").glob(f"{run}.db*"):
        file.unlink(missing_ok=True)
