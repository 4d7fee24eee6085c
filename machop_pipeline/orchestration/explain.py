"""Explains a pair from what a project's last run stored."""

from __future__ import annotations

from machop_pipeline.assets import scores
from machop_pipeline.assets.declaration import Step, Workbench
from machop_pipeline.assets.graph import task_assets
from machop_pipeline.assets.materialize import UpstreamError, usable_upstream
from machop_pipeline.processing.pipeline import Processed
from machop_pipeline.reporting.explanation import Explanation, locate_pair
from machop_pipeline.runtime.errors import InputError


def explain_stored(bench: Workbench, left_id: str, right_id: str) -> Explanation:
    scoring = next(a for a in task_assets(bench.settings) if a.name == scores.scored_pairs.name)
    try:
        upstream = usable_upstream(scoring, bench)
    except UpstreamError as error:
        name = bench.task.name
        raise InputError(f"{name} has no current model. Run 'machop run {name}'.") from error
    step = Step(**vars(bench), upstream=upstream, draft=upstream["trained_matcher"])
    processed = Processed(step.sides, step.read("processed_entries", "dropped"))
    pair, scorer = locate_pair(left_id, right_id, processed), scores.load_scorer(step)
    return scorer.explain(scorer.score(pair))[0]
