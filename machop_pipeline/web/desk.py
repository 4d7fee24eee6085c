"""A snapshot seen with the labels that stand now: all that the page shows of one task.

A card names its pair as the label store does. So a label given on a card that has been open since
before a rerun still goes to the records that were shown.
"""

from __future__ import annotations

import json
from collections import Counter
from dataclasses import asdict, dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from machop_pipeline.blocking.candidates import candidates_of
from machop_pipeline.blocking.contributions import blocker_counts
from machop_pipeline.labels.locate import locate_labels, locate_pairs, pair_ends, rows_of, with_ids
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.label_store import STORED, UNSURE, LabelStore, pair_of
from machop_pipeline.runtime.records import Collection, find_pairs, pair_table
from machop_pipeline.selection.estimate import AUDIT_TARGET, MIN_AUDIT_LABELS, estimate_quality
from machop_pipeline.web.cards import pair_fields, summaries
from machop_pipeline.web.search import Finder
from machop_pipeline.web.snapshot import Snapshot

PAGE = 20
NAMING = ("left_id", "right_id", "left_hash", "right_hash")
Json = dict[str, Any]


def key_of(named: Json) -> str:
    return json.dumps(pair_of(named))


@dataclass(frozen=True)
class Shelf:
    """What is worked out once for each snapshot."""

    snapshot: Snapshot

    def records(self, side: str) -> Collection:
        return self.snapshot.sides.left if side == "left" else self.snapshot.sides.partner

    @cached_property
    def finders(self) -> dict[str, Finder]:
        return {side: Finder(self.records(side)) for side in ("left", "right")}

    @cached_property
    def candidates(self) -> pa.Table:
        return candidates_of(self.snapshot.blocked)

    @cached_property
    def decisions(self) -> pa.Table:
        if self.snapshot.advice:
            return self.snapshot.advice.decisions
        return pair_table([], [], score=np.zeros(0), accepted=np.zeros(0, bool))

    @cached_property
    def to_ask(self) -> dict[str, dict[str, Json]]:
        """The queue and the audit, in order, by key."""
        advice = self.snapshot.advice
        tables = {"queue": advice.queue, "audit": advice.audit} if advice else {}
        return {
            origin: {key_of(pair): pair for pair in self.named(pairs, origin)}
            for origin, pairs in tables.items()
        }

    def found_for(self, side: str, row: int, query: str) -> pa.Table:
        found = self.finders["right" if side == "left" else "left"].rows(query)
        ends = np.stack([np.full(len(found), row), found])
        if self.snapshot.sides.single:
            return pair_table(*np.sort(ends[:, found != row], axis=0))
        return pair_table(*(ends if side == "left" else ends[::-1]))

    def near(self, side: str, row: int) -> pa.Table:
        """The record's candidates, best first."""
        holds = pc.field(side) == row
        if self.snapshot.sides.single:
            holds = (pc.field("left") == row) | (pc.field("right") == row)
        if self.snapshot.advice:
            return self.decisions.filter(holds).sort_by([("score", "descending")])
        return self.candidates.filter(holds).sort_by("rank")

    def named(self, pairs: pa.Table, origin: str) -> list[Json]:
        """The pairs' rows, with the names and the origin that a new label would be stored with."""
        stored = self.snapshot.anchors.anchor(with_ids(pairs, self.snapshot.sides)).to_pylist()
        return [
            pair | named | {"label": None, "origin": origin}
            for pair, named in zip(pairs.to_pylist(), stored, strict=True)
        ]


