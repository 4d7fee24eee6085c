"""The exact, q-gram and keyword rules: each pairs the records that share enough terms."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from machop_pipeline.processing import shingles
from machop_pipeline.reading.collections import attribute_values
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.executor import Executor
from machop_pipeline.runtime.records import Sides
from machop_pipeline.runtime.settings import Attribute, Rule

# A set of pairs is its sorted keys, as records.pair_keys makes them.
Keys = NDArray[np.int64]

# The q-gram and keyword rules compare several pairs for each that they keep.
COMPARISONS_A_PAIR = 10
_COMPARISONS_A_SHARD = 2_000_000


def to_keys(left: NDArray, right: NDArray, single: bool) -> Keys:
    if single:
        left, right = np.minimum(left, right)[left != right], np.maximum(left, right)[left != right]
    return distinct(left.astype(np.int64) << 32 | right)


def to_rows(keys: Keys) -> tuple[Keys, Keys]:
    return keys >> 32, keys & 0xFFFFFFFF


def distinct(keys: Keys) -> Keys:
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) > 0]


def too_many(name: str, count: str, max_pairs: int) -> InputError:
    return InputError(
        f"blocking: {name} would give {count} pairs, and max_pairs is {max_pairs:,}. Make the "
        "rule stricter, intersect it with top_k or an exact rule, or raise blocking.max_pairs."
    )


@dataclass(frozen=True)
class TermRule:
    """`terms` has a row for each left record and then for each right one."""

    name: str
    terms: sparse.csr_array
    left_count: int
    single: bool
    symmetric: bool  # one collection, and one attribute on both ends
    min_shared: int = 1
    min_similarity: float = 0
    is_exact: bool = False
    groups: NDArray[np.int64] | None = None  # records pair only within a group, and not in -1

    def within(self, exact: TermRule) -> TermRule:
        """This rule among the records that an exact rule pairs, found without listing those."""
        groups = np.full(self.terms.shape[0], -1)
        rows, terms = exact.probes.nonzero()
        groups[rows] = terms
        if self.groups is not None:
            both = np.unique(self.groups << 32 | groups, return_inverse=True)[1]
            groups = np.where((groups < 0) | (self.groups < 0), -1, both)
        return replace(self, name=f"{self.name} with {exact.name}", groups=groups)

    @cached_property
    def probes(self) -> sparse.csr_array:
        """Each record's rarest terms: just enough that any two which qualify share one."""
        sizes = np.diff(self.terms.indptr)
        rows, terms = np.repeat(np.arange(len(sizes)), sizes), self.terms.indices
        terms = terms[np.lexsort((terms, np.bincount(terms)[terms], rows))].astype(np.int64)
        needed = np.maximum(np.ceil(self.min_similarity * sizes - 1e-9), self.min_shared)
        kept = np.arange(len(rows)) - self.terms.indptr[rows] <= (sizes - needed)[rows]
        if self.groups is not None:
            kept &= self.groups[rows] >= 0
            terms |= self.groups[rows] << 32
        return shingles.term_sets(rows[kept], terms[kept], len(sizes))

    @cached_property
    def _comparisons(self) -> NDArray[np.int64]:
        """For each left record, how many right ones it meets in the index."""
        left, right = self.probes[: self.left_count], self.probes[self.left_count :]
        return left @ (np.bincount(right.indices, minlength=right.shape[1]) - self.symmetric)

    def count(self) -> int:
        """An upper bound on the pairs, found without listing them. For exact, the very number."""
        return int(self._comparisons.sum()) // (1 + self.symmetric)

    def holds(self, keys: Keys) -> NDArray[np.bool_]:
        left, right = to_rows(keys)
        if self.single and not self.symmetric:
            return self._qualify(left, right) | self._qualify(right, left)
        return self._qualify(left, right)

    def pairs(self, max_pairs: int, executor: Executor) -> Keys:
        if self.count() > max_pairs * (1 if self.is_exact else COMPARISONS_A_PAIR):
            raise too_many(
                self.name, f"{'up to ' * (not self.is_exact)}{self.count():,}", max_pairs
            )
        probes, index = self.probes, self.probes[self.left_count :].T.tocsr()

        def search(start: int, stop: int) -> Keys:
            left, right = (probes[start:stop] @ index).nonzero()
            left = left + start
            if self.symmetric:
                left, right = left[left < right], right[left < right]
            kept = self._qualify(left, right)
            return to_keys(left[kept], right[kept], self.single)

        size = max(_COMPARISONS_A_SHARD // int(self._comparisons.max(initial=1)), 1)
        found, count = [], 0
        shards = executor.each_shard(search, self.left_count, size=size, title=self.name)
        with closing(shards):
            for keys in shards:
                found.append(keys)
                if (count := count + len(keys)) > max_pairs:
                    raise too_many(self.name, f"up to {self.count():,}", max_pairs)
        return distinct(np.concatenate(found))

    def _qualify(self, left: NDArray, right: NDArray) -> NDArray[np.bool_]:
        right = right + self.left_count
        if self.min_similarity:
            return shingles.jaccard(self.terms, self.terms, left, right) >= self.min_similarity
        return shingles.shared_terms(self.terms, self.terms, left, right) >= self.min_shared


def term_rule(rule: Rule, sides: Sides) -> TermRule:
    def build(
        kind: str, attribute: Attribute, split: Callable[[pa.Array], sparse.csr_array]
    ) -> TermRule:
        left = attribute_values(sides.left, attribute.left, f"blocking, {kind}")
        right = attribute_values(sides.partner, attribute.right, f"blocking, {kind}")
        symmetric = sides.single and attribute.left == attribute.right
        terms = split(left if symmetric else pa.concat_arrays([left, right]))
        if symmetric:
            terms = sparse.vstack([terms, terms], format="csr")
        return TermRule(f"{kind}({attribute})", terms, len(left), sides.single, symmetric)

    if qgram := rule.qgram:
        built = build("qgram", qgram.attribute, lambda texts: shingles.letter_grams(texts, qgram.q))
        return replace(built, min_similarity=qgram.min_similarity)
    if keyword := rule.keyword:
        ignored = keyword.stop_words
        built = build("keyword", keyword.attribute, lambda t: shingles.word_grams(t, 1, ignored))
        return replace(built, min_shared=keyword.min_shared)
    assert rule.exact is not None
    return replace(build("exact", rule.exact.attribute, shingles.whole_values), is_exact=True)
