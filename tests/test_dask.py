"""Shards on real Dask worker processes, all on 127.0.0.1."""

import json
import os
import pickle
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
import pytest
from distributed import LocalCluster

import machop_pipeline
from benchmarks.people import write_people
from machop_pipeline import InputError, match
from machop_pipeline.blocking import rules
from machop_pipeline.matchers import kernels
from machop_pipeline.runtime import dask_cluster
from machop_pipeline.runtime.dask_executor import TASKS_A_THREAD, DaskExecutor, packed
from machop_pipeline.runtime.settings import dask_settings

WORKERS = 2
RULES = {"blocking": {"rules": {"union": ["top_k", {"exact": "dob"}]}}}


@pytest.fixture(scope="module")
def executor():
    yield DaskExecutor(workers=WORKERS)
    dask_cluster.close_clusters()


def until(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    raise TimeoutError


def test_each_worker_unpacks_a_step_once_and_results_keep_their_order(executor, tmp_path):
    class Numbers:
        def __init__(self):
            self.values = np.arange(1_000_000)

        def __setstate__(self, state):
            vars(self).update(state)
            with (tmp_path / "unpacked").open("a") as log:
                print(os.getpid(), file=log)

    numbers = Numbers()

    def work(start, stop):
        return os.getpid(), numbers.values[start:stop].sum()

    shards = executor.each_shard(work, 1_000_000, size=5000, title="")
    found = [next(shards)]
    until(lambda: not any(executor.client.processing().values()))
    executor.client.amm.run_once()  # Dask's sweep for spare copies, which finds the workers idle
    found += shards
    processes, sums = zip(*found, strict=True)

    assert list(sums) == numbers.values.reshape(-1, 5000).sum(axis=1).tolist()
    assert len(set(processes) - {os.getpid()}) == WORKERS
    assert Counter(map(int, (tmp_path / "unpacked").read_text().split())) == Counter(set(processes))
    until(lambda: not any(executor.client.has_what().values()))


def test_shards_wait_for_a_slow_reader_and_stop_with_it(executor, tmp_path):
    shards = executor.each_shard(lambda n, _: (tmp_path / str(n)).touch(), 30, size=1, title="")
    next(shards)
    until(lambda: len(list(tmp_path.iterdir())) >= TASKS_A_THREAD * WORKERS)
    until(lambda: not any(executor.client.processing().values()))
    shards.close()

    until(lambda: not any(executor.client.has_what().values()))
    assert len(list(tmp_path.iterdir())) == TASKS_A_THREAD * WORKERS


def test_local_work_stays_in_this_process(executor):
    found = executor.map_shards(lambda *_: os.getpid(), 4, size=1, title="", local=True)
    assert found == [os.getpid()] * 4


def test_a_shards_error_reaches_the_caller(executor):
    def work(start, stop):
        raise InputError("row 3 is bad.")

    with pytest.raises(InputError, match="^row 3 is bad.$"):
        executor.map_shards(work, 4, size=1, title="")


def test_a_local_cluster_listens_on_loopback_alone(executor):
    workers = list(executor.client.run(os.getpid).values())
    processes = [
        psutil.Process(),
        *map(psutil.Process, workers),
        psutil.Process(workers[0]).parent(),
    ]
    listening = [c for p in processes for c in p.net_connections() if c.status == "LISTEN"]

    assert len(listening) > 2 * WORKERS
    assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}


def test_a_step_survives_the_death_of_every_worker_that_held_its_data(executor, tmp_path):
    values, doomed = np.arange(40) ** 2, set(executor.client.run(os.getpid).values())

    def work(start, stop):
        if start >= 20 and os.getpid() in doomed:
            os.kill(os.getpid(), signal.SIGKILL)
        return values[start]

    assert executor.map_shards(work, 40, size=1, title="") == values.tolist()
    assert not doomed & set(executor.client.run(os.getpid).values())


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    """Enough of them for several shards in every step, and what one machine makes of them."""
    folder = tmp_path_factory.mktemp("people")
    write_people(4000, folder / "people.csv", seed=3)
    match(folder / "people.csv", out=folder / "local", **RULES)
    return folder


def outputs_in(folder):
    return [(folder / name).read_bytes() for name in ("matches.csv", "clusters.csv")]


