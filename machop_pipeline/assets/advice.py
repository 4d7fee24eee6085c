"""Keeps the estimate and the advice to labellers in their assets, and reads them back."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from machop_pipeline.assets.declaration import Step, Workbench
from machop_pipeline.runtime.artifact_store import Artifact, Tables, digest_of
from machop_pipeline.selection.progress import MIN_STEP, Progress, measure_progress

if TYPE_CHECKING:
    from machop_pipeline.selection.advice import Advice
    from machop_pipeline.selection.estimate import Estimate

_ESTIMATE, _PROGRESS, _MILESTONE = "estimate.json", "progress.json", "milestone"


def save_estimate(estimate: Estimate | None, draft: Tables) -> dict[str, float]:
    """Gives its figures for Dagster to plot."""
    if estimate is None:
        return {}
    (draft.folder / _ESTIMATE).write_text(json.dumps(asdict(estimate)))
    return {f"audited {name}": interval.value for name, interval in estimate.figures.items()}


def load_estimate(matches: Artifact | None) -> Estimate | None:
    stored = _stored(matches, _ESTIMATE)
    if not stored:
        return None
    from machop_pipeline.selection.estimate import Estimate, Interval

    return Estimate(stored.pop("labels"), **{name: Interval(**v) for name, v in stored.items()})


def held_out_scores(step: Step) -> pa.Table:
    """A matcher with no held-out scores was not fitted to its labels, so its own serve."""
    from scipy.special import expit

    trained = step.upstream["trained_matcher"]
    if not trained.holds("held_out"):
        return step.read("scored_pairs")
    held_out = trained.read("held_out")
    return held_out.append_column("score", [expit(held_out["logit"].to_numpy()).round(6)])


def track_progress(step: Step, decisions: pa.Table) -> Progress | None:
    """Compares the matches with those of the last milestone, and moves it on if that is far enough.

    Only labels from the queue count, since easy ones change nothing however much is left to learn.
    """
    labels = len(step.read("labels").filter(pc.field("origin") == "queue"))
    matches = decisions.filter(decisions["accepted"]).select(["left", "right"])
    settings = step.settings.model_dump(exclude={"labels", "device", "strategy"})
    basis = digest_of([step.upstream["pair_features"].data_version, settings])
    last = step.current("label_queue")
    before, progress = _stored(last, _PROGRESS), None
    if last and before.get("basis") == basis and abs(added := labels - before["labels"]) < MIN_STEP:
        labels, matches, progress = before["labels"], last.read(_MILESTONE), load_progress(last)
    elif last and before.get("basis") == basis and added > 0:
        progress = measure_progress(last.read(_MILESTONE), matches, added, labels)
    step.draft.write(**{_MILESTONE: matches})
    now = {"basis": basis, "labels": labels, "progress": progress and asdict(progress)}
    (step.draft.folder / _PROGRESS).write_text(json.dumps(now))
    return progress


def load_progress(queue: Artifact | None) -> Progress | None:
    stored = _stored(queue, _PROGRESS).get("progress")
    return stored and Progress(**stored)


def load_advice(bench: Workbench) -> Advice | None:
    from machop_pipeline.selection.advice import Advice

    queue = bench.current("label_queue")
    if queue is None or not _stored(queue, _PROGRESS):
        return None
    tables = {name: queue.read(name) for name in ("audit", "disagreements", "decisions")}
    return Advice(queue=queue.read("pairs"), progress=load_progress(queue), **tables)


def _stored(artifact: Artifact | None, name: str) -> dict[str, Any]:
    path = artifact and artifact.folder / name
    return json.loads(path.read_bytes()) if path and path.exists() else {}
