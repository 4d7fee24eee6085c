"""review.xlsx: the pairs to label next, then the labels given so far."""

from __future__ import annotations

import io
import logging
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from machop_pipeline.labels.anchors import Anchors
from machop_pipeline.labels.files import WRITTEN, as_written
from machop_pipeline.labels.locate import locate_labels
from machop_pipeline.reporting.side_by_side import (
    PairView,
    Span,
    field_names,
    filled_fields,
    view_pairs,
)
from machop_pipeline.runtime.drafts import whole_file
from machop_pipeline.runtime.label_store import LABELS
from machop_pipeline.runtime.records import Sides, find_pairs

log = logging.getLogger(__name__)

REVIEW_SIZE = 100
AUDIT_ROWS = 50
KEY_COLUMNS = ("left_id", "right_id", "label", "origin", "score", "chance")
LABEL, SCORE, CHANCE = map(KEY_COLUMNS.index, ("label", "score", "chance"))
EARLIER_SHOWN = 200  # earlier labels past these keep their ids but not their records
LONGEST_VALUE = 1000
MOST_FIELDS = 40  # of each side
WIDEST_COLUMN = 50
SHEET_ROWS = 1_048_576
INSTRUCTIONS = (
    "In the label column, enter 1 if the two records match and 0 if they do not.",
    "Leave it blank when you are unsure. Words that only one of the records has are red.",
    "Rows of origin queue teach the matcher. Rows of origin audit are a random sample that",
    "measures precision and recall: label them from the top, and skip none for being hard.",
    "Labels given earlier are below the new pairs, and you can correct them there.",
    "Leave left_id, right_id, origin and chance as they are. Sorting and filtering are safe.",
    "Save this file, then run machop match again with --labels and its path.",
    "In a project, saving it is enough: the next run reads it.",
)


def review_pairs(queue: pa.Table, audit: pa.Table) -> pa.Table:
    """left, right, score, origin, chance: the head of the queue, then of the audit.

    An audit pair's score is left out, since it would sway the answer.
    """
    queue = queue[:REVIEW_SIZE]
    audit = audit.filter(find_pairs(audit, queue) < 0)[:AUDIT_ROWS].drop_columns("score")
    parts = {"queue": queue, "audit": audit}.items()
    named = [part.append_column("origin", pa.repeat(name, len(part))) for name, part in parts]
    return pa.concat_tables(named, promote_options="default")


def write_review(
    sides: Sides,
    queue: pa.Table,
    labels: pa.Table,
    path: Path,
    anchors: Anchors | None = None,
    edition: int = 0,
) -> None:
    """`queue` is from `review_pairs`. `labels` is left_id, right_id, label, origin, chance."""
    import xlsxwriter

    if len(labels) > (room := SHEET_ROWS - 1 - len(queue)):
        log.warning(f"{path.name} has room for only {room:,} labels. Keep your label files.")
        labels = labels[:room]
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        sheet = _ReviewSheet(book, _record_columns(sides))
        views = view_pairs(sides, queue, longest=LONGEST_VALUE)
        for view, row in zip(views, queue.to_pylist(), strict=True):
            sheet.add_row(view.left_id, view.right_id, None, row["origin"], row["score"], view)
            sheet.add_chance(row["chance"])
        earlier = _earlier_views(sides, labels)
        columns = (labels[name].to_pylist() for name in (*KEY_COLUMNS[:SCORE], "chance"))
        for left_id, right_id, label, origin, chance in zip(*columns, strict=True):
            shown = earlier.get((left_id, right_id))
            sheet.add_row(left_id, right_id, label, origin, None, shown)
            sheet.add_chance(chance)
        sheet.add_hidden_columns(anchors, edition)
        sheet.finish()
        guide = book.add_worksheet("How to label")
        guide.set_column(0, 0, 90)
        guide.write_column(0, 0, INSTRUCTIONS)
    with whole_file(path) as draft:
        draft.write_bytes(content.getvalue())


def _record_columns(sides: Sides) -> list[tuple[str, str]]:
    """The field and side of each column that shows the records."""
    held = {"left": filled_fields(sides.left), "right": filled_fields(sides.partner)}
    shown = {(name, side) for side, names in held.items() for name in names[:MOST_FIELDS]}
    return [(name, side) for name in field_names(sides) for side in held if (name, side) in shown]


def _earlier_views(sides: Sides, labels: pa.Table) -> dict[tuple[str, str], PairView]:
    if not len(labels):
        return {}
    typed_first = labels.take(pc.sort_indices(pc.equal(labels["origin"], "outside")))
    pairs = locate_labels(typed_first[:EARLIER_SHOWN], sides).pairs
    views = view_pairs(sides, pairs, longest=LONGEST_VALUE)
    by_ids = {(view.left_id, view.right_id): view for view in views}
    # In one collection, a label may name its pair either way round.
    return by_ids | {ids[::-1]: view.swapped() for ids, view in by_ids.items() if sides.single}


