"""`score` and `explain`: a saved model applied to given pairs."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from machop_pipeline.api.inputs import (
    blocked_corpus,
    refuse_overwriting,
    rows_in,
    workplace,
)
from machop_pipeline.api.saved_models import task_and_records
from machop_pipeline.labels.files import read_pairs
from machop_pipeline.labels.locate import refuse_unknown_ids
from machop_pipeline.matchers.screening import candidate_features
from machop_pipeline.processing.pipeline import process
from machop_pipeline.reading.sources import Source
from machop_pipeline.reporting.explanation import Explanation, locate_pair
from machop_pipeline.reporting.outputs import shown_scores, write_csv
from machop_pipeline.reporting.report import write_explanation
from machop_pipeline.runtime.records import Sides, pair_table
from machop_pipeline.runtime.settings import TaskSettings
from machop_pipeline.stages.models import load_matcher, load_topics
from machop_pipeline.stages.preparing import inject_topics
from machop_pipeline.stages.scoring import Scorer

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
    task, raw = task_and_records(left, right, Path(model), id, settings)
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
    task, raw = task_and_records(left, right, Path(model), id, settings)
    processed = process(raw, task, Path())
    pair = locate_pair(left_id, right_id, processed)
    scorer = _scorer(Path(model), task, processed.sides, pair)
    [explanation] = scorer.explain(scorer.score(pair))
    if out is not None:
        write_explanation(explanation, Path(out))
    return explanation


def _scorer(model: Path, task: TaskSettings, sides: Sides, pairs: pa.Table) -> Scorer:
    place = workplace(task)
    matcher, records = load_matcher(model, task, place.root), sides
    corpus, blocked = blocked_corpus(sides, task, place)
    if matcher.transformer:
        records = inject_topics(sides, task, load_topics(model, task), pairs).sides
    rivals = blocked if matcher.light.context else blocked[:0]
    features = candidate_features(corpus, rivals, matcher.light.prior, place.executor)
    return Scorer(matcher, sides, records, corpus, features, place)
