"""Materializes a task's stale assets in this process, with no daemon."""

from __future__ import annotations

import dagster as dg
from dagster._core.errors import DagsterAssetCheckFailedError, DagsterExecutionInterruptedError
from sqlalchemy.exc import DatabaseError

from machop_pipeline.assets.factory import FULL_TAG, TASK_TAG, Listener, dagster_assets
from machop_pipeline.orchestration.housekeeping import remove_old_runs
from machop_pipeline.orchestration.instance import opened_instance, unusable_home
from machop_pipeline.resources.project import Project, Task
from machop_pipeline.resources.services import project_resources
from machop_pipeline.runtime.errors import InputError


def run_assets(
    project: Project, task: Task, names: list[str], on_done: Listener, *, full: bool = False
) -> None:
    """A failed check stays on its artifact. Any other failure of a step is raised."""
    with opened_instance(project) as instance:
        try:
            remove_old_runs(project, instance)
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
        except DagsterExecutionInterruptedError:
            raise KeyboardInterrupt from None
        except DatabaseError as error:
            raise unusable_home(project, error) from error
