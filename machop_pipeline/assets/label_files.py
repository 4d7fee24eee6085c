"""Carries a user's edits of the task's label file and review.xlsx into the label store.

Each file is compared with how it was last seen, so that a row which nobody touched never undoes
a label given later somewhere else. Whoever stores edits holds the task's lock.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from machop_pipeline.assets.declaration import Workbench
from machop_pipeline.labels.anchors import Anchors
from machop_pipeline.labels.files import read_labels
from machop_pipeline.reporting.publish import REVIEW, whole_file
from machop_pipeline.runtime.label_store import LABELS, STORED
from machop_pipeline.runtime.records import Sides

Row = dict[str, Any]
ByPair = dict[tuple[str, str], list[Row]]


@dataclass(frozen=True)
class LabelFile:
    path: Path | None
    memory: Path
    removal_withdraws: bool

    def seen(self) -> list[Row]:
        """Each row, with the form in which it was stored, since row numbers may shift."""
        return json.loads(self.memory.read_bytes()) if self.memory.exists() else []

    def remember(self, rows: list[Row]) -> None:
        with whole_file(self.memory) as draft:
            draft.write_text(json.dumps(rows))

    def edits(self) -> ByPair:
        """The rows that each changed pair has now: none, if it was removed."""
        typed = _by_pair(read_labels(self.path).to_pylist() if self.path else [])
        seen = _by_pair(self.seen())
        pairs = seen | typed if self.removal_withdraws else typed
        return {
            pair: typed.get(pair, [])
            for pair in pairs
            if _said(typed.get(pair, [])) != _said(seen.get(pair, []))
        }


def review_sheet(bench: Workbench) -> LabelFile:
    path = bench.task.out / REVIEW
    return LabelFile(path if path.exists() else None, _memory(bench, "review"), False)


def label_files(bench: Workbench) -> list[LabelFile]:
    named = bench.settings.labels
    path = bench.task.root / named if named else None
    return [LabelFile(path, _memory(bench, "labels"), True), review_sheet(bench)]


def anchored(labels: pa.Table, raw: Sides) -> list[Row]:
    rows = zip(labels.to_pylist(), Anchors(raw).anchor(labels).to_pylist(), strict=True)
    return [row | {"stored": stored} for row, stored in rows]


def take_in_edits(bench: Workbench, raw: Sides) -> int:
    """Store what was edited, and return how many pairs that changed."""
    return sum(_take_in(file, bench, raw) for file in label_files(bench))


def standing_labels(bench: Workbench, raw: Sides) -> pa.Table:
    return Anchors(raw).follow(bench.labels.current(bench.task.name))


def _take_in(file: LabelFile, bench: Workbench, raw: Sides) -> int:
    edits = file.edits()
    if not edits:
        return 0
    seen = _by_pair(file.seen())
    typed = anchored(pa.Table.from_pylist([r for rs in edits.values() for r in rs], LABELS), raw)
    for row in typed:
        if earlier := seen.get((row["left_id"], row["right_id"])):
            row["stored"] = earlier[0]["stored"] | {key: row[key] for key in ("label", "origin")}
    standing = {tuple(row.values()) for row in bench.labels.current(bench.task.name).to_pylist()}
    withdrawn = [
        row["stored"] | {"label": None}
        for pair, rows in edits.items()
        if not rows
        for row in seen[pair]
        if tuple(row["stored"].values()) in standing
    ]
    changed = sum(
        bench.labels.add(bench.task.name, pa.Table.from_pylist(batch, STORED))
        for batch in (withdrawn, [row["stored"] for row in typed])
    )
    file.remember([row for pair, rows in seen.items() if pair not in edits for row in rows] + typed)
    return changed


def _memory(bench: Workbench, name: str) -> Path:
    return bench.labels.path.parent / "seen" / bench.task.name / f"{name}.json"


def _by_pair(rows: list[Row]) -> ByPair:
    pairs: ByPair = {}
    for row in rows:
        pairs.setdefault((row["left_id"], row["right_id"]), []).append(row)
    return pairs


def _said(rows: list[Row]) -> set[tuple[int, str]]:
    return {(row["label"], row["origin"]) for row in rows if row["label"] is not None}
