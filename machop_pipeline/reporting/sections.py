"""The facts behind each section of the report. A section with nothing to say returns None."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from machop_pipeline.blocking.audit import upper_bound
from machop_pipeline.labels.locate import with_ids
from machop_pipeline.processing.embeddings import record_texts
from machop_pipeline.reporting.charts import score_histogram, share_curve
from machop_pipeline.reporting.outcome import Outcome
from machop_pipeline.reporting.side_by_side import shorten, view_pairs
from machop_pipeline.runtime.records import Collection, find_pairs, pair_keys, pair_rows

Facts = dict[str, Any]

SAMPLE_PAIRS = 4
PROBLEM_PAIRS = 10  # shown side by side; the rest are named by their ids
MOST_NAMED = 1000
MOST_DROPPED = 50
LONGEST_VALUE = 400
RANKED_RECORDS, RANKED_PARTNERS = 6, 5


def summary(outcome: Outcome) -> Facts:
    matches, labelled = outcome.matches, outcome.located.pairs
    left, right = pair_rows(matches)
    ends = [np.append(left, right)] if outcome.processed.sides.single else [left, right]
    unlabelled = matches["score"].to_numpy()[find_pairs(matches, labelled) < 0]
    alerts = [outcome.training.get("note")]
    if outcome.audit.status == "fail":
        alerts.append(f"The check blocking_recall failed. {outcome.audit.message}")
    return {
        "matches": len(matches),
        "cardinality": outcome.resolution.cardinality,
        "records": _kept(outcome) + len(outcome.processed.dropped),
        "matched_records": sum(np.count_nonzero(np.bincount(rows)) for rows in ends),
        "labels": len(labelled),
        "labelled_matches": int(labelled["label"].to_numpy().sum()),
        "estimate": outcome.estimate,
        "validation_f1": outcome.training.get("validation_f1"),
        "mean_score": float(unlabelled.mean()) if len(unlabelled) and not outcome.ranks else None,
        "alerts": [alert for alert in alerts if alert],
    }


def partners(outcome: Outcome) -> Facts | None:
    if not outcome.ranks:
        return None
    sides, ranked = outcome.processed.sides, outcome.resolution.matches
    left, right = pair_rows(ranked)
    scores, records = ranked["score"].to_numpy(), []
    for row in pc.unique(ranked["left"])[:RANKED_RECORDS].to_pylist():
        best = np.flatnonzero(left == row)[:RANKED_PARTNERS]
        shown = [(*_caption(sides.partner, right[place]), scores[place]) for place in best]
        records.append((*_caption(sides.left, row), shown))
    return {"records": records, "count": len(sides.left), "threshold": outcome.threshold}


def _caption(records: Collection, row: int) -> tuple[str, str]:
    [(title, rest)] = record_texts(records.take([row]), [0])
    return records.ids[row].as_py(), shorten(title or rest, 70)


def explanations(outcome: Outcome) -> Facts | None:
    scored = outcome.scored
    free = find_pairs(scored, outcome.located.pairs) < 0
    values, accepted = scored["score"].to_numpy(), outcome.accepted
    groups = {"A typical match": accepted & free, "The nearest miss": ~accepted & free}
    found = {title: np.flatnonzero(among) for title, among in groups.items() if among.any()}
    rows = [
        among[np.argsort(values[among])[len(among) // 2 if accepted[among[0]] else -1]]
        for among in found.values()
    ]
    if not rows:
        return None
    return {"pairs": list(zip(found, outcome.explain(scored.take(rows)), strict=True))}


def funnel(outcome: Outcome) -> Facts:
    kept, sizes = _kept(outcome), _cluster_sizes(outcome)
    above = int((outcome.scored["score"].to_numpy() >= outcome.threshold).sum())
    steps = [
        ("Records read", kept + len(outcome.processed.dropped), "record"),
        ("Records after processing", kept, "record"),
        ("Possible pairs", _possible(outcome), "candidate"),
        ("Candidates after blocking", len(outcome.scored), "candidate"),
        ("Candidates above the cut-off", above, "candidate"),
        ("Matching pairs", len(outcome.resolution.matches), "result"),
        ("Clusters of two or more", int((sizes > 1).sum()), "result"),
    ]
    if outcome.ranks:
        steps[-2:] = [("Rows in matches.csv", len(outcome.resolution.matches), "result")]
    longest = math.log1p(max(1, *(count for _, count, _ in steps)))
    return {
        "steps": [(name, count, math.log1p(count) / longest, kind) for name, count, kind in steps],
        "largest": int(sizes.max(initial=0)),
    }


def scores(outcome: Outcome) -> Facts:
    values, accepted = outcome.scored["score"].to_numpy(), outcome.accepted
    return {
        "histogram": score_histogram(values, accepted),
        "threshold": outcome.threshold,
        "overruled": int((~accepted & (values >= outcome.threshold)).sum()),
    }


def blocking(outcome: Outcome) -> Facts | None:
    if outcome.ranks and len(outcome.scored) == _possible(outcome):
        return None
    audit, k = outcome.audit, outcome.settings.blocking.k
    recall_by_k = audit.recall_by_k if audit.total else _recall_of_accepted(outcome)
    return {
        "audit": audit,
        "measured": audit.total > 0,
        "k": k,
        "curve": share_curve(recall_by_k, k) if recall_by_k else None,
        "past": _missed_past_cut(outcome),
    }


def labels(outcome: Outcome) -> Facts | None:
    located = outcome.located
    problems = {
        "missed": outcome.audit.missed,
        "conflicts": located.conflicts,
        "contradictions": outcome.resolution.contradictions,
    }
    if not any(map(len, [*problems.values(), located.unknown])):
        return None
    return {name: _listing(outcome, pairs) for name, pairs in problems.items()} | {
        "unknown": located.unknown[:MOST_NAMED].to_pylist(),
        "unknown_count": len(located.unknown),
    }


def dropped(outcome: Outcome) -> Facts | None:
    records = outcome.processed.dropped
    if not len(records):
        return None
    return {"count": len(records), "rows": records[:MOST_DROPPED].to_pylist()}


def samples(outcome: Outcome) -> Facts | None:
    scored = outcome.scored
    if not len(scored):
        return None
    values, accepted = scored["score"].to_numpy(), outcome.accepted
    free = find_pairs(scored, outcome.located.pairs) < 0
    random = np.random.default_rng(outcome.settings.seed)

    def lowest(among: np.ndarray, key: np.ndarray, count: int) -> np.ndarray:
        rows = np.flatnonzero(among & free)
        if count < len(rows):
            rows = rows[np.argpartition(key[rows], count)[:count]]
        return rows

    def draw(rows: np.ndarray) -> pa.Table:
        rows = random.choice(rows, min(len(rows), SAMPLE_PAIRS), replace=False)
        free[rows] = False
        return scored.take(rows[np.argsort(-values[rows], kind="stable")])

    half, doubt = math.ceil(accepted.sum() / 2), np.abs(values - outcome.threshold)
    confident = draw(lowest(accepted, -values, half))
    either_side = [lowest(side, doubt, SAMPLE_PAIRS // 2) for side in (accepted, ~accepted)]
    borderline = draw(np.concatenate(either_side))
    rejected = draw(lowest(~accepted, -values, max(half, SAMPLE_PAIRS)))
    groups = [
        ("Confident", "drawn from the better half of the matches", confident),
        ("Borderline", "nearest to the cut-off, on either side", borderline),
        ("Rejected", "drawn from the best candidates that are not matches", rejected),
    ]
    return {"groups": [(title, note, _listing(outcome, pairs)) for title, note, pairs in groups]}


def _cluster_sizes(outcome: Outcome) -> np.ndarray:
    return pc.value_counts(outcome.resolution.clusters["cluster"]).field("counts").to_numpy()


def _kept(outcome: Outcome) -> int:
    sides = outcome.processed.sides
    return len(sides.left) + (0 if sides.single else len(sides.partner))


def _possible(outcome: Outcome) -> int:
    sides = outcome.processed.sides
    return math.comb(len(sides.left), 2) if sides.single else len(sides.left) * len(sides.partner)


def _recall_of_accepted(outcome: Outcome) -> dict[int, float]:
    """Stops at k, since no match was looked for past it."""
    matches, blocked = outcome.matches, outcome.blocked
    matches = matches.filter(find_pairs(matches, outcome.located.pairs) < 0)
    rows = find_pairs(matches, blocked)
    ranks = blocked["rank"].take(rows[rows >= 0])
    if ranks.null_count == len(ranks):
        return {}
    found = ranks.fill_null(1).to_numpy()  # a rule's pairs are found at any k
    return {k: float((found <= k).mean()) for k in range(1, outcome.settings.blocking.k + 1)}


def _missed_past_cut(outcome: Outcome) -> Facts | None:
    past = outcome.past_cut
    if past is None:
        return None
    sampled = len(past.scored)
    hits = int((past.scored["score"].to_numpy() >= outcome.threshold).sum())
    unseen = past.population - sampled
    return {
        "population": past.population,
        "last_rank": past.last_rank,
        "sampled": sampled,
        "hits": hits,
        "estimate": hits + round(unseen * hits / sampled),
        "at_most": hits + math.ceil(unseen * upper_bound(hits, sampled)),
    }


def _listing(outcome: Outcome, pairs: pa.Table) -> Facts:
    """What the `pairs` macro draws."""
    sides, first = outcome.processed.sides, pairs[:PROBLEM_PAIRS]
    rows = find_pairs(first, outcome.scored)
    known = outcome.scored.take(rows[rows >= 0])
    score_of = dict(zip(pair_keys(known).tolist(), known["score"].to_pylist(), strict=True))
    shown = zip(
        view_pairs(sides, first, longest=LONGEST_VALUE),
        pair_keys(first).tolist(),
        find_pairs(first, outcome.matches) >= 0,
        strict=True,
    )
    named = with_ids(pairs.select(["left", "right"])[PROBLEM_PAIRS:MOST_NAMED], sides)
    return {
        "shown": [
            {"view": view, "score": score_of.get(key), "matched": matched}
            for view, key, matched in shown
        ],
        "named": [(row["left_id"], row["right_id"]) for row in named.to_pylist()],
        "more": max(len(pairs) - MOST_NAMED, 0),
    }
