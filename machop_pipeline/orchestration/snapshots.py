"""Shows the labelling page a project's latest results."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path

import pyarrow as pa

from machop_pipeline.assets.advice import load_advice
from machop_pipeline.assets.declaration import Step, Workbench, verdicts_of
from machop_pipeline.assets.graph import task_assets
from machop_pipeline.assets.scores import load_scorer
from machop_pipeline.labels.anchors import Anchors
from machop_pipeline.orchestration.planner import is_running, open_workbench, runnable_assets
from machop_pipeline.reporting.explanation import Explanation
from machop_pipeline.resources.project import Project
from machop_pipeline.runtime.artifact_store import Artifact, digest_of
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.records import pair_table
from machop_pipeline.web.snapshot import Health, Snapshot

SHOWN = ("blocked_candidates", "sampled_negatives", "label_queue")


class ProjectPipeline:
    def __init__(self, folder: Path) -> None:
        self._folder, self._project = folder, Project.open(folder)
        self._snapshots: dict[str, Snapshot] = {}
        self._lock = threading.Lock()

    def tasks(self) -> list[str]:
        return list(self._project.tasks)

    def health(self, task: str) -> Health:
        try:
            self._project = Project.open(self._folder)
        except InputError as error:  # labelling goes on with the settings as they were
            return Health("failed", str(error))
        bench = self._bench(task)
        if is_running(bench):
            return Health("running")
        if stale := runnable_assets(bench):
            failure = next(filter(None, (bench.artifacts.failure(task, n) for n in stale)), None)
            return Health("failed" if failure else "behind", failure)
        for artifact in _artifacts(bench).values():
            for name, verdict in verdicts_of(artifact).items():
                if verdict.status == "fail":
                    return Health("failed", f"The check {name} has failed. {verdict.message}")
        return Health("current")

    def snapshot(self, task: str) -> Snapshot | None:
        bench = self._bench(task)
        with self._lock:
            found, last = _over_the_same_records(_artifacts(bench)), self._snapshots.get(task)
            # While changed records are on their way to a model, the last results serve.
            if "blocked_candidates" not in found or (
                last and last.advice and "label_queue" not in found and runnable_assets(bench)
            ):
                return last
            # With no model, the audit is the last thing to land.
            shown = SHOWN if "label_queue" in found else (*SHOWN, "blocking_audit")
            version = digest_of([found[name].data_version for name in shown if name in found])
            if last is None or last.version != version:
                self._snapshots[task] = _load(bench, found, version)
            return self._snapshots[task]

    def _bench(self, task: str) -> Workbench:
        return open_workbench(self._project, self._project.task(task))


def _artifacts(bench: Workbench) -> dict[str, Artifact]:
    names = (asset.name for asset in task_assets(bench.settings))
    return {name: artifact for name in names if (artifact := bench.current(name))}


def _over_the_same_records(found: dict[str, Artifact]) -> dict[str, Artifact]:
    """Pairs are row numbers, which mean nothing in another version of the records."""
    raw, records = found.get("raw_collections"), found.get("processed_entries")
    if not raw or not records or raw.data_version not in records.facts["lineage"].values():
        return {}
    return {
        name: artifact
        for name, artifact in found.items()
        if artifact in (raw, records) or artifact.facts.get("records") == records.data_version
    }


def _load(bench: Workbench, found: dict[str, Artifact], version: str) -> Snapshot:
    step = Step(**vars(bench), upstream=found, draft=found["processed_entries"])
    audit, has_model = found.get("blocking_audit"), "label_queue" in found
    negatives = step.read("sampled_negatives") if "sampled_negatives" in found else None
    return Snapshot(
        version=version,
        relation=bench.settings.relation,
        sides=step.sides,
        anchors=Anchors(step.raw),
        blocked=step.read("blocked_candidates"),
        negatives=pair_table([], []) if negatives is None else negatives,
        recall_note=verdicts_of(audit)["blocking_recall"].message if audit else None,
        advice=load_advice(bench) if has_model else None,
        explain=_explainer(step) if has_model else None,
    )


def _explainer(step: Step) -> Callable[[pa.Table], Explanation]:
    scorer, one_at_a_time = cache(lambda: load_scorer(step)), threading.Lock()

    def explain(pair: pa.Table) -> Explanation:
        with one_at_a_time:
            return scorer().explain(scorer().score(pair))[0]

    return explain
