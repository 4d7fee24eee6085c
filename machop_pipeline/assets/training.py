"""From the labels to a trained matcher."""

from __future__ import annotations

import json
import shutil
from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from machop_pipeline.assets.adapting import adapted_of
from machop_pipeline.assets.checks import Check, between, unique
from machop_pipeline.assets.declaration import Result, Step, Workbench, asset
from machop_pipeline.assets.features import load_features, load_prior
from machop_pipeline.assets.fingerprints import function_digests, model_digest
from machop_pipeline.assets.generations import GROWTH
from machop_pipeline.assets.label_files import (
    follow_renamed_records,
    pending_edits,
    standing_labels,
    take_in_edits,
)
from machop_pipeline.assets.previews import ROWS
from machop_pipeline.assets.text import structured_records, topics_of
from machop_pipeline.labels.locate import Located, locate_labels, with_ids
from machop_pipeline.reporting.outputs import write_csv
from machop_pipeline.reporting.publish import publishing
from machop_pipeline.runtime.artifact_store import Artifact, digest_of, file_digest

if TYPE_CHECKING:
    from machop_pipeline.blocking.audit import BlockingAudit
    from machop_pipeline.cascade.matcher import Matcher

IDS = ["left_id", "right_id"]
MISSED = "missed_matches.csv"
BASIS = "basis.txt"
_TEACHERS = ("sampled_negatives", "blocked_candidates", "pair_features", "injected_structures")


@asset(
    "processed_entries",
    reads=lambda bench: bench.settings.model_dump(include={"negatives", "seed"}),
)
def sampled_negatives(step: Step) -> Result:
    """One row per pair drawn as a very likely non-match. These only train."""
    from machop_pipeline.labels.negatives import sample_negatives

    pairs = sample_negatives(step.sides, step.settings)
    step.draft.write(pairs=pairs)
    return Result({"pairs": len(pairs)})


def _label_state(bench: Workbench) -> Any:
    return bench.labels.digest(bench.task.name), pending_edits(bench)


@asset(
    "processed_entries",
    reads=_label_state,
    checks=[
        Check("ids_exist", "Both records of every labelled pair are there."),
        Check("no_contradictions", "No pair is labelled both 1 and 0."),
    ],
)
def labels(step: Step) -> Result:
    """One row per labelled pair: a snapshot of the label store, edited label files included."""
    follow_renamed_records(step)
    take_in_edits(step, step.raw)
    state = _label_state(step)
    located = locate_labels(standing_labels(step, step.raw), step.sides)
    step.draft.write(**vars(located))
    unknown, conflicts = located.unknown.select(IDS), located.conflicts.select(IDS)
    origins = Counter(located.pairs["origin"].to_pylist())
    return Result(
        _class_counts(located.pairs) | origins | {"unused": len(unknown) + len(conflicts)},
        {
            "ids_exist": between(
                [len(unknown)],
                f"Labels kept but unused, since a record is absent or dropped: {len(unknown):,}.",
                high=0,
                offenders=unknown,
            ),
            "no_contradictions": between(
                [len(conflicts)],
                f"Pairs unused, since they are labelled both ways: {len(conflicts):,}.",
                high=0,
                offenders=conflicts,
            ),
        },
        read=state,
        notes={"store": state[0]},
    )


def _class_counts(pairs: pa.Table) -> dict[str, int]:
    matches = pc.sum(pairs["label"]).as_py() or 0
    return {"matches": matches, "non-matches": len(pairs) - matches}


def load_located(step: Step) -> Located:
    return Located(*(step.read("labels", name) for name in ("pairs", "unknown", "conflicts")))


