"""Measures blocking's recall on the matches that were labelled without its help."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from machop_pipeline.blocking.affinity import RelatedCorpus
from machop_pipeline.blocking.rules import term_rule
from machop_pipeline.processing.corpus import Corpus
from machop_pipeline.reading.collections import find_column
from machop_pipeline.runtime.records import Sides, find_pairs, pair_keys, pair_rows, pair_table
from machop_pipeline.runtime.settings import BlockingSettings, Rule, TaskSettings

ENOUGH_MATCHES = 30
CONFIDENCE = 0.95


@dataclass(frozen=True)
class BlockingAudit:
    status: Literal["pass", "warn", "fail"]
    found: int
    total: int
    recall: float | None  # None with no match to count
    upper_bound: float
    missed: pa.Table  # left, right, and the top-k rank where there is one
    recall_by_k: dict[int, float]
    message: str


def audit_blocking(
    blocked: pa.Table,
    labels: pa.Table,
    task: TaskSettings,
    sides: Sides | None = None,
    corpus: Corpus | None = None,
) -> BlockingAudit:
    """`labels` is left, right, label, origin. With `sides`, a failure can name a rule to add."""
    settings = task.blocking
    matches = labels.filter((pc.field("label") == 1) & (pc.field("origin") == "outside"))
    places = find_pairs(matches, blocked)
    if corpus and corpus.single and task.relation == "same":
        places = np.where(places < 0, find_pairs(_stand_ins(matches, corpus), blocked), places)
    rows = blocked.select(["rank", "in_cut"]).take(pa.array(places, mask=places < 0))
    is_found = rows["in_cut"].fill_null(False).to_numpy()
    missed = matches.select(["left", "right"]).append_column("rank", rows["rank"]).filter(~is_found)
    found, total = int(is_found.sum()), len(matches)
    bound = upper_bound(found, total)

    # Below the task's k the curve is top-k alone. From there on it adds to today's candidates.
    ranks = rows["rank"].cast(pa.float64()).fill_null(np.inf).to_numpy()
    deepest = max(pc.max(blocked["rank"]).as_py() or 0, settings.k) if total else 0
    found_by_k = {
        k: int(((ranks <= k) | (is_found & (k >= settings.k))).sum()) for k in range(1, deepest + 1)
    }

    status: Literal["pass", "warn", "fail"] = "pass"
    message = (
        f"Blocking found {found:,} of {total:,} labelled matches "
        f"({found / max(total, 1):.1%}; at most {bound:.1%} at {CONFIDENCE:.0%} confidence)."
    )
    if total < ENOUGH_MATCHES:
        status = "warn"
        message = f"Blocking found {found} of {total} labelled matches. " if total else ""
        message += (
            f"Measuring recall takes {ENOUGH_MATCHES} matches labelled outside Machop's own "
            f"suggestions, and there {'is' if total == 1 else 'are'} {total}."
        )
    elif bound < settings.min_recall:
        status = "fail"
        remedy = (
            _deeper_top_k(found_by_k, total, settings)
            or _longer_shortlist(missed, corpus)
            or (sides and _further_rule(missed, total, settings, sides))
            or f"No k up to {deepest} would pass. Check the missed pairs' labels, then try a much "
            "larger blocking.k, add a rule that pairs them, or lower blocking.min_recall."
        )
        message += f" That is under min_recall, {settings.min_recall:.0%}. {remedy}"
    return BlockingAudit(
        status=status,
        found=found,
        total=total,
        recall=found / total if total else None,
        upper_bound=bound,
        missed=missed,
        recall_by_k={k: count / total for k, count in found_by_k.items()},
        message=message,
    )


def _stand_ins(pairs: pa.Table, corpus: Corpus) -> pa.Table:
    """The candidate through which a pair of copies reaches one cluster."""
    left, right = pair_rows(pairs)
    a, b = corpus.originals[left], corpus.originals[right]
    return pair_table(*np.sort([a, np.where(a == b, right, b)], axis=0))


def upper_bound(found: int, total: int) -> float:
    """The one-sided Clopper-Pearson bound."""
    if found == total:
        return 1.0
    from scipy.special import betaincinv

    return float(betaincinv(found + 1, total - found, CONFIDENCE))


def _deeper_top_k(found_by_k: dict[int, int], total: int, settings: BlockingSettings) -> str | None:
    passing = [
        k
        for k, found in found_by_k.items()
        if k >= settings.k and upper_bound(found, total) >= settings.min_recall
    ]
    if not passing:
        return None
    # A k that reaches the recall is better advice than one that only escapes the bound.
    k = next((k for k in passing if found_by_k[k] >= settings.min_recall * total), passing[0])
    has_top_k = any(rule.top_k for rule in settings.rules.union or [settings.rules])
    change = f"blocking.k: {k}" if has_top_k else f"A union with top_k, at blocking.k: {k},"
    return f"{change} would find {found_by_k[k]:,} and pass."


def _longer_shortlist(missed: pa.Table, corpus: Corpus | None) -> str | None:
    outside = (~corpus.holds(missed)).sum() if isinstance(corpus, RelatedCorpus) else 0
    if not outside:
        return None
    return (
        f"{outside:,} of the missed pairs have a record outside the shortlist. "
        "Raise related.max_encoded, or lower blocking.min_recall."
    )


def _further_rule(
    missed: pa.Table, total: int, settings: BlockingSettings, sides: Sides
) -> str | None:
    """The cheapest rule on a shared attribute that would pass."""
    options = []
    for name in sides.left.attributes.column_names:
        if find_column(sides.partner.attributes, name) is None:
            continue
        for kind in ("exact", "qgram", "keyword"):
            rule = term_rule(Rule.model_validate({kind: name}), sides)
            found = total - len(missed) + int(rule.holds(pair_keys(missed)).sum())
            if upper_bound(found, total) >= settings.min_recall:
                options.append((rule.count(), f"{kind}: {name}", found))
    if not options or min(options)[0] > settings.max_pairs:
        return None
    count, setting, found = min(options)
    return (
        f"A union with the rule '{setting}' would find {found:,} and pass, "
        f"adding up to {count:,} pairs."
    )
