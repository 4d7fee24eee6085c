"""Runs a command until standard input closes, then ends it and all that it started.

It must lead a process group of its own. The input closes even if the parent is killed.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from subprocess import DEVNULL, PIPE, STDOUT

SECONDS_TO_STOP = 10


def keep(command: list[str]) -> None:
    # Handlers, since a command would inherit an ignored signal, and Dagster then never stops.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    child = subprocess.Popen(command, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT)
    over, dismissed = threading.Event(), threading.Event()

    def relay() -> None:
        """What a command says of being stopped, even halfway through an import, helps nobody."""
        for line in child.stdout or ():
            if not dismissed.is_set():
                with suppress(OSError):
                    os.write(sys.stderr.fileno(), line)

    def watch(wait: Callable[[], object]) -> None:
        wait()
        over.set()

    threading.Thread(target=relay, daemon=True).start()
    for wait in (child.wait, sys.stdin.buffer.read):
        threading.Thread(target=watch, args=[wait], daemon=True).start()
    over.wait()
    if child.poll() is None:
        dismissed.set()
    child.send_signal(signal.SIGINT)
    with suppress(subprocess.TimeoutExpired):
        child.wait(SECONDS_TO_STOP)
    os.killpg(os.getpid(), signal.SIGTERM)
    time.sleep(0.5)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    keep(sys.argv[1:])
