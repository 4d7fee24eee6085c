"""`machop ui` as users run it: the real Dagster server, its daemon and the page, in Chromium."""

import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
from projects import PRODUCTS, pairs_of
from serving import answer, chromium, eventually, free_port, post, shown_pair, tab

MACHOP = Path(sys.executable).with_name("machop")
RUNS = "{ runsOrError { ... on Runs { results { status assetSelection { path } } } } }"


def test_materialize_in_dagster_label_on_the_page_and_the_sensor_reruns(project):
    project.configure(products=PRODUCTS)
    port, page_port = free_port(), free_port()
    matches = project.root / "out/products/matches.csv"

    def ask(query):
        with suppress(OSError, json.JSONDecodeError):
            return post(port, "/graphql", {"query": query})[1]["data"]

    def ended_runs():
        runs = ask(RUNS)["runsOrError"]["results"]
        return runs if all(run["status"] in ("SUCCESS", "FAILURE") for run in runs) else []

    with chromium() as browser:
        server = subprocess.Popen([MACHOP, "ui", f"--port={port}", f"--page-port={page_port}"])
        try:
            eventually(lambda: ask(RUNS))
            with tab(browser, f"http://127.0.0.1:{page_port}") as page:
                page.wait_for_selector("text=There are no pairs yet")
                with page.expect_popup() as opened:
                    page.click("#dagster")
                dagster = opened.value
                dagster.get_by_role("button", name="Materialize all").click(timeout=120_000)
                assert [run["status"] for run in eventually(ended_runs)] == ["SUCCESS"]
                dagster.goto(f"http://127.0.0.1:{port}/assets/products/label_queue")
                link = dagster.locator(f"a[href='http://127.0.0.1:{page_port}/?task=products']")
                link.first.wait_for(timeout=60_000)
                dagster.close()

                before, overruled = pairs_of(matches), set()
                for _ in range(4):
                    overruled.add(answer(page, "n" if shown_pair(page) in before else "y"))
                page.wait_for_selector("#health.behind")
                page.wait_for_selector("#health.current", timeout=300_000)
                assert shown_pair(page) not in overruled

            assert overruled <= before ^ pairs_of(matches)
            rerun, _ = eventually(ended_runs)
            names = {asset["path"][1] for asset in rerun["assetSelection"]}
            assert rerun["status"] == "SUCCESS" and {"labels", "matches"} <= names
            assert names.isdisjoint({"raw_collections", "blocked_candidates", "pair_features"})
            started = psutil.Process(server.pid).children(recursive=True)
        finally:
            server.terminate()
            assert server.wait() == 0

    eventually(lambda: not any(map(is_alive, started)), seconds=5)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
