"""From the input files to candidate pairs. No label reaches these."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from machop_pipeline.assets.checks import Check, between, unique
from machop_pipeline.assets.declaration import Result, Step, Workbench, asset
from machop_pipeline.assets.fingerprints import function_digests, input_digest
from machop_pipeline.assets.generations import (
    BASE_KEYS,
    GROWTH,
    HELD,
    KEYS,
    is_grown,
    load_keys,
    save_keys,
)
from machop_pipeline.runtime.artifact_store import digest_of, link
from machop_pipeline.runtime.code_version import code_version
from machop_pipeline.runtime.records import Collection, Sides

if TYPE_CHECKING:
    from machop_pipeline.processing.identity import Hashes

MAX_SHARE_DROPPED = 0.5
MAX_SHARE_EMPTY = 0.05
MAX_CANDIDATES_A_RECORD = 200
MAX_SHARE_CHANGED = 0.2  # of a collection since the last full run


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
    suspects = pa.concat_tables(_alike_ids(*named) for named in named_sides(sides).items())
    total = sum(sizes.values())
    return Result(
        sizes,
        {
            "not_empty": between(list(sizes.values()), f"{total:,} records.", low=1),
            "ids_unique": unique(suspects, f"{total:,} ids."),
        },
    )


def _alike_ids(side: str, records: Collection) -> pa.Table:
    """Only ids that share a hash can repeat. All of a million would take seconds to check."""
    from machop_pipeline.processing.identity import text_hashes

    hashes = text_hashes(records.ids)
    ordered = np.sort(hashes)
    ids = records.ids.filter(np.isin(hashes, ordered[1:][ordered[1:] == ordered[:-1]]))
    return pa.table({"side": pa.repeat(side, len(ids)), "id": ids.cast(pa.string())})


def _processors(bench: Workbench) -> Any:
    processors = bench.settings.processors
    functions = function_digests(processors.functions, bench.task)
    return processors.model_dump(), functions, bench.settings.relation


def _with_scoring(bench: Workbench) -> Any:
    """With the settings that a score depends on. A change in one calls for a full run."""
    apart: Any = dict.fromkeys(
        ["left", "right", "labels", "device", "strategy", "cardinality"], True
    )
    return _processors(bench), bench.settings.model_dump(
        exclude=apart | {"blocking": {"min_recall"}}
    )


def _processing(bench: Workbench) -> Any:
    grown = is_grown(bench.current("processed_entries"))
    return _with_scoring(bench) if grown else _processors(bench)


@asset(
    "raw_collections",
    reads=_processing,
    checks=[
        Check("share_dropped", f"The processors drop at most {MAX_SHARE_DROPPED:.0%} of records."),
        Check("empty_records", f"At most {MAX_SHARE_EMPTY:.0%} of records have no value."),
    ],
)
def processed_entries(step: Step) -> Result:
    """One row per cleaned record, the dropped ones with their reason, and the tokenized text."""
    from machop_pipeline.processing.corpus import index_text
    from machop_pipeline.processing.pipeline import process
    from machop_pipeline.stages.growing import record_keys

    reads = _processors(step), _with_scoring(step)
    processed = process(step.raw, step.settings, step.task.root)
    step.draft.write_sides(processed.sides)
    step.draft.write(dropped=processed.dropped)
    save_keys(keys := record_keys(processed.sides), step.draft)
    terms = digest_of([code_version(), reads[1], _filled_columns(processed.sides)])
    changes, base = _grow(step, keys, terms)
    if base is None and step.settings.relation == "same":  # `related` indexes only a shortlist
        index_text(processed.sides).save(step.draft.folder / "corpus")

    sides = named_sides(processed.sides)
    kept, dropped = sum(map(len, sides.values())), len(processed.dropped)
    empty = pa.concat_tables(_empty_records(*named) for named in sides.items())
    return Result(
        {f"{side} records": len(records) for side, records in sides.items()}
        | {"dropped": dropped}
        | changes,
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
        read=reads[base is not None],
        notes={"terms": terms, "base": base or digest_of([terms, [side.sum() for side in keys]])},
    )


def _filled_columns(sides: Sides) -> list[list[tuple[str, bool]]]:
    """Each with whether it holds one value throughout, since such a column is not compared."""

    def is_constant(column: pa.ChunkedArray) -> bool:
        first = column[pc.index(column.is_valid(), True).as_py()]
        return pc.all(pc.equal(column, first)).as_py()

    return [
        [(n, is_constant(t[n])) for n in sorted(t.column_names) if t[n].null_count < len(t)]
        for t in (records.attributes for records in sides.collections)
    ]


def _grow(step: Step, keys: list[Hashes], terms: str) -> tuple[dict[str, Any], str | None]:
    """Builds on the last full run if it can. Gives counts, and that run's name if it did."""
    from machop_pipeline.stages.growing import Renumbering

    last = step.current("processed_entries")
    if step.full or not last or not (is_grown(last) or step.is_behind(last)):
        return {}, None
    if last.facts.get("notes", {}).get("terms") != terms:
        return {"full run": "since settings, columns or code changed"}, None
    base_keys = BASE_KEYS if is_grown(last) else KEYS
    since = Renumbering.between(load_keys(last, base_keys), keys)
    if since.share_changed > MAX_SHARE_CHANGED:
        return {"full run": f"since over {MAX_SHARE_CHANGED:.0%} of the rows changed"}, None
    link(last.folder / GROWTH / base_keys, step.draft.folder / GROWTH / BASE_KEYS)
    np.save(step.draft.folder / GROWTH / HELD, since.earlier_records)
    if step.settings.relation == "same":
        link(last.folder / "corpus", step.draft.folder / "corpus")
    counts = {"new since the full run": sum(since.new), "gone": sum(since.gone)}
    return counts, last.facts["notes"]["base"]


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
    grows=True,
)
def blocked_candidates(step: Step) -> Result:
    """One row per pair that blocking found. Those with in_cut false lie just past the top k."""
    from machop_pipeline.blocking.candidates import block, with_rules

    settings, root, searched = step.settings, step.task.root, None
    if settings.relation == "related":
        blocked = block(step.sides, step.corpus, settings, root, step.executor)
    else:
        near, searched = _neighbours(step)
        blocked = with_rules(near, step.sides, settings, root, step.executor)
    step.draft.write(pairs=blocked)
    count = pc.sum(blocked["in_cut"]).as_py() or 0
    records = max(len(step.sides.left), len(step.sides.partner), 1)
    return Result(
        {
            "candidates": count,
            "candidates a record": round(count / records, 1),
            "searched": searched,
        },
        {
            "candidates_per_record": between(
                [count / records],
                f"{count:,} candidates, {count / records:.1f} a record.",
                low=1 / records,
                high=MAX_CANDIDATES_A_RECORD if step.settings.relation == "same" else None,
            )
        },
    )


def _neighbours(step: Step) -> tuple[pa.Table, int | None]:
    """The top-k pairs, and how many records sought if not all did."""
    from machop_pipeline.blocking.kept_indexes import KeptIndexes
    from machop_pipeline.blocking.top_k import top_k_pairs
    from machop_pipeline.stages.growing import grown_neighbours

    blocking, kept, searched = step.settings.blocking, step.draft.part(GROWTH), None
    index_of = KeptIndexes(kept.folder / "indexes", load_keys(step.draft)).index_of
    if step.earlier:
        then = step.earlier.part(GROWTH)
        if (then.folder / "indexes").exists():
            link(then.folder / "indexes", kept.folder / "indexes")
        near = then.read("near") if then.holds("near") else step.earlier.read("pairs")
        near, searched = grown_neighbours(
            step.corpus, near, step.renumbering, blocking.k, step.executor, index_of
        )
    else:
        near = top_k_pairs(step.corpus, blocking.k, step.executor, index_of=index_of)
    if not blocking.rules.top_k:  # other rules overwrite in_cut
        kept.write(near=near)
    return near, searched
