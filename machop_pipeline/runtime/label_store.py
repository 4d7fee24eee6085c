"""Every label ever given, in SQLite. Rows are only added, and a pair's latest word stands."""

from __future__ import annotations

import getpass
import hashlib
import json
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from filelock import FileLock

from machop_pipeline.runtime.errors import InputError

FORMAT_VERSION = 2
ORIGINS = ("outside", "queue", "search", "audit")
UNSURE = -1  # seen, but undecided. A null label withdraws the pair's label.

LABELS = pa.schema(
    {
        "left_id": pa.string(),
        "right_id": pa.string(),
        "label": pa.int8(),
        "origin": pa.string(),
        "chance": pa.float64(),  # that one draw of the audit picked this pair
    }
)
# A hash is set where the id is only a row number, and then it is what names the record.
STORED = pa.unify_schemas(
    [LABELS, pa.schema({"left_hash": pa.string(), "right_hash": pa.string()})]
)
HISTORY = pa.unify_schemas(
    [STORED, pa.schema({"batch": pa.int64(), "author": pa.string(), "time": pa.float64()})]
)

# The script at index n takes a store from format n to the next.
_UPGRADES = [
    f"""
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE labels (
    sequence INTEGER PRIMARY KEY, task TEXT NOT NULL,
    left_id TEXT NOT NULL, right_id TEXT NOT NULL,
    label INTEGER CHECK (label IN (0, 1, {UNSURE})), origin TEXT NOT NULL,
    left_hash TEXT, right_hash TEXT,
    batch INTEGER NOT NULL, author TEXT NOT NULL, time REAL NOT NULL
);
CREATE INDEX labels_by_task ON labels (task, sequence);
PRAGMA user_version = 1;
COMMIT;
""",
    "BEGIN; ALTER TABLE labels ADD COLUMN chance REAL; PRAGMA user_version = 2; COMMIT;",
]

Pair = tuple[str, str]


class Row(NamedTuple):
    left_id: str
    right_id: str
    label: int | None
    origin: str
    chance: float | None
    left_hash: str | None
    right_hash: str | None
    batch: int
    author: str
    time: float

    @property
    def pair(self) -> Pair:
        return self.left_hash or self.left_id, self.right_hash or self.right_id


def pair_of(row: Mapping[str, Any]) -> Pair:
    """What names the two records of a label: a hash where there is one, and else the id."""
    return row.get("left_hash") or row["left_id"], row.get("right_hash") or row["right_id"]


class LabelChanged(InputError):
    """The label is no longer the one that the caller meant to replace."""


class Change(NamedTuple):
    sequence: int
    time: float  # seconds since the epoch