@dataclass(frozen=True)
class Desk:
    shelf: Shelf
    store: LabelStore
    task: str
    sequence: int  # of the last label

    def figures(self) -> Json:
        advice = self.shelf.snapshot.advice
        labels = Counter(pair["label"] for pair in self._labelled)
        progress = advice.progress if advice else None
        return {
            "tally": {"match": labels[1], "no_match": labels[0], "unsure": labels[UNSURE]},
            "gone": sum(pair["left"] < 0 for pair in self._labelled),
            "audit": {
                "labels": pc.sum(pc.equal(self._located["origin"], "audit")).as_py() or 0,
                "least": MIN_AUDIT_LABELS,
                "target": AUDIT_TARGET,
                "estimate": self._estimate,
            },
            "progress": progress and {"settled": progress.settled, "message": progress.message},
        }

    def unanswered(self, origin: str) -> dict[str, Json]:
        pairs = self.shelf.to_ask.get(origin, {}).items()
        return {key: p for key, p in pairs if (p["left"], p["right"]) not in self._by_rows}

    def cards(self, pairs: list[Json], *, blind: bool = False) -> list[Json]:
        """`blind` leaves out what the model thinks, which would sway the answer."""
        here = [pair for pair in pairs if pair["left"] >= 0]
        rows = pair_table([pair["left"] for pair in here], [pair["right"] for pair in here])
        sides = self.shelf.snapshot.sides
        shown: list[Json] = [
            {"ids": [ids["left_id"], ids["right_id"]], "fields": fields}
            for ids, fields in zip(
                with_ids(rows, sides).to_pylist(), pair_fields(sides, rows), strict=True
            )
        ]
        if not blind:
            scores = _looked_up(rows, self.shelf.decisions, "score")
            in_cut = _looked_up(rows, self.shelf.snapshot.blocked, "in_cut")
            for card, pair, score, candidate in zip(shown, here, scores, in_cut, strict=True):
                card |= {"score": pair.get("score", score), "candidate": bool(candidate)}
        cards, views = [], iter(shown)
        for pair in pairs:
            said = self._by_rows.get((pair["left"], pair["right"]), pair)
            cards.append(
                {
                    "key": key_of(said),
                    "pair": {name: said[name] for name in NAMING},
                    **{n: said.get(n) for n in ("label", "origin", "chance", "author", "time")},
                    **(next(views) if pair["left"] >= 0 else {"ids": None, "fields": None}),
                }
            )
        return cards

    def disputed(self, start: int) -> Json:
        advice = self.shelf.snapshot.advice
        pairs = [
            pair
            for pair in (advice.disagreements.to_pylist() if advice else [])
            if self._by_rows.get((pair["left"], pair["right"]), {}).get("label") == pair["label"]
        ]
        return self._page(pairs, start)

    def negatives(self, start: int) -> Json:
        pairs = self.shelf.snapshot.negatives
        named = self.shelf.named(pairs.slice(start, PAGE), "search")
        return {"total": len(pairs), "cards": self.cards(named)}

    def missed(self, start: int) -> Json:
        candidates, decisions = self.shelf.candidates, self.shelf.decisions
        matches = self._located.filter(pc.field("label") == 1)
        groups = {
            "labelled": find_pairs(matches, candidates),
            "accepted": find_pairs(decisions.filter(decisions["accepted"]), candidates),
        }
        counts = {"candidates": blocker_counts(candidates)} | {
            group: blocker_counts(candidates.take(rows[rows >= 0]))
            for group, rows in groups.items()
        }
        return self._page(matches.filter(groups["labelled"] < 0).to_pylist(), start) | {
            "note": self.shelf.snapshot.recall_note,
            "blockers": [
                {"name": name} | {group: found.get(name, (0, 0)) for group, found in counts.items()}
                for name in counts["candidates"]
            ],
        }

    def earlier(self, start: int, show: str, query: str) -> Json:
        wanted = {"match": 1, "no_match": 0, "unsure": UNSURE}.get(show)
        pairs = [
            pair
            for pair in self._labelled
            if wanted in (None, pair["label"]) and (show != "gone" or pair["left"] < 0)
        ]
        if query.strip():
            left, right = (self.shelf.finders[side].places(query) for side in ("left", "right"))
            here = (pair for pair in pairs if pair["left"] >= 0)
            placed = [(min(left[pair["left"]], right[pair["right"]]), pair) for pair in here]
            pairs = [pair for place, pair in sorted(placed, key=itemgetter(0)) if place < np.inf]
        page = self._page(pairs, start)
        trails: dict[str, list[Json]] = {card["key"]: [] for card in page["cards"]}
        for row in self.store.history(self.task).to_pylist():
            trails.get(key_of(row), []).append({n: row[n] for n in ("label", "author", "time")})
        for card in page["cards"]:
            card["trail"] = trails[card["key"]]
        return page

    def records(self, side: str, query: str) -> Json:
        """The records that a search finds. With no query, those that have no match."""
        records = self.shelf.records(side)
        if query.strip():
            rows = self.shelf.finders[side].rows(query)
        else:
            decisions = self.shelf.decisions
            matches = decisions.filter(decisions["accepted"])
            labelled = self._located.filter(pc.field("label") == 1)
            ends = ("left", "right") if self.shelf.snapshot.sides.single else (side,)
            matched = [np.asarray(pairs[end]) for pairs in (matches, labelled) for end in ends]
            rows = np.setdiff1d(np.arange(len(records)), np.concatenate(matched))
        return {"total": len(rows), "records": summaries(records.take(rows[: 2 * PAGE]))}

    def partners(self, side: str, id: str, query: str, start: int) -> Json:
        """The record against those that a search finds. With no query, against its candidates."""
        row = rows_of(pa.array([id]), self.shelf.records(side))[0]
        if row < 0:
            raise InputError(f"The record {id!r} is no longer there. Search again.")
        pairs = (
            self.shelf.found_for(side, row, query) if query.strip() else self.shelf.near(side, row)
        )
        named = self.shelf.named(pairs.select(["left", "right"]).slice(start, PAGE), "search")
        return {"total": len(pairs), "cards": self.cards(named)}

    def explanation(self, named: Json) -> str:
        snapshot = self.shelf.snapshot
        if snapshot.explain is None:
            raise InputError("There is no model to explain yet.")
        by_id = snapshot.anchors.follow(pa.Table.from_pylist([named], STORED))
        return snapshot.explain(locate_pairs(by_id, snapshot.sides)).html()

    def _page(self, pairs: list[Json], start: int) -> Json:
        return {"total": len(pairs), "cards": self.cards(pairs[start : start + PAGE])}

    @cached_property
    def _latest(self) -> tuple[pa.Table, pa.Table]:
        """As stored, and with today's ids."""
        stored = self.store.latest(self.task)
        return stored, self.shelf.snapshot.anchors.follow_stored(stored)

    @cached_property
    def _labelled(self) -> list[Json]:
        """Newest first. `left` is -1 where a record is gone."""
        stored, today = self._latest
        left, right = pair_ends(today, self.shelf.snapshot.sides)
        left = np.where(right < 0, -1, left)
        return stored.append_column("left", [left]).append_column("right", [right]).to_pylist()

    @cached_property
    def _by_rows(self) -> dict[tuple[int, int], Json]:
        return {(p["left"], p["right"]): p for p in reversed(self._labelled) if p["left"] >= 0}

    @cached_property
    def _located(self) -> pa.Table:
        decided = self._latest[1].filter(pc.field("label") != UNSURE)
        return locate_labels(decided, self.shelf.snapshot.sides).pairs

    @cached_property
    def _estimate(self) -> Json | None:
        if pc.count(self._located["chance"]).as_py() < MIN_AUDIT_LABELS:
            return None
        estimate = estimate_quality(self.shelf.decisions, self._located)
        return asdict(estimate) if estimate else None


def _looked_up(pairs: pa.Table, among: pa.Table, column: str) -> list[Any]:
    near = among.filter(pc.is_in(among["left"], pairs["left"].combine_chunks()))
    rows = find_pairs(pairs, near)
    return near[column].take(pa.array(rows, mask=rows < 0)).to_pylist()
