"""The project's own Dagster instance, and the server that shows it."""

from __future__ import annotations

import os
import signal
import socket
import sys
from pathlib import Path
from typing import NoReturn

from machop_pipeline.resources.project import Project
from machop_pipeline.runtime.errors import InputError

HOST = "127.0.0.1"
INSTANCE_SETTINGS = """\
telemetry:
  enabled: false
nux:
  enabled: false
# Capturing output would start two processes a run and hide the progress bars.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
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


def serve(project: Project, port: int) -> NoReturn:
    """Become `dagster dev`: the webserver and the daemon, until interrupted."""
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise InputError(f"port {port}: {cause}. Choose another with --port.") from None
    # -P: a file in the project must not shadow a module.
    command = [sys.executable, "-P", "-W", "ignore", "-m", "dagster", "dev"]
    command += ["--module-name", "machop_pipeline.definitions", "--log-level", "warning"]
    command += ["--host", HOST, "--port", str(port)]
    environment = {**os.environ, "DAGSTER_HOME": str(prepare_home(project))}
    print(f"Starting the Dagster UI at http://{HOST}:{port} (Ctrl-C stops it)", flush=True)
    # A shell starts background jobs with SIGINT ignored, and Dagster then ignores SIGTERM too.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.chdir(project.root)
    os.execve(sys.executable, command, environment)
