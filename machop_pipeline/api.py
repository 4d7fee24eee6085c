"""`match` and `score`: the whole pipeline in one call, with no Dagster."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from machop_pipeline import stages
from machop_pipeline.blocking.audit import audit_blocking
from machop_pipeline.blocking.candidates import block, candidates_of
from machop_pipeline.labels.files import read_labels, read_pairs
from machop_pipeline.labels.locate import locate_labels, rows_of
from machop_pipeline.labels.negatives import sample_negatives
from machop_pipeline.labels.training_set import build_training_set
from machop_pipeline.matchers.features import pair_features
from machop_pipeline.matchers.light import LightMatcher
from machop_pipeline.matchers.light_training import train_light
from machop_pipeline.matchers.prior import Prior
from machop_pipeline.processing.corpus import index_text
from machop_pipeline.processing.pipeline import process
from machop_pipeline.reading.collections import read_collection
from machop_pipeline.reading.sources import Source
from machop_pipeline.reporting.outcome import Outcome
from machop_pipeline.reporting.outputs import (
    every_record_clustered,
    scores_by_id,
    shown_scores,
    write_csv,
)
from machop_pipeline.reporting.publish import check_writable
from machop_pipeline.resolution.resolve import resolve
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.label_store import LABELS
from machop_pipeline.runtime.records import Collection, Sides, pair_table
from machop_pipeline.runtime.settings import TaskSettings, load_project, task_settings

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class MatchResult:
    _outcome: Outcome
    _matcher: LightMatcher
    _labels: pa.Table

    @cached_property
    def matches(self) -> pd.DataFrame:
        """left_id, right_id, score, best first."""
        outcome = self._outcome
        return scores_by_id(outcome.processed.sides, outcome.resolution.matches).to_pandas()

    @cached_property
    def clusters(self) -> pd.DataFrame:
        """side, id, cluster, for every record."""
        clusters, dropped = self._outcome.resolution.clusters, self._outcome.processed.dropped
        return every_record_clustered(clusters, dropped).to_pandas()

    @property
    def threshold(self) -> float:
        return self._outcome.threshold

    def suggest(self, count: int = 20) -> pd.DataFrame:
        """left_id, right_id, score, origin for the unlabelled pairs most worth a label.

        With a `label` column added, it can be passed to `match` as `labels`.
        """
        if count < 0:
            raise InputError(f"cannot suggest {count} pairs. Give a count of 0 or more.")
        queue = stages.pairs_to_label(self._outcome, count)
        return scores_by_id(self._outcome.processed.sides, queue).to_pandas().assign(origin="queue")

    def save(self, folder: str | Path) -> None:
        """Write matches.csv, clusters.csv, model/, report.html and review.xlsx."""
        stages.write_outputs(self._outcome, self._matcher, self._labels, Path(folder))

    def __repr__(self) -> str:
        sides, resolution = self._outcome.processed.sides, self._outcome.resolution
        records = f"{len(sides.left):,} records"
        if sides.right is not None:
            records = (
                f"{len(sides.left):,} left and {len(sides.right):,} right records, "
                f"{resolution.cardinality}"
            )
        return f"Matches: {len(resolution.matches):,} ({records}, cut-off {self.threshold:.2f})"


def match(
    left: Source,
    right: Source | None = None,
    labels: Source | Sequence[Source] | None = None,
    relation: str = "same",
    matcher: str = "auto",
    *,
    id: str | None = None,
    out: str | Path | None = None,
    **settings: Any,
) -> MatchResult:
    """Link `left` to `right`, or find the duplicates in `left`. Each is a path or a DataFrame.

    `labels` holds left_id, right_id, label, and may be a list of such sources. With `out`, the
    result is saved there. Further keywords are a task's keys in machop.yaml, such as
    `cardinality="one-to-one"` or `blocking={"k": 20}`. Bad input raises InputError.
    """
    task = task_settings(id=id, relation=relation, matcher=matcher, **settings)
    if out is not None:
        _refuse_overwriting([Path(out, name) for name in stages.OUTPUT_FILES], [left, right])
        check_writable(Path(out))
    raw = Sides(
        _read(left, "left", task.id), None if right is None else _read(right, "right", task.id)
    )
    given = _gather_labels(labels, raw)

    processed = process(raw, task, Path())
    sides = processed.sides
    corpus = index_text(sides)
    blocked = block(sides, corpus, task, Path())
    prior = Prior.load(task.training.prior)
    features = prior.annotate(pair_features(corpus, candidates_of(blocked)))

    located = locate_labels(given, sides)
    if len(located.unknown):
        log.warning(f"Labels unused, as a processor dropped a record: {len(located.unknown):,}.")
    audit = audit_blocking(blocked, located.pairs, task, sides)
    if audit.status == "fail":
        log.warning(f"The check blocking_recall failed. {audit.message}")
    negatives = sample_negatives(sides, task)
    training_set = build_training_set(sides, located.pairs, negatives, task.seed)
    trained = train_light(corpus, features, training_set, task.training, prior, seed=task.seed)

    scored = trained.score(corpus, features)
    resolution = resolve(sides, scored, located.pairs, trained.threshold, task.cardinality)
    if contradictions := len(located.conflicts) + len(resolution.contradictions):
        log.warning(f"Labels that contradict others: {contradictions:,}. The report names them.")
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
        past_cut=stages.score_past_cut(trained, corpus, features, blocked, resolution, task.seed),
    )
    result = MatchResult(outcome, trained, given)
    if out is not None:
        result.save(out)
    return result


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
        _refuse_overwriting([Path(out)], [left, right, pairs])
    trained, saved, one_collection = stages.load_model(Path(model))
    task = task_settings(**saved.model_dump() | settings | {"id": id or saved.id})
    _refuse_unvouched_code(task, task_settings(**settings), model)
    raw = Sides(
        _read(left, "left", task.id), None if right is None else _read(right, "right", task.id)
    )
    if one_collection and _same_records(raw.left, raw.partner):
        raw = Sides(raw.left)
    wanted = read_pairs(pairs)
    _refuse_unknown_ids(wanted, raw, _name(pairs, "pairs"))

    sides = process(raw, task, Path()).sides
    corpus = index_text(sides)
    features = pair_features(corpus, candidates_of(block(sides, corpus, task, Path())))
    left_rows, right_rows = _rows(wanted, sides)
    present = (left_rows >= 0) & (right_rows >= 0)
    if not present.all():
        log.warning(f"Pairs scored 0 because a processor dropped a record: {(~present).sum():,}.")
    itself = present & sides.single & (left_rows == right_rows)
    if sides.single:
        left_rows, right_rows = np.sort([left_rows, right_rows], axis=0)
    asked = present & ~itself
    scores = itself.astype(np.float64)
    asked_pairs = pair_table(left_rows[asked], right_rows[asked])
    scores[asked] = trained.score(corpus, features, asked_pairs)["score"].to_numpy()

    matched = pa.array((present & (scores >= trained.threshold)).astype(np.int8))
    scored = wanted.append_column("score", shown_scores(scores)).append_column("match", matched)
    if out is not None:
        write_csv(scored, Path(out))
    return scored.to_pandas()


def _is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _name(source: Source, role: str) -> str:
    return str(source) if _is_path(source) else f"the {role} DataFrame"


def _read(source: Source, side: str, id_column: str | None) -> Collection:
    return read_collection(source, id_column=id_column, name=_name(source, side))


def _gather_labels(labels: Source | Sequence[Source] | None, raw: Sides) -> pa.Table:
    sources = labels if isinstance(labels, list | tuple) else [] if labels is None else [labels]
    tables = [LABELS.empty_table()]
    for source in sources:
        tables.append(read_labels(source))
        _refuse_unknown_ids(tables[-1], raw, _name(source, "labels"))
    # review.xlsx repeats the labels it was made from. Keep each row's last copy, so that passing
    # both does not grow the next one.
    stacked = pa.concat_tables(tables)
    numbered = stacked.append_column("row", pa.array(np.arange(len(stacked))))
    last = numbered.group_by(stacked.column_names).aggregate([("row", "max")])["row_max"]
    return stacked.take(np.sort(last.to_numpy()))


def _rows(pairs: pa.Table, sides: Sides) -> tuple[np.ndarray, np.ndarray]:
    return rows_of(pairs["left_id"], sides.left), rows_of(pairs["right_id"], sides.partner)


def _refuse_unknown_ids(pairs: pa.Table, raw: Sides, place: str) -> None:
    for column, rows, collection in zip(
        ("left_id", "right_id"), _rows(pairs, raw), (raw.left, raw.partner), strict=True
    ):
        unknown = np.flatnonzero(rows < 0)
        if len(unknown):
            more = f" (the first of {len(unknown):,})" if len(unknown) > 1 else ""
            remedy = "Write it as it is there, with any leading zeros, or remove the row."
            if collection.ids_are_row_numbers:
                remedy = "Its ids are row numbers: name its id column with --id."
            raise InputError(
                f"{place}: {column} {pairs[column][int(unknown[0])].as_py()!r}{more} "
                f"is not an id in {collection.name}. {remedy}"
            )


def _refuse_overwriting(outputs: list[Path], inputs: list[Source | None]) -> None:
    for source in inputs:
        for output in outputs:
            if _is_path(source) and output.resolve() == Path(str(source)).resolve():
                raise InputError(f"{output}: is an input of this run. Choose another --out.")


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
            "processors and blocking to score()."
        )


def _functions(task: TaskSettings) -> set[str]:
    blockers = {rule.function for rule in task.blocking.rules.leaves() if rule.function}
    return blockers | set(task.processors.functions)