@asset(
    "blocked_candidates",
    "labels",
    reads=lambda bench: bench.settings.blocking.min_recall,
    checks=[
        Check(
            "blocking_recall",
            "Blocking finds the matches that were labelled without its help: the 95% upper bound "
            "of its recall is at least `blocking.min_recall`.",
            "block",
        )
    ],
    outputs=[MISSED],
)
def blocking_audit(step: Step) -> Result:
    """Blocking's recall against k, and one row per labelled match that it missed."""
    from machop_pipeline.blocking.audit import ENOUGH_MATCHES, audit_blocking

    blocked = step.read("blocked_candidates")
    audit = audit_blocking(blocked, step.read("labels"), step.settings, step.sides, step.corpus)
    by_k = {"k": list(audit.recall_by_k), "recall": list(audit.recall_by_k.values())}
    schema = pa.schema({"k": pa.int32(), "recall": pa.float64()})
    step.draft.write(missed=audit.missed, recall_by_k=pa.table(by_k, schema))
    figures = {n: value for n, value in vars(audit).items() if n not in ("missed", "recall_by_k")}
    (step.draft.folder / "audit.json").write_text(json.dumps(figures))
    missed = with_ids(audit.missed, step.sides).select([*IDS, "rank"])
    with publishing(step.task.out) as out:
        write_csv(missed, out / MISSED)

    if audit.status == "warn":
        expected = between([audit.total], audit.message, low=ENOUGH_MATCHES, only_warns=True)
    else:
        expected = between(
            [audit.upper_bound], audit.message, low=step.settings.blocking.min_recall
        )
    if audit.status == "fail":
        message = f"{audit.message} {step.task.out / MISSED} lists the missed matches."
        expected = replace(expected, message=message, offenders=missed)
    return Result(
        {"labelled matches": audit.total, "found": audit.found, "recall": audit.recall},
        {"blocking_recall": expected},
    )


def load_audit(step: Step) -> BlockingAudit:
    from machop_pipeline.blocking.audit import BlockingAudit

    stored = step.upstream["blocking_audit"]
    by_k = stored.read("recall_by_k").to_pydict()
    return BlockingAudit(
        **json.loads((stored.folder / "audit.json").read_bytes()),
        missed=stored.read("missed"),
        recall_by_k=dict(zip(by_k["k"], by_k["recall"], strict=True)),
    )


@asset(
    "labels",
    "sampled_negatives",
    "processed_entries",
    reads=lambda bench: bench.settings.seed,
    checks=[
        Check("class_counts", "If there are labels, there are matches and non-matches."),
        Check("no_pair_in_two_splits", "Each pair occurs once.", "block"),
    ],
)
def training_set(step: Step) -> Result:
    """One row per labelled pair or sampled negative, with its split."""
    from machop_pipeline.labels.training_set import build_training_set

    labelled, negatives = step.read("labels"), step.read("sampled_negatives")
    pairs = build_training_set(step.sides, labelled, negatives, step.settings.seed)
    step.draft.write(pairs=pairs)
    splits = {n: len(pairs.filter(pc.field("split") == n)) for n in ("train", "valid", "test")}
    classes = _class_counts(labelled)
    return Result(
        splits | {"sampled": len(pairs) - len(labelled)},
        {
            "class_counts": between(
                list(classes.values()),
                f"Labels that are matches: {classes['matches']:,} of {len(labelled):,}.",
                low=min(len(labelled), 1),
            ),
            "no_pair_in_two_splits": unique(
                pairs.select(["left", "right"]), f"{len(pairs):,} pairs."
            ),
        },
    )


def _matcher_settings(bench: Workbench) -> Any:
    transformer = bench.settings.transformer
    return (
        bench.settings.model_dump(
            include={"relation", "matcher", "training", "transformer", "seed"}
        ),
        function_digests([transformer.serializer], bench.task),
        model_digest(transformer.backbone, bench.task),
    )


