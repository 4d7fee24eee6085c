"""`score` and `explain`: a saved model applied to given pairs."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from machop_pipeline.api.inputs import (
    blocked_corpus,
    read_sides,
    refuse_overwriting,
    rows_in,
    workplace,
)
from machop_pipeline.blocking.candidates import candidates_of
from machop_pipeline.labels.files import read_pairs
from machop_pipeline.labels.locate import refuse_unknown_ids
from machop_pipeline.matchers.features import pair_features
from machop_pipeline.processing.pipeline import process
from machop_pipeline.reading.sources import Source
from machop_pipeline.reporting.explanation import Explanation, locate_pair
from machop_pipeline.reporting.outputs import shown_scores, write_csv
from machop_pipeline.reporting.report import write_explanation
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.records import Collection, Sides, pair_table
from machop_pipeline.runtime.settings import TaskSettings, load_project, task_settings
from machop_pipeline.stages.models import load_matcher, load_topics, read_task
from machop_pipeline.stages.outputs import Scorer
from machop_pipeline.stages.preparing import inject_topics

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)


def score(
    left: Source,
    right: Source | None,
    pairs: Source,
    model: str | Path,
    *,
    id: str | None = None,
    out: str | Path | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """left_id, right_id, score, match for the given pairs, in order. With `out`, also as CSV.

    The collections are prepared and blocked with the model's settings, since a pair's score
    depends on its rivals. `id` and further keywords replace those settings.
    """
    if out is not None:
        refuse_overwriting([Path(out)], [left, right, pairs])
    task, raw = _task_and_records(left, right, Path(model), id, settings)
    wanted = read_pairs(pairs)
    refuse_unknown_ids(wanted, raw)

    sides = process(raw, task, Path()).sides
    left_rows, right_rows = rows_in(wanted, sides)
    present = (left_rows >= 0) & (right_rows >= 0)
    if not present.all():
        log.warning(f"Pairs scored 0 because a processor dropped a record: {(~present).sum():,}.")
    itself = present & sides.single & (left_rows == right_rows)
    if sides.single:
        left_rows, right_rows = np.sort([left_rows, right_rows], axis=0)
    asked = present & ~itself
    scores = itself.astype(np.float64)
    asked_pairs = pair_table(left_rows[asked], right_rows[asked])
    scorer = _scorer(Path(model), task, sides, asked_pairs)
    scores[asked] = scorer.score(asked_pairs)["score"].to_numpy()

    matched = pa.array((present & (scores >= scorer.matcher.threshold)).astype(np.int8))
    ids = wanted.drop_columns("place")
    scored = ids.append_column("score", shown_scores(scores)).append_column("match", matched)
    if out is not None:
        write_csv(scored, Path(out))
    return scored.to_pandas()


def explain(
    left: Source,
    right: Source | None,
    left_id: object,
    right_id: object,
    model: str | Path,
    *,
    id: str | None = None,
    out: str | Path | None = None,
    **settings: Any,
) -> Explanation:
    """Why the model gives one pair its score. With `out`, also as an HTML page."""
    if out is not None:
        refuse_overwriting([Path(out)], [left, right])
    task, raw = _task_and_records(left, right, Path(model), id, settings)
    processed = process(raw, task, Path())
    pair = locate_pair(left_id, right_id, processed)
    scorer = _scorer(Path(model), task, processed.sides, pair)
    [explanation] = scorer.explain(scorer.score(pair))
    if out is not None:
        write_explanation(explanation, Path(out))
    return explanation


def _task_and_records(
    left: Source, right: Source | None, model: Path, id: str | None, settings: dict[str, Any]
) -> tuple[TaskSettings, Sides]:
    saved, one_collection = read_task(model)
    task = task_settings(**saved.model_dump() | settings | {"id": id or saved.id})
    _refuse_unvouched_code(task, task_settings(**settings), model)
    raw = read_sides(left, right, task.id)
    return task, Sides(raw.left) if one_collection and _same_records(raw.left, raw.partner) else raw


def _scorer(model: Path, task: TaskSettings, sides: Sides, pairs: pa.Table) -> Scorer:
    place = workplace(task)
    matcher, records = load_matcher(model, task, place.root), sides
    corpus, blocked = blocked_corpus(sides, task, place)
    if matcher.transformer:
        records = inject_topics(sides, task, load_topics(model, task), pairs).sides
    rivals = candidates_of(blocked) if matcher.light.context else blocked[:0]
    return Scorer(matcher, sides, records, corpus, pair_features(corpus, rivals), place)


def _same_records(one: Collection, other: Collection) -> bool:
    return one.ids.equals(other.ids) and one.attributes.equals(other.attributes)


def _refuse_unvouched_code(task: TaskSettings, passed: TaskSettings, model: str | Path) -> None:
    """A model may come from anyone, so its word alone never makes a function run."""
    unvouched = _functions(task) - _functions(passed)
    if unvouched and Path("machop.yaml").exists():
        unvouched = unvouched.difference(
            *map(_functions, load_project("machop.yaml").tasks.values())
        )
    if unvouched:
        raise InputError(
            f"{model}: was made with the function {min(unvouched)}, and a model runs no code. "
            "Score from the folder whose machop.yaml names that function, or pass the same "
            "processors, blocking and transformer to score()."
        )


def _functions(task: TaskSettings) -> set[str]:
    blockers = {rule.function for rule in task.blocking.rules.leaves() if rule.function}
    return blockers | set(filter(None, [*task.processors.functions, task.transformer.serializer]))
