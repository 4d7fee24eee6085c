"""From the scores to the files that people read."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from machop_pipeline.assets.advice import (
    held_out_scores,
    load_estimate,
    save_estimate,
    track_progress,
)
from machop_pipeline.assets.clusters import CHANGES
from machop_pipeline.assets.declaration import Result, Step, asset
from machop_pipeline.assets.label_files import publish_review
from machop_pipeline.assets.previews import ROWS
from machop_pipeline.assets.scores import load_scorer
from machop_pipeline.assets.training import cut_off, load_audit, load_located
from machop_pipeline.reporting.outputs import CLUSTERS, MERGED, write_matches
from machop_pipeline.reporting.publish import REVIEW, publishing

if TYPE_CHECKING:
    from machop_pipeline.resolution.resolve import Resolution


@asset(
    "scored_pairs",
    "labels",
    reads=lambda bench: bench.settings.cardinality,
    outputs=["matches.csv"],
)
def matches(step: Step) -> Result:
    """One row per matching or ranked pair, best first. Every label is honoured."""
    from machop_pipeline.selection.estimate import estimate_quality
    from machop_pipeline.stages.advising import decide
    from machop_pipeline.stages.outputs import settle

    labels = step.read("labels")
    judged = step.sides, step.read("scored_pairs"), labels, cut_off(step), step.settings
    resolution = settle(*judged)
    estimate = estimate_quality(decide(*judged, resolution.matches), labels)
    step.draft.write(
        pairs=resolution.matches,
        clusters=resolution.clusters,
        contradictions=resolution.contradictions,
    )
    retired = [CLUSTERS, MERGED, CHANGES] if step.settings.relation == "related" else []
    with publishing(step.task.out, retired=retired) as out:
        write_matches(step.sides, resolution.matches, out / "matches.csv")
    counts = {"matches": len(resolution.matches), "cardinality": resolution.cardinality}
    return Result(counts | save_estimate(estimate, step.draft))


def load_resolution(step: Step) -> Resolution:
    from machop_pipeline.resolution.resolve import Resolution

    return Resolution(
        matches=step.read("matches"),
        clusters=step.read("matches", "clusters"),
        cardinality=step.upstream["matches"].facts["counts"]["cardinality"],
        contradictions=step.read("matches", "contradictions"),
    )


@asset(
    "matches",
    "scored_pairs",
    "labels",
    reads=lambda bench: bench.settings.strategy,
    outputs=[REVIEW],
)
def label_queue(step: Step) -> Result:
    """One row per pair worth labelling next, best first, and one per pair drawn for the audit."""
    from machop_pipeline.reporting.review import review_pairs, write_review
    from machop_pipeline.selection.advice import DEPTH, disagreements
    from machop_pipeline.selection.audit import draw_audit
    from machop_pipeline.stages.advising import decide, pairs_to_label

    labels = step.read("labels")
    judged = step.sides, step.read("scored_pairs"), labels, cut_off(step), step.settings
    decisions = decide(*judged, step.read("matches"))
    queue = pairs_to_label(*judged, DEPTH, lambda: load_scorer(step))
    audit = draw_audit(decisions, labels, DEPTH, step.settings.seed)
    doubted = disagreements(held_out_scores(step), labels, cut_off(step))
    step.draft.write(pairs=queue, audit=audit, disagreements=doubted, decisions=decisions)
    progress = track_progress(step, decisions)
    pairs = review_pairs(queue, audit)
    publish_review(step, partial(write_review, step.sides, pairs))
    return Result(
        {
            "pairs": len(queue),
            "labels in doubt": len(doubted),
            "share of matches changed": progress and progress.changed,
        }
    )


@asset("matches", "scored_pairs", "labels", outputs=["report.html"])
def report(step: Step) -> Result:
    """The report: the funnel from records to clusters, scores, recall and explanations."""
    from machop_pipeline.processing.pipeline import Processed
    from machop_pipeline.reporting.outcome import Outcome
    from machop_pipeline.reporting.report import write_report

    scorer, resolution = load_scorer(step), load_resolution(step)
    matcher, blocked = scorer.matcher, step.read("blocked_candidates")
    found = Outcome(
        settings=step.settings,
        processed=Processed(step.sides, step.read("processed_entries", "dropped")),
        blocked=blocked,
        located=load_located(step),
        audit=load_audit(step),
        threshold=matcher.threshold,
        training=matcher.summary,
        scored=step.read("scored_pairs"),
        resolution=resolution,
        estimate=load_estimate(step.upstream["matches"]),
        past_cut=scorer.past_cut(blocked, resolution, step.settings.seed),
        explain=scorer.explain,
        experts=matcher.diagnostics,
    )
    step.draft.write(best_matches=resolution.matches[:ROWS])
    with publishing(step.task.out) as out:
        write_report(found, out / "report.html")
    return Result({"matches": len(resolution.matches)})
