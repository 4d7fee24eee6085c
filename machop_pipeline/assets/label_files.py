"""Carries a user's edits of the task's label file and review.xlsx into the label store.

Each file is compared with how it was last seen, so that a row which nobody touched never undoes
a label given later somewhere else. Whoever stores edits holds the task's lock.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from machop_pipeline.assets.declaration import Step, Workbench
from machop_pipeline.labels.anchors import Anchors
from machop_pipeline.labels.files import WRITTEN, read_typed, split_untouched
from machop_pipeline.labels.renumbering import Row, anchor_rows, is_gone
from machop_pipeline.reporting.publish import REVIEW, publishing
from machop_pipeline.runtime.drafts import whole_file
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.files import until_changed
from machop_pipeline.runtime.label_store import STORED, pair_of
from machop_pipeline.runtime.records import Sides

if TYPE_CHECKING:
    from machop_pipeline.labels.renaming import Renaming

_read = until_changed(read_typed)


@dataclass(frozen=True)
class _Remembered:
    bench: Workbench

    def _recall(self, name: str, default: Any) -> Any:
        path = self._memory(name)
        try:
            return json.loads(path.read_bytes()) if path.exists() else default
        except ValueError:
            raise InputError(
                f"{path}: is damaged. Restore it, or delete it to take every label in "
                f"{'the label file' if name == 'labels' else REVIEW} as new."
            ) from None

    def _remember(self, name: str, value: Any) -> None:
        with whole_file(self._memory(name)) as draft:
            draft.write_text(json.dumps(value))

    def _memory(self, name: str) -> Path:
        return self.bench.labels.path.parent / "seen" / self.bench.task.name / f"{name}.json"

    def _store(self, rows: list[Row]) -> int:
        return self.bench.labels.add(self.bench.task.name, pa.Table.from_pylist(rows, STORED))


class LabelFile(_Remembered):
    """The file under the task's `labels` key. Removing a row withdraws its label."""

    @property
    def path(self) -> Path | None:
        named = self.bench.settings.labels
        return self.bench.task.root / named if named else None

    def is_at(self, file: Path) -> bool:
        return self.path is not None and self.path.resolve() == file.resolve()

    def edits(self) -> list[Any]:
        typed, seen = _said(self._typed()), _said(self._recall("labels", []))
        return [
            (pair, typed.get(pair)) for pair in seen | typed if typed.get(pair) != seen.get(pair)
        ]

    def take_in(self, anchors: Anchors, *, todays_numbers: bool = False) -> int:
        if not (todays_numbers or self.edits()):
            return 0
        seen, task = self._recall("labels", []), self.bench.task.name
        standing = _said(self.bench.labels.current(task).to_pylist())
        earlier = [] if todays_numbers else seen
        typed = anchor_rows(self._typed(), earlier, standing, anchors, task)
        before, after = ([row["stored"] for row in rows] for rows in (seen, typed))
        was, now = _said(before), _said(after)
        withdrawn = [
            row | {"label": None}
            for row, gone in zip(before, is_gone(before, anchors), strict=True)
            if pair_of(row) not in now and standing.get(pair_of(row)) == was[pair_of(row)]
            if not gone
        ]
        changed = [row for row in after if now[pair_of(row)] != was.get(pair_of(row))]
        count = self._store(withdrawn + changed)
        self._remember("labels", typed)
        return count

    def rename(self, renaming: Renaming) -> None:
        if seen := self._recall("labels", []):
            both = zip(seen, renaming.renamed([row["stored"] for row in seen]), strict=True)
            self._remember("labels", [row | {"stored": stored} for row, stored in both])

    def _typed(self) -> list[Row]:
        return _read(self.path).to_pylist() if self.path else []


class ReviewSheet(_Remembered):
    """Each row says what Machop wrote in it, so an old sheet saved over a newer one is safe."""

    @property
    def path(self) -> Path:
        return self.bench.task.out / REVIEW

    def edits(self) -> dict[str, list[Row]]:
        if not self.path.exists():
            return {}
        touched, untouched = (part.to_pylist() for part in split_untouched(_read(self.path)))
        taken, rows = self._recall("sheet", {}), dict[str, list[Row]]()
        for row in touched + [row for row in untouched if self._key(row) in taken]:
            rows.setdefault(self._key(row), []).append(row)
        return {key: same for key, same in rows.items() if _labels(same) != taken.get(key)}

    def take_in(self, anchors: Anchors) -> int:
        if not (edits := self.edits()):
            return 0
        typed = pa.Table.from_pylist([row for rows in edits.values() for row in rows], STORED)
        count = self._store(anchors.anchor(typed).to_pylist())
        taken = {key: _labels(rows) for key, rows in edits.items()}
        self._remember("sheet", self._recall("sheet", {}) | taken)
        return count

    def replace(self, anchors: Anchors, write: Callable[..., None]) -> None:
        """Labels typed since `labels` ran go to the store before their sheet is replaced."""
        store, task = self.bench.labels, self.bench.task.name
        typed = _read(self.path) if self.path.exists() else None
        self.take_in(anchors)
        if typed is not None:  # the sheet may have come from another project
            store.add(task, anchors.anchor(typed), only_new=True)
        change, given = store.last_change(task), anchors.follow_stored(store.current(task))
        edition = change.sequence if change else 0
        with publishing(self.path.parent, typed) as out:
            write(labels=given, path=out / REVIEW, anchors=anchors, edition=edition)
        # Rows that were typed from scratch belong to no edition, and have gone with their sheet.
        taken = self._recall("sheet", {})
        kept = {key: labels for key, labels in taken.items() if json.loads(key)[0]}
        if kept != taken:
            self._remember("sheet", kept)

    @staticmethod
    def _key(row: Row) -> str:
        return json.dumps([row[WRITTEN], *pair_of(row)])


def pending_edits(bench: Workbench) -> list[Any]:
    return [LabelFile(bench).edits(), ReviewSheet(bench).edits()]


def take_in_edits(bench: Workbench, raw: Sides) -> int:
    """Store what was edited, and return how many pairs that changed."""
    anchors = Anchors(raw)
    return LabelFile(bench).take_in(anchors) + ReviewSheet(bench).take_in(anchors)


def follow_renamed_records(step: Step) -> None:
    """Since the labels were last looked up, their records' files may have been saved anew."""
    sheet, anchors = ReviewSheet(step), Anchors(step.raw)
    if not (step.labels.last_change(step.task.name) or sheet.edits()):
        return
    if editions := step.editions_since(step.current("labels")):
        from machop_pipeline.labels.renaming import Renaming

        if renaming := Renaming(editions, anchors):
            sheet.take_in(anchors)  # under the old names
            renaming.apply(step.labels, step.task.name)
            LabelFile(step).rename(renaming)


def standing_labels(bench: Workbench, raw: Sides) -> pa.Table:
    return Anchors(raw).follow_stored(bench.labels.current(bench.task.name))


def publish_review(step: Step, write: Callable[..., None]) -> None:
    """`write` is `write_review`, given all but its labels, path, anchors and edition."""
    ReviewSheet(step).replace(Anchors(step.raw), write)


def _said(rows: list[Row]) -> dict[tuple[str, str], list[tuple[int, str]]]:
    said: dict[tuple[str, str], set[tuple[int, str]]] = {}
    for row in rows:
        said.setdefault(pair_of(row), set()).add((row["label"], row["origin"]))
    return {pair: sorted(words) for pair, words in said.items()}


def _labels(rows: list[Row]) -> list[int]:
    return sorted({row["label"] for row in rows})