@asset(
    "training_set",
    "blocking_audit",
    "pair_features",
    "injected_structures",
    "adapted_model",
    reads=_matcher_settings,
    checks=[Check("validation_f1", "F1 on held-out labels is at least `training.min_f1`.", "fail")],
    outputs=["model"],
    grows=True,
)
def trained_matcher(step: Step) -> Result:
    """The matcher and its cut-off: the light matcher, and a transformer where one is used."""
    from machop_pipeline.stages.models import train_model
    from machop_pipeline.stages.preparing import covering

    settings, pairs = step.settings, step.read("training_set")
    step.draft.write(training_pairs=pairs[:ROWS])
    notes, unused = {"lesson": _lesson(step)}, step.read("labels", "unknown").select(IDS)
    step.draft.part(GROWTH).write(unused=unused)
    if step.earlier and step.earlier.facts["notes"]["lesson"] == notes["lesson"]:
        # A label whose record has only now arrived is as good as a new one.
        arrived = step.earlier.part(GROWTH).read("unused").join(unused, IDS, join_type="left anti")
        if not len(arrived):
            return _kept_matcher(step, step.earlier)
    model = train_model(
        settings,
        covering(step.corpus, step.sides, step.read("labels"), step.place),
        load_features(step),
        pairs,
        load_prior(step),
        structured_records(step),
        step.place,
        topics=topics_of(step),
        previous=_previous(step),
        adapted=adapted_of(step),
    )
    matcher = model.matcher
    with publishing(step.task.out) as out:
        for folder in (step.draft.folder, out):
            model.save(folder / "model")
    if matcher.attempt:
        (step.draft.folder / BASIS).write_text(_basis(step))
    if matcher.light.held_out is not None:
        step.draft.write(held_out=matcher.light.held_out)

    summary, floor = matcher.summary, settings.training.min_f1
    f1 = summary["validation_f1"]
    message = (
        "There are too few labels to validate on."
        if f1 is None
        else f"Validation F1 is {f1:.3f}, and training.min_f1 is {floor}."
    )
    if f1 is not None and f1 < floor:
        message += " Look for wrong labels, or add more."
    return Result(
        {
            "matcher": matcher.kind,
            "labels": summary["labels"],
            "cut-off": matcher.threshold,
            "validation F1": f1,
        },
        {"validation_f1": between([f1], message, low=floor)},
        curve=summary.get("curve") or [],
        notes=notes | {"model": file_digest(step.draft.folder / "model")},
    )


def _lesson(step: Step) -> str:
    """All that the matcher learns from, apart from the records."""
    made = [step.upstream.get(name) for name in (*_TEACHERS, "record_embeddings", "adapted_model")]
    lesson = [[found.facts["recipe"], found.facts["sources"]] for found in made if found]
    if step.settings.relation == "related":  # its encoder and columns are chosen anew each time
        lesson.append([step.upstream["record_embeddings"].facts["counts"]["encoder"]])
        lesson.append([step.corpus.layout])
    return digest_of([lesson, step.upstream["labels"].facts["notes"]])


def _kept_matcher(step: Step, earlier: Artifact) -> Result:
    if earlier.holds("held_out"):
        step.draft.write(held_out=step.renumbering.pairs(earlier.read("held_out")))
    with publishing(step.task.out) as out:
        shutil.copytree(earlier.folder / "model", out / "model")
    return step.carried_over("model", BASIS)


def _basis(step: Step) -> str:
    """All that a transformer depends on, apart from labels and a few changed rows."""
    made = [step.upstream.get(name) for name in ("injected_structures", "topic_classifier")]
    return digest_of([_matcher_settings(step), [found and found.facts["recipe"] for found in made]])


def _previous(step: Step) -> Matcher | None:
    """The last matcher, whose transformer `auto` keeps until the labels have doubled."""
    last = step.current("trained_matcher") if step.settings.matcher == "auto" else None
    if step.full or not (last and (basis := last.folder / BASIS).exists()):
        return None
    return load_matcher(step, last) if basis.read_text() == _basis(step) else None


def load_matcher(step: Step, stored: Artifact | None = None) -> Matcher:
    from machop_pipeline.stages import models

    folder = (stored or step.upstream["trained_matcher"]).folder / "model"
    return models.load_matcher(folder, step.settings, step.task.root)


def cut_off(step: Step) -> float:
    return step.upstream["trained_matcher"].facts["counts"]["cut-off"]
