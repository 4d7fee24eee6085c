"""A Machop project as Dagster definitions."""

from pathlib import Path

import dagster as dg

from machop_pipeline.assets.factory import dagster_assets
from machop_pipeline.resources.project import Project
from machop_pipeline.resources.services import project_resources


def build_definitions(
    folder: Path | str = Path(), executor: dg.ExecutorDefinition | None = dg.in_process_executor
) -> dg.Definitions:
    """The assets of the machop.yaml in `folder`.

    Steps share a process by default, since starting one costs more than most steps do. Pass
    `executor=None` to merge with definitions that have their own.
    """
    project = Project.open(folder)
    return dg.Definitions(
        assets=[asset for task in project.tasks.values() for asset in dagster_assets(task)],
        resources=project_resources(project),
        executor=executor,
    )


@dg.definitions
def defs() -> dg.Definitions:
    """The project in the working directory."""
    return build_definitions()
