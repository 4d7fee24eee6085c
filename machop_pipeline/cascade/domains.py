"""A task's records and pairs, as DAME takes them."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from machop_pipeline.adaptation.domains import Source, Target
from machop_pipeline.adaptation.terms import MAX_COUNTED
from machop_pipeline.cascade.matcher import with_records
from machop_pipeline.runtime.records import Record, Sides

_MAX_SOURCE_PAIRS, _MAX_TARGET_PAIRS = 50_000, 2000
_OTHERS_PER_MATCH = 2


def source_of(name: str, records: Sides, training_set: pa.Table) -> Source:
    """Sampled negatives are easy, so they only make up for a lack of labelled non-matches."""
    pairs = _shuffled(training_set)
    if "origin" in pairs.column_names:
        origins, is_match = np.asarray(pairs["origin"]), np.asarray(pairs["label"]) == 1
        sampled, labelled = origins == "sampled", ~np.isin(origins, ("sampled", "audit"))
        lacking = _OTHERS_PER_MATCH * (labelled & is_match).sum() - (labelled & ~is_match).sum()
        pairs = pairs.filter(labelled | (sampled & (sampled.cumsum() <= lacking)))
    pairs = pairs.select(["left", "right", "label"])[:_MAX_SOURCE_PAIRS]
    return Source(name, *_among_others(pairs, records))


def target_of(records: Sides, candidates: pa.Table) -> Target:
    pairs = _shuffled(candidates.select(["left", "right"]))[:_MAX_TARGET_PAIRS]
    return Target(*_among_others(pairs, records))


def _shuffled(pairs: pa.Table) -> pa.Table:
    pairs = pairs.sort_by([("left", "ascending"), ("right", "ascending")])
    return pairs.take(np.random.default_rng(0).permutation(len(pairs)))


def _among_others(pairs: pa.Table, sides: Sides) -> tuple[list[Record], list[Record], pa.Table]:
    """The pairs' records and a sample of the rest, which tells how rare a term is."""
    random = np.random.default_rng(0)
    size = min(max(len(sides.left), len(sides.partner)), MAX_COUNTED)
    ends = [np.resize(random.permutation(len(side)), size) for side in (sides.left, sides.partner)]
    sample = pa.table(dict(zip(("left", "right"), ends, strict=True)))
    both = pa.concat_tables([pairs, sample], promote_options="permissive")
    left, right, both = with_records(both, sides)
    return left, right, both[: len(pairs)]
