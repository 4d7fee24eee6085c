"""Counts what each blocker finds, and what it alone finds."""

from __future__ import annotations

import re
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

# The commas between blockers, and not those among one blocker's arguments.
_BETWEEN = re.compile(r", (?![^(]*\))")


def blocker_counts(candidates: pa.Table) -> dict[str, tuple[int, int]]:
    """By blocker: how many of these rows of `block` it found, and how many no other did."""
    found: Counter[str] = Counter()
    alone: Counter[str] = Counter()
    for group in pc.value_counts(candidates["blockers"].cast(pa.string())).to_pylist():
        names = _BETWEEN.split(group["values"])
        found.update(dict.fromkeys(names, group["counts"]))
        alone[names[0]] += group["counts"] * (len(names) == 1)
    return {name: (count, alone[name]) for name, count in found.items()}
