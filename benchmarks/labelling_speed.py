"""How long a labeller waits, on walmart-amazon. It needs Chromium and an idle machine.

python -m benchmarks.labelling_speed
"""

import json
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.datasets import path_of, read
from benchmarks.prior.build import held_out_prior
from benchmarks.results import record

SET = "walmart-amazon"
PRESSES, RERUNS = 100, 5
PAUSE_MS = 250  # between presses: faster than anyone can read
MACHOP = Path(sys.executable).with_name("machop")
# A message posted from an animation frame arrives once that frame has been drawn.
STOPWATCH = """() => {
  const stage = document.querySelector("[data-key]");
  let pressed = null;
  window.waits = [];
  addEventListener("keydown", (event) => (pressed = event.timeStamp), true);
  new MutationObserver(() => {
    if (pressed === null || !stage.dataset.key) return;
    const start = pressed, channel = new MessageChannel();
    pressed = null;
    channel.port1.onmessage = () => waits.push(performance.now() - start);
    requestAnimationFrame(() => channel.port2.postMessage(0));
  }).observe(stage, { attributeFilter: ["data-key"] });
}"""


def key_press(folder: str) -> None:
    """From the key to the drawn next pair, under `machop ui`, whose sensor is free to rerun."""
    gold = set(read(SET, "matches.csv")[["left_id", "right_id"]].itertuples(index=False, name=None))
    port, page_port = _free_port(), _free_port()
    command = [MACHOP, "ui", f"--port={port}", f"--page-port={page_port}"]
    with subprocess.Popen(command, cwd=folder) as server, sync_playwright() as playwright:
        try:
            _wait_for(port)
            quiet = ["--disable-background-networking", "--disable-component-update"]
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=quiet
            )
            page = browser.new_page()
            page.goto(f"http://127.0.0.1:{page_port}")
            page.wait_for_selector(".head b")
            page.evaluate(STOPWATCH)
            for _ in range(PRESSES):
                page.wait_for_timeout(PAUSE_MS)
                page.wait_for_selector(".head b")
                pair = tuple(page.locator(".head b").all_inner_texts())
                page.keyboard.press("y" if pair in gold else "n")
            page.wait_for_timeout(PAUSE_MS)
            page.wait_for_selector("#saved.saved")
            waits = page.evaluate("waits")
        finally:
            server.terminate()
    median, slow = np.percentile(waits, [50, 95]).tolist()
    record("labelling_speed", "key press", presses=len(waits), median_ms=median, p95_ms=slow)


def changed_label(folder: str) -> None:
    """The whole of `machop run`, with the labels of `key_press`, after one more is flipped."""
    left_id, right_id = read(SET, "matches.csv")[["left_id", "right_id"]].iloc[0]
    matches, whole, until_matches = Path(folder, "out/task/matches.csv"), [], []
    for turn in range(RERUNS):
        label = f"left_id,right_id,label\n{left_id},{right_id},{turn % 2}\n"
        Path(folder, "label.csv").write_text(label)
        _machop(folder, "labels", "import", "task", "label.csv")
        started = time.time()
        _machop(folder, "run")
        whole.append(time.time() - started)
        until_matches.append(matches.stat().st_mtime - started)
        assert (f"\n{left_id},{right_id}," in matches.read_text()) == bool(turn % 2)
    seconds, matches_seconds = np.median([whole, until_matches], axis=1).tolist()
    record("labelling_speed", "changed label", seconds=seconds, until_matches=matches_seconds)


def _machop(folder: str, *arguments: str) -> None:
    subprocess.run([MACHOP, *arguments], cwd=folder, check=True, stdout=subprocess.DEVNULL)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def _wait_for(port: int) -> None:
    for _ in range(300):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(1)
    raise TimeoutError("Dagster did not start.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as project:
        task = {side: path_of(SET, f"{side}.csv") for side in ("left", "right")}
        task |= {"matcher": "light", "training": {"prior": held_out_prior(SET)}}
        Path(project, "machop.yaml").write_text(json.dumps({"tasks": {"task": task}}, default=str))
        _machop(project, "run")
        key_press(project)
        changed_label(project)
