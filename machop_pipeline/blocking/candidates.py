"""Chooses the pairs that the matcher will score."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa

from machop_pipeline.blocking.affinity import RelatedCorpus
from machop_pipeline.blocking.blockers import Listed, build_leaves, combine
from machop_pipeline.blocking.rules import Keys, TermRule, distinct, to_rows
from machop_pipeline.blocking.top_k import top_k_pairs
from machop_pipeline.processing.corpus import Corpus
from machop_pipeline.runtime.executor import LOCAL, Executor
from machop_pipeline.runtime.records import Sides, pair_keys, pair_table
from machop_pipeline.runtime.settings import TaskSettings


def block(
    sides: Sides, corpus: Corpus, settings: TaskSettings, root: Path, executor: Executor = LOCAL
) -> pa.Table:
    """left, right, rank, similarity, in_cut, blockers, sorted by pair.

    Rows with in_cut false are near neighbours that the rules left out. They are found even
    when no rule is top_k, so that the audit can tell what top_k would add.
    """
    if isinstance(corpus, RelatedCorpus):  # the rules pair only what is on its shortlist
        near = corpus.best_partners(settings.blocking.k, settings.related.all_pairs, executor)
        return corpus.in_collections(with_rules(near, corpus.held(sides), settings, root, executor))
    near = top_k_pairs(corpus, settings.blocking.k, executor)
    return with_rules(near, sides, settings, root, executor)


def with_rules(
    near: pa.Table, sides: Sides, settings: TaskSettings, root: Path, executor: Executor
) -> pa.Table:
    rules, max_pairs = settings.blocking.rules, settings.blocking.max_pairs
    if rules.top_k:
        finder = np.asarray(near["in_cut"]).astype(np.int32)
        return near.append_column("blockers", pa.DictionaryArray.from_arrays(finder, ["", "top_k"]))
    near_keys = pair_keys(near)
    top_k = distinct(near_keys[near["in_cut"].to_numpy()])
    leaves = build_leaves(rules, sides, top_k, root, max_pairs)
    chosen = combine(rules, leaves).pairs(max_pairs, executor)

    keys = distinct(np.concatenate([near_keys, chosen]))
    rows = np.full(len(keys), -1)
    rows[np.searchsorted(keys, near_keys)] = np.arange(len(near))
    findings = near.take(pa.array(rows, mask=rows < 0))
    places = np.searchsorted(keys, chosen)
    in_cut, finder = np.zeros(len(keys), bool), np.zeros(len(keys), np.int32)
    in_cut[places] = True
    finder[places], names = _finders(chosen, leaves.values())
    return pair_table(
        *to_rows(keys),
        **{name: findings[name] for name in ("rank", "similarity") if name in near.column_names},
        in_cut=in_cut,
        blockers=pa.DictionaryArray.from_arrays(finder, pa.array(names, pa.string())),
    )


def candidates_of(blocked: pa.Table) -> pa.Table:
    return blocked.filter(blocked["in_cut"])


def _finders(keys: Keys, leaves: Iterable[Listed | TermRule]) -> tuple[np.ndarray, list[str]]:
    """Names for the sets of blockers, such as "top_k, exact(title)", and each pair's set."""
    codes, names = np.zeros(len(keys), np.int64), [""]
    for leaf in leaves:
        split = codes * 2 + leaf.holds(keys)
        used = np.bincount(split, minlength=1) > 0
        used[0] = True  # the empty name, for the pairs past the cut
        codes = (np.cumsum(used) - 1)[split]
        names = [
            ", ".join(filter(None, [names[code // 2], leaf.name * (code % 2)]))
            for code in np.flatnonzero(used).tolist()
        ]
    return codes, names
