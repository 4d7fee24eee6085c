"""Reads a labelled folder from outside the project, in table or Ditto format."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from machop_pipeline.labels.files import read_typed
from machop_pipeline.labels.locate import refuse_unknown_ids
from machop_pipeline.processing.cleaning import clean_column
from machop_pipeline.reading.collections import attribute_values, find_column, read_collection
from machop_pipeline.reading.ditto import read_ditto
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.files import plain_suffix
from machop_pipeline.runtime.label_store import LABELS, conformed
from machop_pipeline.runtime.records import Collection, Sides

_LABEL_FILES = ("train", "valid", "test", "labels")
_ROLES = {name: name for name in ("left", "right", "matches", "clusters", *_LABEL_FILES)} | {
    "records": "left",
    "tablea": "left",
    "tableb": "right",
}


@dataclass(frozen=True)
class LabelledFolder:
    raw: Sides
    labels: pa.Table  # by id
    lists_every_match: bool = False  # and no non-match, so an unlisted pair is one


def files_of(folder: Path) -> dict[str, list[Path]]:
    """The files that count, by their role."""
    found: dict[str, list[Path]] = {}
    for file in sorted(folder.glob("*")):
        stem = file.name.lower().removesuffix(".gz").removesuffix(plain_suffix(file))
        if stem in _ROLES:
            found.setdefault(_ROLES[stem], []).append(file)
    return found


def read_labelled_folder(folder: Path, id_column: str | None = None) -> LabelledFolder:
    """`id_column` serves for a table that has it and no `id`."""
    files = _one_of_each(folder)
    labelled = [files[role] for role in _LABEL_FILES if role in files]
    if "left" not in files:
        if not labelled or {plain_suffix(file) for file in labelled} != {".txt"}:
            raise InputError(
                f"{folder}: is not a labelled source. Give a folder with left.csv, right.csv and "
                "train.csv, with records.csv and clusters.csv, or with Ditto's train.txt."
            )
        raw, pairs = read_ditto(labelled)
        return LabelledFolder(raw, _as_labels(pairs))
    raw = Sides(*(_table(files[side], id_column) for side in ("left", "right") if side in files))
    labels = _checked([read_typed(file) for file in labelled], raw)
    if not _holds(labels, 0) or not _holds(labels, 1):
        listed = [labels]
        if "matches" in files:
            listed.append(_checked([read_typed(files["matches"], lists_matches=True)], raw))
        if "clusters" in files and raw.single:
            listed.append(_checked([_chained(files["clusters"], id_column)], raw))
        labels = pa.concat_tables(listed)
    if not _holds(labels, 1):
        raise InputError(
            f"{folder}: holds no labelled match. Add train.csv with left_id, right_id and label, "
            "or list the matches in matches.csv."
        )
    return LabelledFolder(raw, labels, lists_every_match=not _holds(labels, 0))


def _one_of_each(folder: Path) -> dict[str, Path]:
    if not folder.is_dir():
        cause = "is a file" if folder.exists() else "not found"
        raise InputError(f"{folder}: {cause}. A source is a folder of records and their labels.")
    files = files_of(folder)
    for first, *others in files.values():
        if others and others != [first.with_name(f"{first.name}.gz")]:
            raise InputError(f"{folder}: holds both {first.name} and {others[0].name}. Keep one.")
    return {role: found[0] for role, found in files.items()}


def _table(file: Path, id_column: str | None) -> Collection:
    records = read_collection(file)
    if records.ids_are_row_numbers and id_column and find_column(records.attributes, id_column):
        return read_collection(file, id_column=id_column)
    return records


def _checked(typed: list[pa.Table], raw: Sides) -> pa.Table:
    for table in typed:
        refuse_unknown_ids(table, raw)
    return pa.concat_tables([LABELS.empty_table(), *map(_as_labels, typed)])


def _as_labels(pairs: pa.Table) -> pa.Table:
    said = pairs.select(["left_id", "right_id", "label"])
    return conformed(said.append_column("origin", pa.repeat("outside", len(said))), LABELS)


def _holds(labels: pa.Table, label: int) -> bool:
    return pc.index(labels["label"], label).as_py() >= 0


def _chained(file: Path, id_column: str | None) -> pa.Table:
    """Each record as a match of the next in its cluster: every pair would be too many."""
    records = _table(file, id_column)
    typed = attribute_values(records, "cluster", "sources")
    # N/A is no cluster. Cleaning only tells which are empty: it would make 1.10 into 1.1.
    is_empty = clean_column(typed)[0].is_null()
    clusters = pc.if_else(is_empty, None, pc.utf8_trim_whitespace(pc.utf8_normalize(typed, "NFKC")))
    members = pa.table({"id": records.ids, "in": clusters})
    members = members.drop_null().sort_by([("in", "ascending"), ("id", "ascending")])
    one, next_one = members[:-1], members[1:]
    pairs = {"left_id": one["id"], "right_id": next_one["id"]}
    pairs |= {"label": pa.repeat(1, len(one)), "place": pa.repeat(str(file), len(one))}
    return pa.table(pairs).filter(pc.equal(one["in"], next_one["in"]))
