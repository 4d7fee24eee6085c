"""What is made of the records' text beyond processing: sentence vectors and topics."""

from __future__ import annotations

from typing import TYPE_CHECKING

from machop_pipeline.assets.checks import Check, between
from machop_pipeline.assets.declaration import Result, Step, Workbench, asset
from machop_pipeline.assets.fingerprints import model_digest
from machop_pipeline.assets.previews import ROWS
from machop_pipeline.runtime.records import Sides

if TYPE_CHECKING:
    from machop_pipeline.matchers.topic_classifier import LearnedTopics

MAX_SHARE_WITHOUT_TOPIC = 0.5


def _encoder(bench: Workbench) -> object:
    related, blocking = bench.settings.related, bench.settings.blocking
    shortlist = blocking.k, any(rule.top_k for rule in blocking.rules.leaves())
    files = model_digest(related.encoder, bench.task)
    return related.model_dump(), shortlist, files


@asset("processed_entries", reads=_encoder, used_if=lambda task: task.relation == "related")
def record_embeddings(step: Step) -> Result:
    """Each shortlisted record's terms, sentence vector and neighbours. Vectors are cached."""
    from machop_pipeline.stages.preparing import index_related

    corpus = index_related(step.sides, step.settings, step.place)
    corpus.save(step.draft.folder / "corpus")
    return Result({"encoded": int(corpus.vectors.any(axis=1).sum()), "encoder": corpus.encoder})


def _topic_examples(bench: Workbench) -> object:
    settings = bench.settings
    backbone = model_digest(settings.injection.backbone, bench.task)
    return settings.model_dump(include={"injection", "seed"}), backbone


@asset(
    "processed_entries",
    reads=_topic_examples,
    used_if=lambda task: task.injection.classifier == "learned",
    checks=[Check("topic_f1", "Macro F1 on held-out sentences is at least `injection.min_f1`.")],
    grows=True,
)
def topic_classifier(step: Step) -> Result:
    """A transformer that sorts sentences into topics."""
    from machop_pipeline.stages.models import TOPICS
    from machop_pipeline.stages.preparing import learn_topics

    if step.earlier:
        return step.carried_over(TOPICS)
    topics = learn_topics(step.sides, step.settings, step.place)
    topics.save(step.draft.folder / TOPICS)
    f1, floor = topics.summary["validation_f1"], step.settings.injection.min_f1
    message = "There are too few sentences to validate on."
    if f1 is not None:
        message = f"Validation F1 is {f1:.3f}, and injection.min_f1 is {floor}."
    sources = {f"from {source}": count for source, count in topics.summary["sources"].items()}
    return Result(
        {"sentences": topics.summary["sentences"], **sources, "validation F1": f1},
        {"topic_f1": between([f1], message, low=floor)},
        curve=topics.summary.get("curve", []),
    )


def topics_of(step: Step) -> LearnedTopics | None:
    from machop_pipeline.stages.models import load_topics

    stored = step.upstream.get("topic_classifier")
    return load_topics(stored.folder, step.settings) if stored else None


@asset(
    "processed_entries",
    "topic_classifier",
    "blocked_candidates",
    reads=lambda bench: bench.settings.injection.model_dump(),
    checks=[
        Check("text_with_topic", f"At most {MAX_SHARE_WITHOUT_TOPIC:.0%} of the text has no topic.")
    ],
)
def injected_structures(step: Step) -> Result:
    """One row per record, its long text sorted into topics. Without `injection`, none is."""
    if step.settings.injection.classifier == "none":
        step.draft.write(unchanged=step.read("processed_entries", "left")[:ROWS])
        return Result({"sentences": 0}, {"text_with_topic": between([0], "No topics.", low=0)})
    from machop_pipeline.blocking.candidates import candidates_of
    from machop_pipeline.stages.preparing import inject_topics

    candidates = candidates_of(step.read("blocked_candidates"))
    done = inject_topics(step.sides, step.settings, topics_of(step), candidates)
    step.draft.write_sides(done.sides)
    message = f"{done.share_dropped:.0%} of the long text has no topic, and is left out."
    return Result(
        dict(done.sentences) or {"sentences": 0},
        {"text_with_topic": between([done.share_dropped], message, high=MAX_SHARE_WITHOUT_TOPIC)},
    )


def structured_records(step: Step) -> Sides:
    """The records as a transformer reads them."""
    injected = step.upstream["injected_structures"]
    return injected.read_sides() if injected.holds("left") else step.sides
