"""The project's own Dagster instance."""

from __future__ import annotations

import os
from pathlib import Path

from machop_pipeline.resources.project import Project

INSTANCE_SETTINGS = """\
telemetry:
  enabled: false
nux:
  enabled: false
# Capturing output would start two processes a run and hide the progress bars.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
# A queue would only add its polling time to every rerun.
run_coordinator:
  module: dagster._core.run_coordinator
  class: DefaultRunCoordinator
python_logs:
  managed_python_loggers: [machop_pipeline]
  python_log_level: WARNING
"""


def prepare_home(project: Project) -> Path:
    home = project.dagster_home
    home.mkdir(parents=True, exist_ok=True)
    if not (home / "dagster.yaml").exists():
        draft = home / f"dagster.{os.getpid()}.tmp"
        draft.write_text(INSTANCE_SETTINGS)
        draft.replace(home / "dagster.yaml")
    return home
