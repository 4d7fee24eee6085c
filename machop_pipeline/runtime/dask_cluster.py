"""Connects to a Dask scheduler or starts a local one, and checks what its machines run."""

from __future__ import annotations

import atexit
import logging
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING

from machop_pipeline.runtime.errors import InputError

if TYPE_CHECKING:
    from distributed import Client

LOOPBACK = "127.0.0.1"
CONNECT_SECONDS, WAIT_FOR_WORKERS_SECONDS = 10, 120

_open: dict[str | int, tuple[Client, ExitStack]] = {}
_opening = threading.Lock()


def require_dask() -> None:
    if find_spec("distributed") is None:
        raise InputError("dask: not installed. Run: pip install 'machop-pipeline[dask]'")


def client_of(cluster: str | int) -> Client:
    """Of a scheduler's address, or of so many local workers. It stays open for the next step."""
    with _opening:
        if cluster in _open and _open[cluster][0].status != "running":
            _open.pop(cluster)[1].close()
        if cluster not in _open:
            with ExitStack() as stack:
                start = (
                    _connect(cluster, stack) if isinstance(cluster, str) else _start(cluster, stack)
                )
                _open[cluster] = start, stack.pop_all()
            # Last in, first out: this must come before the handlers that Dask's import added.
            atexit.unregister(close_clusters)
            atexit.register(close_clusters)
        return _open[cluster][0]


def close_clusters() -> None:
    with _opening:
        while _open:
            _open.popitem()[1][1].close()


def _connect(address: str, stack: ExitStack) -> Client:
    from distributed import Client
    from distributed.utils import silence_logging_cmgr

    # Dask logs tracebacks for the failures that we explain in a line.
    stack.enter_context(silence_logging_cmgr(logging.CRITICAL))
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"dask: cannot reach a scheduler at {address} ({str(error).splitlines()[0]}). "
            "Start it or correct the address, or remove 'dask' to use this machine's threads."
        ) from None
    stack.callback(client.close)
    signature = signature_function()
    found = {"the scheduler": client.run_on_scheduler(signature)}
    found |= {f"the worker at {name}": its for name, its in client.run(signature).items()}
    for machine, its in found.items():
        refuse_other_code(machine, its, signature())
    return client


def _start(workers: int, stack: ExitStack) -> Client:
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=0,
        host=LOOPBACK,
        dashboard_address=f"{LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    )
    stack.callback(cluster.close)
    # Workers of LocalCluster's own would import the user's script again, and so run it.
    command = [sys.executable, "-P", "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
    command += [f"--host={LOOPBACK}", f"--dashboard-address={LOOPBACK}:0", "--no-dashboard"]
    command += [f"--nworkers={workers}", "--nthreads=1", "--memory-limit=0", "--death-timeout=60"]
    inherited = {"PYTHONPATH": os.pathsep.join(sys.path), "DASK_LOGGING__DISTRIBUTED": "critical"}
    process = stack.enter_context(subprocess.Popen(command, env=os.environ | inherited))
    stack.callback(process.terminate)
    client = Client(cluster, set_as_default=False)
    stack.callback(client.close)
    with suppress(TimeoutError):
        client.wait_for_workers(workers, WAIT_FOR_WORKERS_SECONDS)
    return client


def worker_threads(client: Client) -> dict[str, int]:
    """By address. Waits for a cluster that is starting, or whose workers all died."""
    try:
        while not (threads := client.nthreads()):
            client.wait_for_workers(1, WAIT_FOR_WORKERS_SECONDS)
    except TimeoutError:
        raise InputError(
            f"dask: the scheduler has had no worker for {WAIT_FOR_WORKERS_SECONDS} seconds. "
            f"Start some with 'dask worker {client.scheduler.address}'."
        ) from None
    return threads


def signature_function() -> Callable[[], str]:
    """Nested, so that it travels by value and also answers where Machop is missing."""

    def signature() -> str:
        from importlib.metadata import version
        from sys import version_info

        try:
            from machop_pipeline.runtime.code_version import code_version

            machop = f"Machop {version('machop-pipeline')} (code {code_version()[:8]})"
        except ImportError:
            machop = "no Machop, or an earlier one,"
        return f"{machop} on Python {version_info.major}.{version_info.minor}"

    return signature


def refuse_other_code(machine: str, its: str, ours: str) -> None:
    if its != ours:
        raise InputError(
            f"dask: {machine} has {its}, and this run has {ours}. "
            "Install the same there, and restart it."
        )