class _ReviewSheet:
    def __init__(self, book: Any, columns: list[tuple[str, str]]) -> None:
        self.sheet = book.add_worksheet("Review")
        titles = [f"{name} ({side})" for name, side in columns]
        self.columns = dict(enumerate(columns, len(KEY_COLUMNS)))
        self.widths = {at: len(title) + 2 for at, title in enumerate(titles, len(KEY_COLUMNS))}
        self.row = 0
        self.width = len(KEY_COLUMNS) + len(columns)
        self.written: list[tuple[int | None, str, str]] = []
        cell = {"valign": "top", "bottom": 1, "bottom_color": "#D5DAE1"}
        text = cell | {"num_format": "@"}  # stays text even when the cell is edited
        value = cell | {"text_wrap": True, "quote_prefix": True}
        self.text = book.add_format(text | {"font_color": "#5B6675"})
        self.label = book.add_format(cell | {"bg_color": "#FFF6D6", "align": "center", "bold": 1})
        self.score = book.add_format(cell | {"num_format": "0.00"})
        self.values = {
            "left": book.add_format(value | {"left": 1, "left_color": "#D5DAE1"}),
            "right": book.add_format(value | {"bg_color": "#EAF0FA"}),
        }
        self.ink = {False: book.add_format(), True: book.add_format({"font_color": "#B42318"})}
        self.verdicts = [book.add_format({"bg_color": color}) for color in ("#FBDDD9", "#CDEFD8")]
        header = book.add_format({"bold": True, "bg_color": "#22304A", "font_color": "#FFFFFF"})
        for column, title in enumerate([*KEY_COLUMNS, *titles]):
            self._write(column, [Span(title, False)], header)

    def add_row(
        self,
        left_id: str,
        right_id: str,
        label: int | None,
        origin: str,
        score: float | None,
        view: PairView | None,
    ) -> None:
        self.row += 1
        self.written.append((label, left_id, right_id))
        for name, text in (("left_id", left_id), ("right_id", right_id), ("origin", origin)):
            self._write(KEY_COLUMNS.index(name), [Span(text, False)], self.text)
        self.sheet.write(self.row, LABEL, label, self.label)
        self.sheet.write(self.row, SCORE, None if score is None else round(score, 4), self.score)
        if view is None:
            return
        fields = {field.name: field for field in view.fields}
        for column, (name, side) in self.columns.items():
            spans = getattr(fields[name], side)
            self._write(column, spans, self.values[side])
            self.widths[column] = max(self.widths[column], sum(len(span.text) for span in spans))

    def add_chance(self, chance: float | None) -> None:
        # As text, which no number format can round to 0 when the sheet is saved as CSV.
        self._write(CHANCE, [Span(repr(chance), False)] if chance else [], self.text)

    def add_hidden_columns(self, anchors: Anchors | None, edition: int) -> None:
        """They keep the sheet true after later labels, and after row numbers have shifted."""
        columns = {WRITTEN: [as_written(edition, *row) for row in self.written]}
        if anchors:
            rows = [{"left_id": left, "right_id": right} for _, left, right in self.written]
            marks = anchors.file_columns(pa.Table.from_pylist(rows, LABELS))
            columns |= {name: column.to_pylist() for name, column in marks.items()}
        for name, cells in columns.items():
            self.sheet.set_column(self.width, self.width, options={"hidden": True})
            self.sheet.write_column(0, self.width, [name, *cells])
            self.width += 1

    def finish(self) -> None:
        sheet, last = self.sheet, max(self.row, 1)
        sheet.set_column(0, 1, 12, self.text)  # for the rows that a user adds
        sheet.set_column(LABEL, SCORE, 9)
        sheet.set_column(CHANCE, CHANCE, 9, None, {"hidden": True})
        for column, width in self.widths.items():
            sheet.set_column(column, column, min(width + 2, WIDEST_COLUMN))
        sheet.freeze_panes(1, LABEL + 1)
        sheet.set_selection(1, LABEL, 1, LABEL)
        sheet.autofilter(0, 0, last, self.width - 1)
        sheet.ignore_errors({"number_stored_as_text": f"A1:XFD{SHEET_ROWS}"})
        choices = {"validate": "list", "source": [1, 0]}
        hint = {"error_message": "Enter 1 for a match or 0 for no match, or leave it blank."}
        sheet.data_validation(1, LABEL, last, LABEL, choices | hint)
        for label, verdict in enumerate(self.verdicts):
            rule = {"type": "formula", "criteria": f'=$C2&""="{label}"', "format": verdict}
            sheet.conditional_format(1, LABEL, last, LABEL, rule)

    def _write(self, column: int, spans: list[Span], style: Any) -> None:
        """Always as text: never a formula, a number or a link."""
        text = "".join(span.text for span in spans)
        # XlsxWriter would take a plain string that starts with <r> for its own markup.
        if len(text) > 1 and (text.startswith("<r>") or any(span.differs for span in spans)):
            if len(spans) == 1:  # a rich string needs two runs
                spans = [Span(part, spans[0].differs) for part in (text[:1], text[1:])]
            runs = [part for span in spans for part in (self.ink[span.differs], span.text)]
            self.sheet.write_rich_string(self.row, column, *runs, style)
        elif text:
            self.sheet.write_string(self.row, column, text, style)
        else:
            self.sheet.write_blank(self.row, column, None, style)
