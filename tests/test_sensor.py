import dagster as dg
import pytest
from projects import DATA, PRODUCTS, pairs_of, run_once
from sensing import ticking

from machop_pipeline.definitions import build_definitions
from machop_pipeline.orchestration import sensor
from machop_pipeline.runtime.artifact_store import ArtifactStore

LABELLED = PRODUCTS | {"labels": "product_labels.csv"}
PAIRS = sorted(pairs_of(DATA / "product_answers.csv") - pairs_of(DATA / "product_labels.csv"))


TASKS = {"products": LABELLED, "suppliers": {"left": "suppliers.csv"}}
finished_once, finished = run_once(TASKS, only="products")


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as instance:
        yield instance


@pytest.fixture
def tick(finished, instance, monkeypatch):
    return ticking(finished, instance, monkeypatch)


def test_a_burst_of_labels_reruns_what_follows_them_and_so_does_each_undo(project, tick):
    assert tick() == []
    for pair in PAIRS[:3]:
        project.import_labels((*pair, 0))
        assert tick(later=0) == []
    asked = tick()
    assert asked[0] == "labels" and tick(task="suppliers") == []

    for label in (1, 0):
        assert project.machop("run", "products") == 0
        assert tick() == []
        project.import_labels((*PAIRS[0], label))
        assert tick() == asked


def test_labels_that_never_pause_still_get_a_run(project, tick, monkeypatch):
    monkeypatch.setattr(sensor, "QUIET_SECONDS", 10_000)
    project.import_labels((*PAIRS[0], 0))

    assert tick(later=0) == tick(later=30) == []
    assert "matches" in tick(later=sensor.LONGEST_WAIT_SECONDS + 1)


def test_an_edited_setting_or_input_reruns_what_depends_on_it_with_no_reload(project, tick):
    project.configure(products=LABELLED | {"cardinality": "many-to-many"})
    assert tick()[0] == "matches"

    with (project.root / "listings.csv").open("a") as file:
        file.write("L1,Fenixa Aero Kettle,9.99\n")
    assert tick()[0] == "raw_collections"


def test_a_failed_check_or_bad_input_does_not_rerun_forever(project, tick):
    project.configure(products=LABELLED | {"blocking": {"rules": {"exact": "price"}}})
    assert project.machop("run", "products") == 1
    left_out = tick()  # by the run that the check stopped
    assert {"blocking_audit", "matches"}.isdisjoint(left_out)
    job = build_definitions(project.root).resolve_implicit_global_asset_job_def()
    job.execute_in_process(asset_selection=[dg.AssetKey(["products", name]) for name in left_out])
    assert tick() == []

    (project.root / "product_labels.csv").write_text("left_id,right_id,label\n1,2,perhaps\n")
    assert [bool(tick()) for _ in range(4)] == [True, True, False, False]


def test_a_live_run_holds_the_sensor_back_and_a_killed_one_does_not(project, tick, instance):
    project.import_labels((*PAIRS[0], 0))
    status, tags = dg.DagsterRunStatus, {sensor.TASK_TAG: "products"}
    run = instance.add_run(dg.DagsterRun("job", status=status.STARTED, tags=tags))
    assert tick() == []
    with ArtifactStore(project.root / ".machop/artifacts").lock("products"):
        assert tick(later=3600) == []

    assert "matches" in tick(later=3600)
    assert instance.get_run_by_id(run.run_id).status == status.FAILURE
