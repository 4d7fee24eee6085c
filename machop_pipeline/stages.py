"""The steps that join several stages, shared by `match` and the Dagster assets."""

from __future__ import annotations

import json
from pathlib import Path

import pyarrow as pa

from machop_pipeline.matchers.light import LightMatcher
from machop_pipeline.processing.corpus import Corpus
from machop_pipeline.reporting.outcome import Outcome
from machop_pipeline.reporting.outputs import write_clusters, write_matches
from machop_pipeline.reporting.publish import REVIEW, publishing
from machop_pipeline.reporting.report import write_report
from machop_pipeline.reporting.review import REVIEW_SIZE, write_review
from machop_pipeline.resolution.resolve import Resolution
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.executor import LOCAL, Executor
from machop_pipeline.runtime.settings import TaskSettings
from machop_pipeline.selection.past_cut import PastCut, sample_past_cut
from machop_pipeline.selection.queue import label_queue

MATCHES, CLUSTERS, REPORT = "matches.csv", "clusters.csv", "report.html"
OUTPUT_FILES = (MATCHES, CLUSTERS, REPORT, REVIEW)
TASK_FILE = "task.json"
TASK_FORMAT = 1


def score_past_cut(
    matcher: LightMatcher,
    corpus: Corpus,
    features: pa.Table,
    blocked: pa.Table,
    resolution: Resolution,
    seed: int,
    executor: Executor = LOCAL,
) -> PastCut | None:
    return sample_past_cut(
        blocked, resolution, lambda pairs: matcher.score(corpus, features, pairs, executor), seed
    )


def pairs_to_label(outcome: Outcome, count: int = REVIEW_SIZE) -> pa.Table:
    single = outcome.processed.sides.single
    return label_queue(
        outcome.scored, outcome.located.pairs, outcome.threshold, count, single=single
    )


def write_outputs(outcome: Outcome, matcher: LightMatcher, labels: pa.Table, folder: Path) -> None:
    """Write all five outputs or none. `labels` is left_id, right_id, label, origin."""
    sides, resolution = outcome.processed.sides, outcome.resolution
    with publishing(folder, labels) as draft:
        write_matches(sides, resolution.matches, draft / MATCHES)
        write_clusters(resolution.clusters, outcome.processed.dropped, draft / CLUSTERS)
        write_review(sides, pairs_to_label(outcome), labels, draft / REVIEW)
        write_report(outcome, draft / REPORT)
        save_model(matcher, outcome.settings, sides.single, draft / "model")


def save_model(matcher: LightMatcher, settings: TaskSettings, single: bool, folder: Path) -> None:
    """The matcher, with the settings that `score` needs to prepare records in the same way."""
    folder.mkdir(parents=True, exist_ok=True)
    matcher.save(folder)
    task = {
        "format": TASK_FORMAT,
        "one_collection": single,
        "settings": settings.model_dump(mode="json", exclude={"left", "right", "labels"}),
    }
    (folder / TASK_FILE).write_text(json.dumps(task, indent=1))


def load_model(folder: Path) -> tuple[LightMatcher, TaskSettings, bool]:
    """The matcher, its task's settings, and whether it was made from one collection."""
    if not (folder / TASK_FILE).is_file():
        raise InputError(
            f"{folder}: no saved model is there. "
            "Give the 'model' folder that 'machop match' wrote inside its --out folder."
        )
    try:
        task = json.loads((folder / TASK_FILE).read_bytes())
        if task["format"] > TASK_FORMAT:
            raise InputError(f"{folder}: a newer Machop saved this model. Upgrade machop-pipeline.")
        settings = TaskSettings.model_validate(task["settings"])
        return LightMatcher.load(folder), settings, task["one_collection"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{folder}: the model is damaged or incomplete. Make it again with 'machop match'."
        ) from error
