"""`Lookup`: what matches this one record?"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from machop_pipeline.api.inputs import workplace
from machop_pipeline.api.saved_models import task_and_records
from machop_pipeline.matchers.features import pair_features
from machop_pipeline.processing.cleaning import clean_column
from machop_pipeline.processing.pipeline import process, reshaped
from machop_pipeline.processing.resumes import resume_sides
from machop_pipeline.processing.spellings import Conventions
from machop_pipeline.reading.cells import flatten, to_json
from machop_pipeline.reading.collections import find_column
from machop_pipeline.reading.sources import Source
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.records import Collection, Sides
from machop_pipeline.stages.models import load_matcher, load_topics
from machop_pipeline.stages.preparing import inject_topics
from machop_pipeline.stages.searching import searcher

if TYPE_CHECKING:
    import pandas as pd

_EXAMPLES = 100


class Lookup:
    """A saved model, with an index of the collections in memory. Threads may share one."""

    def __init__(
        self,
        left: Source,
        right: Source | None = None,
        *,
        model: str | Path,
        id: str | None = None,
        **settings: Any,
    ) -> None:
        """`id` and further keywords replace the model's settings, as in `score`."""
        self._task, raw = task_and_records(left, right, Path(model), id, settings)
        self._place = workplace(self._task)
        matcher = load_matcher(Path(model), self._task, self._place.root)
        self._matcher = replace(matcher, light=matcher.light.without_context())
        self._topics = load_topics(Path(model), self._task) if matcher.transformer else None
        self._raw = Sides(*map(_sample, raw.collections))
        self._resumes = resume_sides(raw, self._task.processors.resumes)
        self._respelled = [_respelled(side) for side in (self._raw.left, self._raw.partner)]
        processed = process(raw, self._task, Path())
        self._conventions = processed.conventions
        self._searcher = searcher(processed.sides, self._task, self._place)

    def find(
        self, record: Mapping[str, Any], count: int = 10, *, side: Literal["left", "right"] = "left"
    ) -> pd.DataFrame:
        """id, score, match for up to `count` candidates, best first.

        With two collections, `record` has the attributes of `side`, and is sought in the other.
        """
        if side not in ("left", "right"):
            raise InputError(f"side is {side!r}. Give left or right.")
        if count < 0:
            raise InputError(f"count is {count}. Give 0 or more.")
        if not hasattr(record, "keys"):
            raise InputError(f"the record is a {type(record).__name__}. Give a dict of its values.")
        on_right = side == "right" or self._raw.single
        held = "left" if self._raw.single else side
        conventions = self._conventions.get(held, {})
        typed = self._as_collection(record, on_right, conventions)
        processed = reshaped(typed, self._task, Path(), held in self._resumes, conventions)
        found = self._searcher.find(processed, on_right)
        records, place = found.sides, self._place
        if self._matcher.transformer:
            records = inject_topics(records, self._task, self._topics, found.pairs).sides
        features = pair_features(found.corpus, found.pairs)
        scored = self._matcher.score(found.corpus, features, records, device=place.device)
        scores = scored["score"].to_numpy()
        accepted = (scores >= self._matcher.threshold).astype(np.int8)
        table = pa.table({"id": found.ids, "score": scores, "match": accepted})
        return table.sort_by([("score", "descending"), ("id", "ascending")])[:count].to_pandas()

    def _as_collection(
        self, record: Mapping[str, Any], on_right: bool, conventions: Conventions
    ) -> Collection:
        like = self._raw.partner if on_right else self._raw.left
        given, documents = flatten([dict(record)])
        columns = dict.fromkeys(like.attributes.column_names, pa.nulls(1, pa.string()))
        for name in given.column_names:
            if known := find_column(like.attributes, name):
                columns[known] = given[name].combine_chunks()
            elif name.casefold() != (self._task.id or "id").casefold() and like.nested is None:
                raise InputError(
                    f"{like.name} has no attribute {name!r}. Choose from: {', '.join(columns)}."
                )
        for name, examples in self._respelled[on_right].items():
            # One date or amount alone does not show how its column writes them.
            with_examples = pa.concat_arrays([columns[name], examples])
            columns[name] = clean_column(with_examples, conventions.get(name))[0][:1]
        nested = to_json(documents) if documents else None
        return Collection("the record", pa.array([""]), pa.table(columns), nested)


def _sample(records: Collection) -> Collection:
    return records.take(np.arange(0, len(records), len(records) // (20 * _EXAMPLES) + 1))


def _respelled(records: Collection) -> dict[str, pa.Array]:
    """Some typed values of each column whose dates or numbers are respelled."""
    found = {}
    for name, column in zip(records.attributes.column_names, records.attributes, strict=True):
        typed = column.combine_chunks().drop_null().cast(pa.string())
        typed = typed.filter(pc.match_substring_regex(typed, r"^.{0,20}\d[,./-]\d.{0,30}$"))
        if len(typed) and not clean_column(typed)[0].equals(typed):
            found[name] = typed[:_EXAMPLES]
    return found