@dataclass(frozen=True)
class LabelStore:
    path: Path

    def add(
        self,
        task: str,
        table: pa.Table,
        *,
        author: str | None = None,
        only_new: bool = False,
        replacing: int | None = None,
    ) -> int:
        """Store the labels as one batch, on disk when this returns. Count the pairs changed.

        `only_new` passes over pairs that have a history. With `replacing`, the batch is refused
        unless each pair that it changes has that label.
        """
        columns = (column.to_pylist() for column in conformed(table, STORED).columns)
        given = _by_pair([Row._make((*row, 0, "", 0)) for row in zip(*columns, strict=True)])
        with self._connection() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            standing = _standing(_select(connection, task, [left for left, _ in given]))
            changed = {
                pair: rows
                for pair, rows in given.items()
                if _said(rows) != _said(standing.get(pair, []))
                and not (only_new and pair in standing)
            }
            for row in (row for pair in changed for row in standing.get(pair, [])):
                if replacing is not None and row.label != replacing:
                    raise LabelChanged(f"{row.author} has changed this label since.")
            (last,) = connection.execute("SELECT coalesce(max(sequence), 0) FROM labels").fetchone()
            stamp = (last + 1, author or user_name(), time.time())
            connection.executemany(
                f"INSERT INTO labels (task, {', '.join(HISTORY.names)}) "
                f"VALUES (?{', ?' * len(HISTORY)})",
                [(task, *row[: len(STORED)], *stamp) for rows in changed.values() for row in rows],
            )
        return len(changed)

    def current(self, task: str) -> pa.Table:
        """The labels that stand. A pair that one batch gave both labels appears with both."""
        return _table(self._current(task), STORED)

    def latest(self, task: str) -> pa.Table:
        """Each pair's last word, unsure included, newest first, with who gave it and when."""
        rows = [row for rows in _standing(self._rows(task)).values() for row in rows]
        spoken = (row for row in reversed(rows) if row.label is not None)
        return _table(sorted(spoken, key=lambda row: -row.batch), HISTORY)

    def history(self, task: str) -> pa.Table:
        """Every row, oldest first, with who gave it and when."""
        return _table(self._rows(task), HISTORY)

    def digest(self, task: str) -> str:
        """Changes exactly when the labels that stand do."""
        said = sorted(
            (row.pair, row.label, row.origin, row.chance or 0) for row in self._current(task)
        )
        return hashlib.sha256(repr(said).encode()).hexdigest()

    def last_change(self, task: str) -> Change | None:
        if not (Path(self.path).exists() or self._mark.exists()):
            return None
        with self._connection() as connection:
            latest = "SELECT sequence, time FROM labels WHERE task = ? ORDER BY sequence DESC"
            row = connection.execute(latest, [task]).fetchone()
        return None if row is None else Change(*row)

    def _current(self, task: str) -> list[Row]:
        standing = _standing(self._rows(task)).values()
        return [row for rows in standing for row in rows if row.label in (0, 1)]

    def _rows(self, task: str) -> list[Row]:
        if not (Path(self.path).exists() or self._mark.exists()):
            return []
        with self._connection() as connection:
            return _select(connection, task)

    @property
    def _mark(self) -> Path:
        """Says that there was a store, so that a lost one does not pass for a new one."""
        return Path(f"{self.path}.made")

    def _open(self) -> closing[sqlite3.Connection]:
        return closing(sqlite3.connect(self.path, timeout=30))

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        try:
            Path(self.path).parent.mkdir(parents=True, exist_ok=True)
            # SQLite does not wait for its turn while another process switches the file to WAL.
            with FileLock(f"{self.path}.lock"), self._open() as connection:
                (version,) = connection.execute("PRAGMA user_version").fetchone()
                if not version and self._mark.exists():
                    raise InputError(
                        f"{self.path}: the label store is missing or emptied. Restore it from a "
                        f"copy, or delete {Path(self.path).parent} to start without its labels."
                    )
                for upgrade in _UPGRADES[version:]:
                    connection.executescript(upgrade)
                if not self._mark.exists():
                    self._mark.touch()
            if version > FORMAT_VERSION:
                raise InputError(
                    f"{self.path}: has format {version}, and this Machop reads up to "
                    f"{FORMAT_VERSION}. Upgrade machop-pipeline."
                )
            with self._open() as connection:
                connection.execute("PRAGMA synchronous = FULL")
                connection.execute("PRAGMA fullfsync = ON")  # macOS flushes to disk only so
                yield connection
        except sqlite3.IntegrityError:
            raise
        except (sqlite3.DatabaseError, OSError) as error:
            raise InputError(
                f"{self.path}: the label store cannot be used ({error}). "
                "Check its permissions and the free space, or restore it from a copy."
            ) from error


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The table's columns in the schema's order, with nulls for those that it lacks."""
    absent = pa.nulls(len(table))
    columns = {name: table[name] if name in table.column_names else absent for name in schema.names}
    return pa.table(columns).cast(schema)


def _select(connection: sqlite3.Connection, task: str, lefts: list[str] | None = None) -> list[Row]:
    query = f"""
        SELECT {", ".join(HISTORY.names)} FROM labels WHERE task = :task
        AND (:lefts = 'null'
             OR coalesce(left_hash, left_id) IN (SELECT value FROM json_each(:lefts)))
        ORDER BY sequence
    """
    found = connection.execute(query, {"task": task, "lefts": json.dumps(lefts)})
    return list(map(Row._make, found))


def _by_pair(rows: Sequence[Row]) -> dict[Pair, list[Row]]:
    pairs: dict[Pair, list[Row]] = {}
    for row in dict.fromkeys(rows):
        pairs.setdefault(row.pair, []).append(row)
    return pairs


def _standing(history: Sequence[Row]) -> dict[Pair, list[Row]]:
    return {
        pair: [row for row in rows if row.batch == rows[-1].batch]
        for pair, rows in _by_pair(history).items()
    }


def _said(rows: Sequence[Row]) -> set[tuple[Any, ...]]:
    return {(row.label, row.origin, row.chance) for row in rows if row.label is not None}


def _table(rows: Sequence[Row], schema: pa.Schema) -> pa.Table:
    return pa.table([[row[place] for row in rows] for place in range(len(schema))], schema=schema)


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"
