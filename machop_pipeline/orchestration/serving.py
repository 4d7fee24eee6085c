"""Serves the labelling page from this process, with the Dagster UI and its sensor beside it."""

from __future__ import annotations

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import AbstractContextManager, closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import uvicorn
from filelock import FileLock, Timeout

from machop_pipeline.assets.graph import parents, task_assets
from machop_pipeline.orchestration import keeper
from machop_pipeline.orchestration.instance import prepare_home
from machop_pipeline.orchestration.snapshots import ProjectPipeline
from machop_pipeline.resources.project import PAGE_URL_VARIABLE, Project
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.label_store import LabelStore
from machop_pipeline.web.app import labelling_app

HOST = "127.0.0.1"
LOCATION = "machop_pipeline.definitions"


def serve(project: Project, port: int, page_port: int) -> None:
    """Until SIGINT or SIGTERM."""
    with _listen(port, "--port"):
        listener = _listen(page_port, "--page-port")
    dagster_url, page_url = (f"http://{HOST}:{number}" for number in (port, page_port))
    page = page_server(project, f"{dagster_url}/locations/{LOCATION}")
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    # Leaving the block closes the keeper's input, and waits for it.
    with listener, _only_server(project), _start_dagster(project, port, page_url) as dagster:
        print(f"Labelling page  {page_url}\nDagster UI      {dagster_url} (starting)")
        print("Labels rerun the pipeline by themselves. Ctrl-C stops both.", flush=True)
        watched = project.root, port, dagster, page
        threading.Thread(target=_watch, args=watched, daemon=True).start()
        with suppress(KeyboardInterrupt):
            page.run([listener])
        if dagster.poll() is not None:
            raise InputError("Dagster has stopped. Mend what it reports above, and start again.")


def page_server(project: Project, dagster_url: str | None = None) -> uvicorn.Server:
    app = labelling_app(ProjectPipeline(project.root), LabelStore(project.label_file), dagster_url)
    return uvicorn.Server(
        uvicorn.Config(
            app, log_level="warning", lifespan="off", ws="none", timeout_graceful_shutdown=5
        )
    )


def _only_server(project: Project) -> AbstractContextManager[object]:
    """A second one's sensor would start every rerun again."""
    try:
        return FileLock(project.dagster_home.with_name("ui.lock")).acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"{project.root}: 'machop ui' already serves this project. Use its page, or stop it."
        ) from None


def _listen(port: int, option: str) -> socket.socket:
    try:
        listener = socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        cause = os.strerror(error.errno or 0) if isinstance(error, OSError) else "Too large"
        raise InputError(f"port {port}: {cause}. Choose another with {option}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _start_dagster(project: Project, port: int, page_url: str) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-W", "ignore", "-m", "dagster", "dev"]
    command += ["--module-name", LOCATION, "--log-level", "warning"]
    command += ["--host", HOST, "--port", str(port)]
    environment = {
        "DAGSTER_HOME": str(prepare_home(project)),
        # Also where a .env file in the project names another home, whose settings may differ.
        "DAGSTER_DISABLE_TELEMETRY": "1",
        PAGE_URL_VARIABLE: page_url,
        "PYTHONUNBUFFERED": "1",
        "PYTHONSAFEPATH": "1",  # a file in the project must not shadow a module
    }
    return subprocess.Popen(
        [sys.executable, keeper.__file__, *command],
        stdin=subprocess.PIPE,
        cwd=project.root,
        env=os.environ | environment,
        start_new_session=True,
    )


def _watch(folder: Path, port: int, dagster: subprocess.Popen[bytes], page: uvicorn.Server) -> None:
    """Reload Dagster's graph when machop.yaml changes it, and stop the page if Dagster stops."""
    loaded = None
    while dagster.poll() is None:
        with suppress(InputError, OSError, HTTPException):  # half edited, or not yet listening
            graph = {
                (name, asset.name): parents(asset, task)
                for name, task in Project.open(folder).tasks.items()
                for asset in task_assets(task.settings)
            }
            if loaded not in (None, graph):
                _reload(port)
            loaded = graph
        with suppress(subprocess.TimeoutExpired):
            dagster.wait(2)
    page.should_exit = True


def _reload(port: int) -> None:
    query = json.dumps({"query": "mutation { reloadWorkspace { __typename } }"})
    with closing(HTTPConnection(HOST, port, timeout=120)) as connection:
        connection.request("POST", "/graphql", query, {"Content-Type": "application/json"})
        connection.getresponse().read()
