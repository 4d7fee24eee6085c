"""`match`: the whole pipeline in one call."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from machop_pipeline.api.inputs import (
    blocked_corpus,
    gather_labels,
    read_sides,
    refuse_overwriting,
    source_folders,
    workplace,
)
from machop_pipeline.blocking.audit import audit_blocking
from machop_pipeline.labels.anchors import Anchors
from machop_pipeline.labels.locate import locate_labels, with_ids
from machop_pipeline.labels.negatives import sample_negatives
from machop_pipeline.labels.training_set import build_training_set
from machop_pipeline.matchers.screening import candidate_features
from machop_pipeline.processing.pipeline import process
from machop_pipeline.reading.sources import Source
from machop_pipeline.reporting.explanation import Explanation, locate_pair
from machop_pipeline.reporting.outcome import Outcome
from machop_pipeline.reporting.outputs import CLUSTERED, scores_by_id
from machop_pipeline.reporting.publish import check_writable
from machop_pipeline.reporting.review import AUDIT_ROWS, REVIEW_SIZE, review_pairs
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.settings import task_settings
from machop_pipeline.selection.audit import draw_audit
from machop_pipeline.selection.estimate import AUDIT_TARGET, Estimate, estimate_quality
from machop_pipeline.stages.advising import decide, pairs_to_label
from machop_pipeline.stages.models import Model, adapt_model, may_use_transformer, train_model
from machop_pipeline.stages.outputs import (
    OUTPUT_FILES,
    clustered_records,
    merged_records,
    settle,
    write_outputs,
)
from machop_pipeline.stages.preparing import covering, inject_topics, learn_topics, starting_point
from machop_pipeline.stages.scoring import Scorer
from machop_pipeline.stages.sources import folder_source

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class MatchResult:
    _outcome: Outcome
    _model: Model
    _labels: pa.Table
    _anchors: Anchors
    _scorer: Scorer
    _decisions: pa.Table

    @cached_property
    def matches(self) -> pd.DataFrame:
        """left_id, right_id, score, best first."""
        outcome = self._outcome
        return scores_by_id(outcome.processed.sides, outcome.resolution.matches).to_pandas()

    @cached_property
    def clusters(self) -> pd.DataFrame:
        """side, id, cluster, for every record. Empty for the relation `related`."""
        if self._outcome.ranks:
            return self._outcome.resolution.clusters.to_pandas()
        return clustered_records(self._outcome).select(CLUSTERED).to_pandas()

    @cached_property
    def merged(self) -> pd.DataFrame:
        """One record a cluster: cluster, records, then each attribute and its `_source`."""
        if self._outcome.ranks:
            raise InputError("the relation `related` makes no clusters to merge. See `matches`.")
        aligned = self._scorer.corpus.column_names
        return merged_records(self._outcome, self._anchors.raw, aligned).to_pandas()

    @property
    def threshold(self) -> float:
        return self._outcome.threshold

    def suggest(self, count: int = 20) -> pd.DataFrame:
        """left_id, right_id, score, origin for the unlabelled pairs most worth a label.

        With a `label` column added, it can be passed to `match` as `labels`.
        """
        queue = self._queue(_checked(count))
        return scores_by_id(self._outcome.processed.sides, queue).to_pandas().assign(origin="queue")

    def audit(self, count: int = AUDIT_TARGET) -> pd.DataFrame:
        """left_id, right_id, origin, chance for a random sample of the unlabelled candidates.

        Label it from the top and pass it to `match` among the `labels`, to get an `estimate`.
        """
        drawn = with_ids(self._audit(_checked(count)), self._outcome.processed.sides).to_pandas()
        return drawn.assign(origin="audit")[["left_id", "right_id", "origin", "chance"]]

    @property
    def estimate(self) -> Estimate | None:
        """Precision, recall and F1 among the candidates, once there are enough audit labels."""
        return self._outcome.estimate

    def _queue(self, count: int) -> pa.Table:
        found = self._outcome
        judged = found.processed.sides, found.scored, found.located.pairs, found.threshold
        return pairs_to_label(*judged, found.settings, count, lambda: self._scorer)

    def _audit(self, count: int) -> pa.Table:
        found = self._outcome
        return draw_audit(self._decisions, found.located.pairs, count, found.settings.seed)

    def explain(self, left_id: object, right_id: object) -> Explanation:
        """Why a pair has its score. Print it, or let a notebook show it."""
        pair = locate_pair(left_id, right_id, self._outcome.processed)
        return self._scorer.explain(self._scorer.score(pair))[0]

    def save(self, folder: str | Path) -> None:
        """Write matches.csv, clusters.csv, merged.csv, model/, report.html and review.xlsx."""
        drawn = self._queue(REVIEW_SIZE), self._audit(REVIEW_SIZE + AUDIT_ROWS)
        asked = review_pairs(*drawn)
        write_outputs(
            self._outcome,
            self._model,
            asked,
            self._labels,
            self._anchors,
            self._scorer.corpus.column_names,
            Path(folder),
        )

    def __repr__(self) -> str:
        sides, resolution = self._outcome.processed.sides, self._outcome.resolution
        records = f"{len(sides.left):,} records"
        if sides.right is not None:
            records = (
                f"{len(sides.left):,} left and {len(sides.right):,} right records, "
                f"{resolution.cardinality}"
            )
        kind = "Ranked pairs" if self._outcome.ranks else "Matches"
        return f"{kind}: {len(resolution.matches):,} ({records}, cut-off {self.threshold:.2f})"


def _checked(count: int) -> int:
    if count < 0:
        raise InputError(f"cannot suggest {count} pairs. Give a count of 0 or more.")
    return count


def match(
    left: Source,
    right: Source | None = None,
    labels: Source | Sequence[Source] | None = None,
    relation: str | None = None,
    matcher: str | None = None,
    *,
    preset: str | None = None,
    sources: str | Path | Sequence[str | Path] | None = None,
    id: str | None = None,
    out: str | Path | None = None,
    dask: str | dict | None = None,
    **settings: Any,
) -> MatchResult:
    """Link `left` to `right`, or find the duplicates in `left`. Each is a path or a DataFrame.

    `relation` is `same` and `matcher` is `auto`, unless they or a `preset` say otherwise.
    `labels` holds left_id, right_id, label, and may be a list of those. `sources` are
    labelled folders of other data to learn from. With `out`, the result is saved there. Further
    keywords are a task's keys in machop.yaml, such as `cardinality="one-to-one"` or
    `blocking={"k": 20}`. `dask` is "local" or a scheduler's address. Bad input raises InputError.
    """
    task = task_settings(
        id=id, relation=relation, matcher=matcher, preset=preset, sources=sources, **settings
    )
    if out is not None:
        in_sources = [Path(source, name) for source in task.sources for name in OUTPUT_FILES]
        refuse_overwriting([Path(out, name) for name in OUTPUT_FILES], [left, right, *in_sources])
        check_writable(Path(out))
    place, raw = workplace(task, dask), read_sides(left, right, task.id)
    anchors = Anchors(raw)
    given, folders = gather_labels(labels, anchors), source_folders(task, left, right)

    processed = process(raw, task, Path())
    sides = processed.sides
    corpus, blocked = blocked_corpus(sides, task, place)
    prior = starting_point(task, place.root)
    features = candidate_features(corpus, blocked, prior, place.executor)

    located = locate_labels(given, sides)
    if len(located.unknown):
        log.warning(f"Labels unused, as a record is gone or dropped: {len(located.unknown):,}.")
    audit = audit_blocking(blocked, located.pairs, task, sides, corpus)
    if audit.status == "fail":
        log.warning(f"The check blocking_recall failed. {audit.message}")
    negatives = sample_negatives(sides, task)
    training_set = build_training_set(sides, located.pairs, negatives, task.seed)
    records, topics, adapted = sides, None, None
    if task.injection.classifier != "none" and may_use_transformer(task, training_set):
        if task.injection.classifier == "learned":
            topics = learn_topics(sides, task, place)
        records = inject_topics(sides, task, topics, features).sides
    if folders:
        domains = [folder_source(*named, task, topics, place) for named in folders.items()]
        adapted = adapt_model(task, domains, records, features, place)
    corpus = covering(corpus, sides, located.pairs, place)
    model = train_model(
        task, corpus, features, training_set, prior, records, place, topics=topics, adapted=adapted
    )

    trained = model.matcher
    scorer = Scorer(trained, sides, records, corpus, features, place)
    scored = scorer.score()
    resolution = settle(sides, scored, located.pairs, trained.threshold, task)
    if contradictions := len(located.conflicts) + len(resolution.contradictions):
        log.warning(f"Labels that contradict others: {contradictions:,}. The report names them.")
    decisions = decide(sides, scored, located.pairs, trained.threshold, task, resolution.matches)
    outcome = Outcome(
        settings=task,
        processed=processed,
        blocked=blocked,
        located=located,
        audit=audit,
        threshold=trained.threshold,
        training=trained.summary,
        scored=scored,
        resolution=resolution,
        estimate=estimate_quality(decisions, located.pairs),
        past_cut=scorer.past_cut(blocked, resolution, task.seed),
        explain=scorer.explain,
        experts=trained.diagnostics,
    )
    result = MatchResult(outcome, model, given, anchors, scorer, decisions)
    if out is not None:
        result.save(out)
    return result
