"""Materializes a task's stale assets in this process, with no daemon."""

from __future__ import annotations

import dagster as dg
from dagster._core.errors import DagsterAssetCheckFailedError

from machop_pipeline.assets.factory import FULL_TAG, Listener, dagster_assets
from machop_pipeline.orchestration.instance import prepare_home
from machop_pipeline.resources.project import Project, Task
from machop_pipeline.resources.services import project_resources
from machop_pipeline.runtime.errors import InputError

TASK_TAG = "machop/task"


def run_assets(
    project: Project, task: Task, names: list[str], on_done: Listener, *, full: bool = False
) -> None:
    """A failed check stays on its artifact. Any other failure of a step is raised."""
    with dg.DagsterInstance.from_config(str(prepare_home(project))) as instance:
        try:
            dg.materialize(
                dagster_assets(task, on_done),
                selection=dg.AssetSelection.assets(*([task.name, name] for name in names)),
                resources=project_resources(project),
                instance=instance,
                tags={TASK_TAG: task.name} | ({FULL_TAG: "true"} if full else {}),
                run_config={"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
            )
        except dg.Failure as failure:
            raise InputError(failure.description) from failure
        except DagsterAssetCheckFailedError:
            pass
