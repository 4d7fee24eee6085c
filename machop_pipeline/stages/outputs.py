"""From a trained matcher to results, and to the files that hold them."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from machop_pipeline.cascade.matcher import Matcher
from machop_pipeline.labels.anchors import Anchors
from machop_pipeline.processing.corpus import Corpus
from machop_pipeline.reporting.explanation import Explanation, explain_pairs
from machop_pipeline.reporting.outcome import Outcome
from machop_pipeline.reporting.outputs import write_clusters, write_matches
from machop_pipeline.reporting.publish import REVIEW, publishing
from machop_pipeline.reporting.report import write_report
from machop_pipeline.reporting.review import write_review
from machop_pipeline.resolution.ranking import rank_partners
from machop_pipeline.resolution.resolve import Resolution, resolve
from machop_pipeline.runtime.records import Sides
from machop_pipeline.runtime.settings import TaskSettings
from machop_pipeline.selection.past_cut import PastCut, sample_past_cut
from machop_pipeline.stages.models import Model
from machop_pipeline.stages.preparing import Workplace, covering

MATCHES, CLUSTERS, REPORT = "matches.csv", "clusters.csv", "report.html"
OUTPUT_FILES = (MATCHES, CLUSTERS, REPORT, REVIEW)


@dataclass(frozen=True)
class Scorer:
    """A matcher, with the records and the candidates that its scores depend on."""

    matcher: Matcher
    sides: Sides
    records: Sides  # as the transformer reads them
    corpus: Corpus
    features: pa.Table
    place: Workplace

    def score(self, pairs: pa.Table | None = None) -> pa.Table:
        """left, right, score, rescored, for the given pairs or else the candidates."""
        place = self.place
        corpus = self.corpus if pairs is None else covering(self.corpus, self.sides, pairs, place)
        return self.matcher.score(
            corpus, self.features, self.records, pairs, place.executor, place.device
        )

    def explain(self, scored: pa.Table) -> list[Explanation]:
        corpus = covering(self.corpus, self.sides, scored, self.place)
        return explain_pairs(self.matcher, corpus, self.sides, self.records, scored)

    def past_cut(self, blocked: pa.Table, resolution: Resolution, seed: int) -> PastCut | None:
        return sample_past_cut(blocked, resolution, self.score, seed)


def settle(
    sides: Sides, scored: pa.Table, labels: pa.Table, threshold: float, task: TaskSettings
) -> Resolution:
    if task.relation == "related":
        return rank_partners(sides, scored, labels, task.cardinality)
    return resolve(sides, scored, labels, threshold, task.cardinality)


def write_outputs(
    outcome: Outcome,
    model: Model,
    asked: pa.Table,
    labels: pa.Table,
    anchors: Anchors,
    folder: Path,
) -> None:
    """Write all the outputs or none. `labels` is left_id, right_id, label, origin."""
    sides, resolution = outcome.processed.sides, outcome.resolution
    with publishing(folder, labels, retired=[CLUSTERS]) as draft:
        write_matches(sides, resolution.matches, draft / MATCHES)
        if not outcome.ranks:
            write_clusters(resolution.clusters, outcome.processed.dropped, draft / CLUSTERS)
        write_review(sides, asked, labels, draft / REVIEW, anchors)
        write_report(outcome, draft / REPORT)
        model.save(draft / "model")
