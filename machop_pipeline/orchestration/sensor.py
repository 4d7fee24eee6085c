"""Reruns what is stale, once the edits have paused."""

import json
import time
from contextlib import suppress
from dataclasses import asdict, dataclass

import dagster as dg

from machop_pipeline.assets.declaration import Workbench
from machop_pipeline.assets.factory import TASK_TAG
from machop_pipeline.orchestration.housekeeping import remove_old_runs, remove_unused
from machop_pipeline.orchestration.planner import (
    input_state,
    is_running,
    runnable_assets,
    stale_in_sources,
)
from machop_pipeline.reporting.publish import REVIEW
from machop_pipeline.resources.project import SETTINGS_FILE, Project, Task
from machop_pipeline.resources.services import ArtifactStoreResource, LabelStoreResource
from machop_pipeline.runtime.errors import InputError

TICK_SECONDS = 2
QUIET_SECONDS = 8
LONGEST_WAIT_SECONDS = 60  # someone who never pauses still gets a fresh queue
SILENT_SECONDS = 60
TRIES = 2  # for one state of the inputs, since a run may have been interrupted


@dataclass
class Memory:
    """The cursor. A run key would skip an edit that was made, undone and made again."""

    stale_since: float | None = None
    tried: str | None = None
    tries: int = 0


def rerun_sensor(task: Task, assets: dict[str, list[dg.AssetsDefinition]]) -> dg.SensorDefinition:
    """`assets` holds every task's, since a task's first adaptation may need those of a source."""
    names = [task.name, *(source.name for source in task.source_tasks)]
    loaded = {key for name in names for asset in assets[name] for key in asset.keys}

    @dg.sensor(
        name=f"rerun_{task.name.replace('-', '__')}",
        description=f"Reruns what is stale in {task.name} when labels, files or settings change.",
        asset_selection=dg.AssetSelection.assets(*loaded),
        minimum_interval_seconds=TICK_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def rerun(
        context: dg.SensorEvaluationContext,
        machop_artifacts: ArtifactStoreResource,
        machop_labels: LabelStoreResource,
    ) -> dg.RunRequest | dg.SkipReason:
        memory = Memory(**json.loads(context.cursor or "{}"))
        try:
            project = Project.open(task.root)
            bench = Workbench(
                project.task(task.name), machop_artifacts.open(), machop_labels.open()
            )
            decision = _decide(bench, context.instance, loaded, memory)
            if isinstance(decision, dg.RunRequest):
                remove_unused(project)
                remove_old_runs(project, context.instance)
            return decision
        except InputError as error:
            return dg.SkipReason(str(error))
        finally:
            context.update_cursor(json.dumps(asdict(memory)))

    return rerun


def _decide(
    bench: Workbench, instance: dg.DagsterInstance, loaded: set[dg.AssetKey], memory: Memory
) -> dg.RunRequest | dg.SkipReason:
    name, now = bench.task.name, time.time()
    if _is_busy(bench, instance, loaded):
        return dg.SkipReason("A run is under way.")
    if not bench.artifacts.has_run(name):
        return dg.SkipReason("The task has never run. Materialize it once.")
    own = runnable_assets(bench)
    if not own:
        memory.stale_since, memory.tried = None, None
        return dg.SkipReason("Nothing is stale, except through a source or a failed check.")
    borrowed = stale_in_sources(bench, own)
    if any(_is_busy(source, instance, loaded) for source, _ in borrowed):
        return dg.SkipReason("A run of a source task is under way.")
    plans = [*borrowed, (bench, own)]
    stale = [dg.AssetKey([whose.task.name, asset]) for whose, plan in plans for asset in plan]
    if not loaded.issuperset(stale):
        return dg.SkipReason(f"{SETTINGS_FILE} has added assets. Reload the code location.")
    state = input_state(bench)
    if state == memory.tried and memory.tries >= TRIES:
        return dg.SkipReason("Reruns did not help. See their logs, or restart after an upgrade.")
    memory.stale_since = memory.stale_since or now
    if now - _last_edit(bench) < QUIET_SECONDS and now - memory.stale_since < LONGEST_WAIT_SECONDS:
        return dg.SkipReason("Waiting for the edits to pause.")
    memory.tries = memory.tries + 1 if state == memory.tried else 1
    memory.stale_since, memory.tried = None, state
    return dg.RunRequest(asset_selection=stale, tags={TASK_TAG: name})


def _last_edit(bench: Workbench) -> float:
    task, label = bench.task, bench.labels.last_change(bench.task.name)
    files = [task.root / SETTINGS_FILE, task.out / REVIEW, *task.inputs]
    times = [label.time if label else 0]
    for file in files + ([task.root / task.settings.labels] if task.settings.labels else []):
        with suppress(OSError):
            times.append(file.stat().st_mtime)
    return max(times)


def _is_busy(bench: Workbench, instance: dg.DagsterInstance, loaded: set[dg.AssetKey]) -> bool:
    name = bench.task.name
    own = {key for key in loaded if key.path[0] == name}
    return is_running(bench) or _has_live_run(instance, name, own)


def _has_live_run(instance: dg.DagsterInstance, task: str, assets: set[dg.AssetKey]) -> bool:
    """Between steps, a live run is never silent for long. A killed one stays STARTED."""
    status = dg.DagsterRunStatus
    unfinished = [status.NOT_STARTED, status.QUEUED, status.STARTING, status.STARTED]
    for record in instance.get_run_records(dg.RunsFilter(statuses=unfinished)):
        run = record.dagster_run
        ours = run.tags.get(TASK_TAG) == task
        selected = run.asset_selection or (assets if run.job_name == "__ASSET_JOB" else set())
        if not ours and assets.isdisjoint(selected):
            continue
        events = instance.get_records_for_run(run.run_id, limit=1, ascending=False).records
        heard = max([record.update_timestamp.timestamp(), *(event.timestamp for event in events)])
        if run.status == status.QUEUED or time.time() - heard < SILENT_SECONDS:
            return True
        if ours:  # any other may be busy with assets that are not this task's
            instance.report_run_failed(run, "Its process is gone.")
    return False
