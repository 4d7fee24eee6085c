"""A Machop project as Dagster definitions."""

from pathlib import Path

import dagster as dg

from machop_pipeline.assets.factory import dagster_assets
from machop_pipeline.orchestration.sensor import rerun_sensor
from machop_pipeline.resources.project import Project
from machop_pipeline.resources.services import project_resources


def build_definitions(
    folder: Path | str = Path(), executor: dg.ExecutorDefinition | None = dg.in_process_executor
) -> dg.Definitions:
    """The assets and sensors of the machop.yaml in `folder`.

    Steps share a process by default, since starting one costs more than most steps do. Pass
    `executor=None` to merge with definitions that have their own.
    """
    project = Project.open(folder)
    assets = {name: dagster_assets(task) for name, task in project.tasks.items()}
    return dg.Definitions(
        assets=[asset for group in assets.values() for asset in group],
        sensors=[rerun_sensor(task, assets) for task in project.tasks.values()],
        resources=project_resources(project),
        executor=executor,
    )


@dg.definitions
def defs() -> dg.Definitions:
    """The project in the working directory."""
    return build_definitions()
