"""From the input files to candidate pairs and their features. No label reaches these."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from machop_pipeline.assets.checks import Check, between, unique
from machop_pipeline.assets.declaration import Result, Step, Workbench, asset
from machop_pipeline.assets.fingerprints import function_digests, input_digest
from machop_pipeline.runtime.records import Collection, Sides

if TYPE_CHECKING:
    from machop_pipeline.matchers.prior import Prior

MAX_SHARE_DROPPED = 0.5
MAX_SHARE_EMPTY = 0.05
MAX_CANDIDATES_A_RECORD = 200


def named_sides(sides: Sides) -> dict[str, Collection]:
    return {"left": sides.left} | ({} if sides.right is None else {"right": sides.right})


def _input_files(bench: Workbench) -> Any:
    return bench.settings.id, [(path.name, input_digest(path)) for path in bench.task.inputs]


@asset(
    reads=_input_files,
    checks=[
        Check("not_empty", "Each collection holds a record.", "block"),
        Check("ids_unique", "No id occurs twice in a collection.", "block"),
    ],
)
def raw_collections(step: Step) -> Result:
    """One row per record of the input files, as text."""
    sides = step.task.read_inputs()
    step.draft.write_sides(sides)
    sizes = {f"{side} records": len(records) for side, records in named_sides(sides).items()}
    ids = pa.concat_tables(
        pa.table({"side": pa.repeat(side, len(records)), "id": records.ids.cast(pa.string())})
        for side, records in named_sides(sides).items()
    )
    return Result(
        sizes,
        {
            "not_empty": between(list(sizes.values()), f"{len(ids):,} records.", low=1),
            "ids_unique": unique(ids, f"{len(ids):,} ids."),
        },
    )


def _processors(bench: Workbench) -> Any:
    processors = bench.settings.processors
    functions = function_digests(processors.functions, bench.task)
    return processors.model_dump(), functions, bench.settings.relation


@asset(
    "raw_collections",
    reads=_processors,
    checks=[
        Check("share_dropped", f"The processors drop at most {MAX_SHARE_DROPPED:.0%} of records."),
        Check("empty_records", f"At most {MAX_SHARE_EMPTY:.0%} of records have no value."),
    ],
)
def processed_entries(step: Step) -> Result:
    """One row per cleaned record, the dropped ones with their reason, and the tokenized text."""
    from machop_pipeline.processing.corpus import index_text
    from machop_pipeline.processing.pipeline import process

    processed = process(step.raw, step.settings, step.task.root)
    step.draft.write_sides(processed.sides)
    step.draft.write(dropped=processed.dropped)
    if step.settings.relation == "same":  # record_embeddings indexes only a shortlist
        index_text(processed.sides).save(step.draft.folder / "corpus")

    sides = named_sides(processed.sides)
    kept, dropped = sum(map(len, sides.values())), len(processed.dropped)
    empty = pa.concat_tables(_empty_records(*named) for named in sides.items())
    return Result(
        {f"{side} records": len(records) for side, records in sides.items()} | {"dropped": dropped},
        {
            "share_dropped": between(
                [dropped / (kept + dropped)],
                f"The processors dropped {dropped:,} of {kept + dropped:,} records.",
                high=MAX_SHARE_DROPPED,
                offenders=processed.dropped.select(["side", "id", "reason"]),
            ),
            "empty_records": between(
                [len(empty) / max(kept, 1)],
                f"{len(empty):,} of {kept:,} records have no value to match on.",
                high=MAX_SHARE_EMPTY,
                offenders=empty,
            ),
        },
    )


def _empty_records(side: str, records: Collection) -> pa.Table:
    empty = pa.repeat(True, len(records))
    for column in records.attributes.columns:
        empty = pc.and_(empty, pc.equal(column.cast(pa.string()), "").fill_null(True))
    ids = records.ids.cast(pa.string())
    return pa.table({"side": pa.repeat(side, len(records)), "id": ids}).filter(empty)


def _blockers(bench: Workbench) -> Any:
    blocking = bench.settings.blocking
    functions = (rule.function for rule in blocking.rules.leaves())
    rules = blocking.model_dump(exclude={"min_recall"}), bench.settings.related.all_pairs
    return rules, function_digests(functions, bench.task)


@asset(
    "processed_entries",
    "record_embeddings",
    reads=_blockers,
    checks=[
        Check(
            "candidates_per_record",
            f"Blocking finds candidates, at most {MAX_CANDIDATES_A_RECORD} a record on average.",
        )
    ],
)
def blocked_candidates(step: Step) -> Result:
    """One row per pair that blocking found. Those with in_cut false lie just past the top k."""
    from machop_pipeline.blocking.candidates import block, candidates_of

    blocked = block(step.sides, step.corpus, step.settings, step.task.root, step.executor)
    step.draft.write(pairs=blocked)
    count = len(candidates_of(blocked))
    records = max(len(step.sides.left), len(step.sides.partner), 1)
    return Result(
        {"candidates": count, "candidates a record": round(count / records, 1)},
        {
            "candidates_per_record": between(
                [count / records],
                f"{count:,} candidates, {count / records:.1f} a record.",
                low=1 / records,
                high=MAX_CANDIDATES_A_RECORD if step.settings.relation == "same" else None,
            )
        },
    )


def _prior_files(bench: Workbench) -> Any:
    folder = bench.settings.training.prior
    return folder and [input_digest(path) for path in sorted((bench.task.root / folder).glob("*"))]


def load_prior(bench: Workbench) -> Prior:
    from machop_pipeline.stages.preparing import starting_point

    return starting_point(bench.settings, bench.task.root)


@asset("blocked_candidates", "processed_entries", "record_embeddings", reads=_prior_files)
def pair_features(step: Step) -> Result:
    """One row per candidate, with its similarity features."""
    from machop_pipeline.blocking.candidates import candidates_of
    from machop_pipeline.matchers import features

    candidates = candidates_of(step.read("blocked_candidates"))
    table = features.pair_features(step.corpus, candidates, step.executor)
    step.draft.write(pairs=load_prior(step).annotate(table, step.executor))
    return Result({"pairs": len(table), "features": table.num_columns - 2})
