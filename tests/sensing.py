"""Evaluates a project's sensors, with the clock put forward."""

import time
from types import SimpleNamespace

import dagster as dg

from machop_pipeline.definitions import build_definitions
from machop_pipeline.orchestration import sensor


def ticking(project, instance, monkeypatch):
    definitions, cursors = build_definitions(project.root), {}

    def tick(later=10, task="products"):
        """The assets asked for `later` seconds from now. Another task's come as TASK/ASSET."""
        monkeypatch.setattr(sensor, "time", SimpleNamespace(time=lambda: time.time() + later))
        rerun = definitions.resolve_sensor_def(f"rerun_{task}")
        assert rerun.default_status == dg.DefaultSensorStatus.RUNNING
        context = dg.build_sensor_context(
            instance, cursors.get(task), definitions=definitions, resources=definitions.resources
        )
        result = rerun.evaluate_tick(context)
        cursors[task] = result.cursor
        keys = (key.to_user_string() for run in result.run_requests for key in run.asset_selection)
        return [key.removeprefix(f"{task}/") for key in keys]

    return tick
