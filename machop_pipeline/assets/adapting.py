"""From a task's sources to the model that its transformer starts from."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pyarrow as pa

from machop_pipeline.assets.checks import Check, between
from machop_pipeline.assets.declaration import Result, Step, Workbench, asset
from machop_pipeline.assets.fingerprints import function_digests, model_digest
from machop_pipeline.assets.text import structured_records, topics_of
from machop_pipeline.runtime.errors import InputError

if TYPE_CHECKING:
    from machop_pipeline.adaptation.domains import Source
    from machop_pipeline.adaptation.matcher import AdaptedMatcher

MODEL = "model"


def _recipe(bench: Workbench) -> Any:
    task, settings = bench.task, bench.settings
    return (
        settings.model_dump(include={"dame", "seed", "relation"}),
        settings.matcher == "dame",
        [source.name for source in task.source_tasks],
        task.source_folders,
        settings.transformer.serializer,
        function_digests([settings.transformer.serializer], task),
        model_digest(settings.dame.backbone, task),
    )


@asset(
    "blocked_candidates",
    "injected_structures",
    borrows=["training_set", "injected_structures"],
    reads=_recipe,
    used_if=lambda task: task.adapts,
    checks=[Check("sources_labelled", "Each source task has enough matches and non-matches.")],
    grows=True,
)
def adapted_model(step: Step) -> Result:
    """DAME, trained on the sources' labels, and on none of this task's."""
    from machop_pipeline.blocking.candidates import candidates_of
    from machop_pipeline.stages.models import adapt_model

    notes = {"structures": step.upstream["injected_structures"].facts["recipe"]}
    if step.earlier and step.earlier.facts["notes"] == notes:
        tables = (step.earlier.path(name).name for name in step.earlier.names())
        return step.carried_over(MODEL, *tables)
    offered = [*_task_sources(step), *_folder_sources(step)]
    sources = [source for source in offered if not source.problem()]
    problems = [problem for source in offered if (problem := source.problem())]
    if not sources and step.settings.matcher == "dame":
        raise InputError(" ".join(problems))
    # Two new tasks may name each other, and each needs results before it can be labelled.
    outcome = "The other sources are used." if sources else "The task runs as if it had none."
    message = " ".join([*problems, outcome]) if problems else f"Sources used: {len(sources)}."
    checks = {"sources_labelled": between([len(problems)], message, high=0)}
    if not sources:
        return Result({"sources": 0}, checks, notes=notes)

    candidates = candidates_of(step.read("blocked_candidates"))
    adapted = adapt_model(step.settings, sources, structured_records(step), candidates, step.place)
    adapted.save(step.draft.folder / MODEL)
    summary, found = adapted.summary, adapted.diagnostics
    experts = [
        {"source": name, "pairs": summary["sources"][name], "share of attention": share}
        for name, share in found["reliance"].items()
    ]
    step.draft.write(experts=pa.Table.from_pylist(experts))
    if curve := found["dropped"]["curve"]:
        step.draft.write(f1_by_experts_kept=pa.Table.from_pylist(curve))
    counts = {
        "sources": len(sources),
        "pairs": summary["pairs"],
        "relies most on": experts[0]["source"],
        "F1 on the sources": summary["validation_f1"],
    }
    return Result(counts, checks, curve=summary["curve"], notes=notes)


def _task_sources(step: Step) -> list[Source]:
    from machop_pipeline.cascade.domains import source_of

    for lender in step.lenders:
        if step.task.has_labels_of(lender.task):
            raise InputError(
                f"sources: {lender.task.name} has the same files and labels as {step.task.name}, "
                "which cannot be its own source. Remove it there."
            )
    return [
        source_of(lender.task.name, structured_records(lender), lender.read("training_set"))
        for lender in step.lenders
    ]


def _folder_sources(step: Step) -> list[Source]:
    from machop_pipeline.stages.sources import folder_source

    folders = step.task.read_source_folders()
    topics = topics_of(step) if folders else None
    return [folder_source(*named, step.settings, topics, step.place) for named in folders.items()]


def adapted_of(step: Step) -> AdaptedMatcher | None:
    from machop_pipeline.stages.models import load_adapted

    stored = step.upstream.get("adapted_model")
    if not (stored and (stored.folder / MODEL).exists()):
        return None
    return load_adapted(stored.folder / MODEL, step.settings, step.task.root)
