"""Builds the blocker that a task's rules describe, with its unions and intersections."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from machop_pipeline.blocking.rules import Keys, TermRule, distinct, term_rule, to_keys, too_many
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.executor import Executor
from machop_pipeline.runtime.records import Collection, Record, Sides
from machop_pipeline.runtime.settings import Rule
from machop_pipeline.runtime.user_code import load_function, user_code


class Blocker(Protocol):
    def count(self) -> int:
        """At least the number of pairs, found cheaply."""

    def pairs(self, max_pairs: int, executor: Executor) -> Keys:
        """Every pair once, sorted. Raises InputError rather than list too many."""

    def holds(self, keys: Keys) -> NDArray[np.bool_]:
        """Which of these pairs `pairs` would give."""


@dataclass(frozen=True)
class Listed:
    """A blocker whose pairs are already known."""

    name: str
    keys: Keys

    def count(self) -> int:
        return len(self.keys)

    def pairs(self, max_pairs: int, executor: Executor) -> Keys:
        return self.keys

    def holds(self, keys: Keys) -> NDArray[np.bool_]:
        return np.append(self.keys, -1)[np.searchsorted(self.keys, keys)] == keys


@dataclass(frozen=True)
class Union:
    parts: list[Blocker]

    def count(self) -> int:
        return sum(part.count() for part in self.parts)

    def pairs(self, max_pairs: int, executor: Executor) -> Keys:
        # The largest goes first, so that a refusal comes before any work.
        parts = sorted(self.parts, key=lambda part: -part.count())
        listed, found = [p.keys for p in parts if isinstance(p, Listed)], np.zeros(0, np.int64)
        for part in parts:
            if not isinstance(part, Listed):
                found = distinct(np.append(found, part.pairs(max_pairs, executor)))
                if len(found) > max_pairs:
                    raise too_many("the union", f"up to {self.count():,}", max_pairs)
        return distinct(np.concatenate([found, *listed]))

    def holds(self, keys: Keys) -> NDArray[np.bool_]:
        return np.any([part.holds(keys) for part in self.parts], axis=0)


@dataclass(frozen=True)
class Intersection:
    """Lists its cheapest part alone, and tests those pairs against the others."""

    parts: list[Blocker]

    def count(self) -> int:
        return self._cheapest().count()

    def pairs(self, max_pairs: int, executor: Executor) -> Keys:
        keys = self._cheapest().pairs(max_pairs, executor)
        return keys[self.holds(keys)]

    def holds(self, keys: Keys) -> NDArray[np.bool_]:
        return np.all([part.holds(keys) for part in self.parts], axis=0)

    def _cheapest(self) -> Blocker:
        # A rule across two attributes of one collection may hold either way round, so it
        # cannot be narrowed or narrow another.
        rules = [p for p in self.parts if isinstance(p, TermRule) and p.symmetric == p.single]
        narrowed = [
            reduce(TermRule.within, [r for r in rules if r.is_exact and r is not rule], rule)
            for rule in rules
        ]
        options: list[Blocker] = [*self.parts, *narrowed]
        return min(options, key=lambda part: part.count())


def build_leaves(
    rules: Rule, sides: Sides, top_k: Keys, root: Path, max_pairs: int
) -> dict[Rule, Listed | TermRule]:
    def build(rule: Rule) -> Listed | TermRule:
        if rule.top_k:
            return Listed("top_k", top_k)
        if rule.function:
            return _from_function(rule.function, sides, root, max_pairs)
        return term_rule(rule, sides)

    return {rule: build(rule) for rule in dict.fromkeys(rules.leaves())}


def combine(rule: Rule, leaves: dict[Rule, Listed | TermRule]) -> Blocker:
    if rule.union:
        return Union([combine(part, leaves) for part in rule.union])
    if rule.intersection:
        return Intersection([combine(part, leaves) for part in _intersected(rule)])
    return leaves[rule]


def _intersected(rule: Rule) -> Iterator[Rule]:
    for part in rule.intersection:
        yield from _intersected(part) if part.intersection else [part]


def _from_function(name: str, sides: Sides, root: Path, max_pairs: int) -> Listed:
    function, left = load_function(name, root), _by_id(sides.left)
    right = left if sides.right is None else _by_id(sides.right)
    ends: tuple[list[str], list[str]] = ([], [])
    with user_code(name):
        for left_id, right_id in islice(function(left, right), max_pairs + 1):
            ends[0].append(str(left_id))
            ends[1].append(str(right_id))
    if len(ends[0]) > max_pairs:
        raise too_many(name, f"more than {max_pairs:,}", max_pairs)
    rows = []
    for ids, collection in zip(ends, (sides.left, sides.partner), strict=True):
        found = pc.index_in(pa.array(ids, pa.string()), collection.ids)
        if (unknown := pc.index(found.is_null(), True).as_py()) >= 0:
            raise InputError(
                f"{name}: gave the id {ids[unknown]!r}, which is not in {collection.name}. "
                "Yield (left id, right id), using the keys of the two arguments."
            )
        rows.append(found.to_numpy())
    return Listed(name, to_keys(rows[0], rows[1], sides.single))


def _by_id(collection: Collection) -> dict[str, Record]:
    return dict(zip(collection.ids.to_pylist(), collection.records(), strict=True))
