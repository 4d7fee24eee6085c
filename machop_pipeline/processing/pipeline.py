"""Runs a task's processors: the user's functions, parsing, cleaning, spam, near duplicates."""

from __future__ import annotations

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from machop_pipeline.processing.cleaning import clean_table
from machop_pipeline.processing.conventions import clean_together
from machop_pipeline.processing.near_duplicates import find_originals
from machop_pipeline.processing.postings import with_titles
from machop_pipeline.processing.resumes import parse_resumes, resume_sides
from machop_pipeline.processing.spam import spam_reasons
from machop_pipeline.processing.spellings import Conventions
from machop_pipeline.reading.cells import flatten, to_json
from machop_pipeline.reading.collections import attribute_values, find_column
from machop_pipeline.runtime import limits
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.records import Collection, Sides
from machop_pipeline.runtime.settings import DroppingSettings, ProcessorSettings, TaskSettings
from machop_pipeline.runtime.user_code import load_function, user_code

DROPPED = pa.schema(dict.fromkeys(["side", "id", "reason", "record"], pa.string()))
_SHORT_BYTES = 50  # on average


@dataclass(frozen=True)
class Processed:
    sides: Sides
    dropped: pa.Table  # side, id, reason, and the record as JSON
    conventions: dict[str, Conventions] = field(default_factory=dict)  # by side


def process(sides: Sides, settings: TaskSettings, root: Path) -> Processed:
    """The rows come out sorted by content and then id, whatever order they had."""
    processors = settings.processors
    named = {"left": sides.left} | ({} if sides.right is None else {"right": sides.right})
    limits.RECORDS.check(sum(map(len, named.values())), f"{sides.left.name} with its partner")
    runs = [_Run(side, records) for side, records in named.items()]
    resumes = resume_sides(sides, processors.resumes)
    for run in runs:
        run.reshape(processors, root, run.side in resumes)
    conventions = _clean(runs) if processors.clean else {}
    for run in runs:
        run.records = _in_canonical_order(run.records)
    _check_attributes([run.records for run in runs], processors)
    for run in runs:
        if processors.spam.enabled and (texts := run.texts(processors.spam)):
            run.drop(spam_reasons(texts, processors.spam))
        if processors.near_duplicates.enabled and (texts := run.texts(processors.near_duplicates)):
            originals = find_originals(texts, processors.near_duplicates)
            ids = run.records.ids.take(pa.array(originals, mask=originals < 0))
            run.drop(pc.binary_join_element_wise("near duplicate of", ids, " "))
    dropped = pa.concat_tables([DROPPED.empty_table(), *(t for run in runs for t in run.dropped)])
    pa.default_memory_pool().release_unused()  # or the allocator keeps each copy of the text
    in_order = dropped.sort_by([("side", "ascending"), ("id", "ascending")])
    return Processed(Sides(*(run.records for run in runs)), in_order, conventions)


def reshaped(
    records: Collection, settings: TaskSettings, root: Path, resumes: bool, conventions: Conventions
) -> Collection:
    """As `process` gives them, without the steps that weigh one record against others."""
    run = _Run("left", records)
    run.reshape(settings.processors, root, resumes)
    if not settings.processors.clean:
        return run.records
    return replace(run.records, attributes=clean_table(run.records.attributes, conventions)[0])


class _Run:
    """One collection on its way through the processors."""

    def __init__(self, side: str, records: Collection) -> None:
        self.side, self.records = side, records
        unreadable = [
            {"side": side, "id": id, "reason": f"unreadable: {why}", "record": "{}"}
            for id, why in records.unreadable
        ]
        self.dropped = [pa.Table.from_pylist(unreadable, DROPPED)]

    def reshape(self, processors: ProcessorSettings, root: Path, resumes: bool) -> None:
        for name in processors.functions:
            self.apply_function(name, root)
        if resumes:
            self.records = parse_resumes(self.records, processors.resumes)
        elif processors.postings:
            self.records = with_titles(self.records)

    def apply_function(self, name: str, root: Path) -> None:
        function, results = load_function(name, root), []
        for id, record in zip(self.records.ids.to_pylist(), self.records.records(), strict=True):
            place = f"{name}, on record {id!r} of {self.records.name}"
            with user_code(place):
                results.append(function(record))
            if not isinstance(results[-1], dict | None):
                raise InputError(
                    f"{place}: returned a {type(results[-1]).__name__}. "
                    "Return the record as a dict, or None to drop it."
                )
        self.drop(
            pa.array([f"dropped by {name}" if r is None else None for r in results], "string")
        )
        attributes, documents = flatten([r for r in results if r is not None], lambda _: name)
        if not attributes.num_columns:
            raise InputError(f"{name}: left {self.records.name} with no attribute. Return some.")
        nested = to_json(documents) if documents else None
        self.records = replace(self.records, attributes=attributes, nested=nested)

    def texts(self, settings: DroppingSettings) -> pa.ChunkedArray | None:
        """The chosen attributes as one text a record, or None if this side has none of them."""
        table = self.records.attributes
        names = settings.attributes or sorted(table.column_names)
        columns = [table[found] for name in names if (found := find_column(table, name))]
        if not columns:
            return None
        return pc.binary_join_element_wise(*columns, " ", null_handling="replace")

    def drop(self, reasons: pa.Array) -> None:
        """Drop the records whose reason is not null."""
        if not reasons.null_count:
            raise InputError(
                f"{self.records.name}: the processors dropped every record "
                f"({reasons[0].as_py()}). Loosen them in the settings."
            )
        gone = self.records.take(np.flatnonzero(reasons.is_valid()))
        records = [json.dumps(record, ensure_ascii=False) for record in gone.records()]
        columns = [[self.side] * len(gone), gone.ids, reasons.drop_null(), records]
        self.dropped.append(pa.table(columns, schema=DROPPED))
        self.records = self.records.take(np.flatnonzero(reasons.is_null()))


def _clean(runs: list[_Run]) -> dict[str, Conventions]:
    cleaned, conventions = clean_together([run.records for run in runs])
    for run, records in zip(runs, cleaned, strict=True):
        run.records = records
    return {run.side: settled for run, settled in zip(runs, conventions, strict=True)}


def _check_attributes(collections: list[Collection], processors: ProcessorSettings) -> None:
    for key in ("spam", "near_duplicates"):
        for name in getattr(processors, key).attributes:
            if not any(find_column(records.attributes, name) for records in collections):
                attribute_values(collections[0], name, f"processors.{key}")


def _in_canonical_order(records: Collection) -> Collection:
    names = sorted(records.attributes.column_names, key=str.casefold)
    columns = [*records.attributes.select(names).columns, records.ids]
    # One number for the first columns settles most comparisons, far quicker than their text.
    lead = np.zeros(len(records), np.int64)
    for _ in range(2):
        if columns[0].nbytes > _SHORT_BYTES * len(records) or len(columns) == 1:
            break
        encoded = columns.pop(0).combine_chunks().dictionary_encode("encode")
        ranks = pc.rank(encoded.dictionary).to_numpy().astype(np.int64)
        lead = lead << 31 | ranks[encoded.indices.to_numpy()]
    keys = [str(place) for place in range(len(columns) + 1)]
    order = pc.sort_indices(pa.table([lead, *columns], keys), [(k, "ascending") for k in keys])
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        taken = list(pool.map(lambda column: column.take(order), records.attributes.columns))
    return replace(
        records,
        ids=records.ids.take(order),
        attributes=pa.table(taken, records.attributes.column_names),
        nested=None if records.nested is None else records.nested.take(order),
    )