def test_match_gives_the_local_result_though_a_worker_is_killed(people, executor, monkeypatch):
    on_workers, steps = DaskExecutor._anywhere, []
    victim = min(executor.client.run(os.getpid).values())

    def with_a_death(self, work, bounds):
        steps.append(work.__module__.rpartition(".")[2])
        for place, result in enumerate(on_workers(self, work, bounds)):
            if steps == ["top_k"] and place == 0:
                os.kill(victim, signal.SIGKILL)
            yield result

    monkeypatch.setattr(DaskExecutor, "_anywhere", with_a_death)
    monkeypatch.setattr(rules, "_COMPARISONS_A_SHARD", 5000)
    match(people / "people.csv", out=people / "dask", dask={"workers": WORKERS}, **RULES)

    assert outputs_in(people / "dask") == outputs_in(people / "local")
    assert {"top_k", "rules", "features"} <= set(steps)
    assert victim not in executor.client.run(os.getpid).values()


def test_a_project_runs_on_a_scheduler_and_moving_it_makes_nothing_stale(people, executor, project):
    def configure(**where):
        tasks = {"people": {"left": str(people / "people.csv"), **RULES}}
        Path("machop.yaml").write_text(json.dumps({"tasks": tasks, **where}))

    def tasks_done():
        return executor.client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)

    before = tasks_done()
    configure(dask=executor.client.scheduler.address)
    project.run()
    assert tasks_done() > before
    assert outputs_in(Path("out/people")) == outputs_in(people / "local")

    configure()
    assert project.status("people")["stale"] == []


def test_without_the_extra_the_message_says_what_to_install(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    Path("machop.yaml").write_text("dask: local\ntasks:\n  products: {left: catalogue.csv}\n")

    for command in (["run"], ["match", "catalogue.csv", "--out", "out", "--dask", "local"]):
        assert project.machop(*command) == 2
        [line] = project.err.splitlines()
        assert "pip install 'machop-pipeline[dask]'" in line


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ("yes", "'yes' is not a scheduler's address"),
        ({"scheduler": "127.0.0.1:8786", "workers": 2}, "workers sizes a local cluster"),
        ({"worker": 2}, "Did you mean 'workers'?"),
    ],
)
def test_a_bad_setting_is_named(given, said):
    with pytest.raises(InputError, match=f"^dask: .*{re.escape(said)}"):
        dask_settings(given)


def test_compiled_functions_travel_by_name():
    assert len(packed(kernels.spelling)) < 100
    assert pickle.loads(packed(kernels.spelling)) is kernels.spelling


@pytest.fixture
def scheduler():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, scheduler_kwargs={"dashboard": False}, **options) as cluster:
        yield cluster.scheduler_address
        dask_cluster.close_clusters()


def test_a_worker_with_other_code_is_refused_whenever_it_joins(scheduler, tmp_path):
    package = Path(machop_pipeline.__file__).parent
    shutil.copytree(package / "runtime", tmp_path / package.name / "runtime")
    shutil.copy(package / "__init__.py", tmp_path / package.name)
    joined_before = DaskExecutor(scheduler=scheduler)
    command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler, "--no-nanny"]
    command += ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--no-dashboard"]
    refusal = r"^dask: the worker at \S+ has Machop .*, and this run has Machop .*restart it\.$"

    with subprocess.Popen(command, cwd=tmp_path) as worker:
        try:
            with pytest.raises(InputError, match=refusal):
                joined_before.map_shards(max, 2, size=1, title="")
            dask_cluster.close_clusters()
            with pytest.raises(InputError, match=refusal):
                DaskExecutor(scheduler=scheduler)
        finally:
            worker.kill()


def test_a_cluster_without_workers_is_given_up(scheduler, monkeypatch):
    monkeypatch.setattr(dask_cluster, "WAIT_FOR_WORKERS_SECONDS", 0.1)
    with pytest.raises(InputError, match=f"no worker .* 'dask worker {scheduler}'"):
        DaskExecutor(scheduler=scheduler).map_shards(max, 2, size=1, title="")


def test_an_unreachable_scheduler_is_named_in_one_line(monkeypatch):
    monkeypatch.setattr(dask_cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(
            InputError, match=f"^dask: cannot reach a scheduler at {address} .*\\.$"
        ):
            DaskExecutor(scheduler=address)
