"""Every label ever given, in SQLite. Rows are only added, and a pair's latest word stands."""

from __future__ import annotations

import getpass
import hashlib
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from filelock import FileLock

from machop_pipeline.runtime.errors import InputError

FORMAT_VERSION = 1
ORIGINS = ("outside", "queue", "search", "audit")
UNSURE = -1  # seen, but undecided. A null label withdraws the pair's label.

LABELS = pa.schema(
    {"left_id": pa.string(), "right_id": pa.string(), "label": pa.int8(), "origin": pa.string()}
)
# A hash is set where the id is only a row number, and then it is what names the record.
STORED = pa.unify_schemas(
    [LABELS, pa.schema({"left_hash": pa.string(), "right_hash": pa.string()})]
)
HISTORY = pa.unify_schemas(
    [STORED, pa.schema({"batch": pa.int64(), "author": pa.string(), "time": pa.float64()})]
)

_CREATE = f"""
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
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""

Row = tuple[Any, ...]


class Change(NamedTuple):
    sequence: int
    time: float  # seconds since the epoch


@dataclass(frozen=True)
class LabelStore:
    path: Path

    def add(self, task: str, table: pa.Table, *, author: str | None = None) -> int:
        """Store the labels as one batch, and return how many pairs that changed."""
        absent = pa.nulls(len(table))
        columns = [table[n] if n in table.column_names else absent for n in STORED.names]
        given = _by_pair(list(zip(*(column.to_pylist() for column in columns), strict=True)))
        with self._connection() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            standing = _standing(_select(connection, task))
            changed = [
                rows for pair, rows in given.items() if _said(rows) != _said(standing.get(pair, []))
            ]
            (last,) = connection.execute("SELECT coalesce(max(sequence), 0) FROM labels").fetchone()
            stamp = (last + 1, author or _user(), time.time())
            connection.executemany(
                f"INSERT INTO labels (task, {', '.join(HISTORY.names)}) "
                f"VALUES (?{', ?' * len(HISTORY)})",
                [(task, *row, *stamp) for rows in changed for row in rows],
            )
        return len(changed)

    def current(self, task: str) -> pa.Table:
        """The labels that stand. A pair that one batch gave both labels appears with both."""
        return _table(self._current(task), STORED)

    def history(self, task: str) -> pa.Table:
        """Every row, oldest first, with who gave it and when."""
        return _table(self._rows(task), HISTORY)

    def digest(self, task: str) -> str:
        """Changes exactly when the labels that stand do."""
        said = sorted((_pair(row), *row[2:4]) for row in self._current(task))
        return hashlib.sha256(repr(said).encode()).hexdigest()

    def last_change(self, task: str) -> Change | None:
        if not Path(self.path).exists():
            return None
        with self._connection() as connection:
            latest = "SELECT sequence, time FROM labels WHERE task = ? ORDER BY sequence DESC"
            row = connection.execute(latest, [task]).fetchone()
        return None if row is None else Change(*row)

    def _current(self, task: str) -> list[Row]:
        standing = _standing(self._rows(task)).values()
        return [row for rows in standing for row in rows if row[2] in (0, 1)]

    def _rows(self, task: str) -> list[Row]:
        if not Path(self.path).exists():
            return []
        with self._connection() as connection:
            return _select(connection, task)

    def _open(self) -> closing[sqlite3.Connection]:
        return closing(sqlite3.connect(self.path, timeout=30))

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        try:
            Path(self.path).parent.mkdir(parents=True, exist_ok=True)
            # SQLite does not wait for its turn while another process switches the file to WAL.
            with FileLock(f"{self.path}.lock"), self._open() as connection:
                (version,) = connection.execute("PRAGMA user_version").fetchone()
                if version == 0:
                    connection.executescript(_CREATE)
            if version > FORMAT_VERSION:
                raise InputError(
                    f"{self.path}: has format {version}, and this Machop reads up to "
                    f"{FORMAT_VERSION}. Upgrade machop-pipeline."
                )
            with self._open() as connection:
                connection.execute("PRAGMA synchronous = FULL")
                yield connection
        except sqlite3.IntegrityError:
            raise
        except (sqlite3.DatabaseError, OSError) as error:
            raise InputError(
                f"{self.path}: the label store cannot be used ({error}). "
                "Check its permissions and the free space, or restore it from a copy."
            ) from error


def _select(connection: sqlite3.Connection, task: str) -> list[Row]:
    query = f"SELECT {', '.join(HISTORY.names)} FROM labels WHERE task = ? ORDER BY sequence"
    return connection.execute(query, [task]).fetchall()


def _pair(row: Row) -> tuple[str, str]:
    left_id, right_id, _, _, left_hash, right_hash = row[: len(STORED)]
    return left_hash or left_id, right_hash or right_id


def _by_pair(rows: Sequence[Row]) -> dict[tuple[str, str], list[Row]]:
    pairs: dict[tuple[str, str], list[Row]] = {}
    for row in dict.fromkeys(rows):
        pairs.setdefault(_pair(row), []).append(row)
    return pairs


def _standing(history: Sequence[Row]) -> dict[tuple[str, str], list[Row]]:
    batch = HISTORY.names.index("batch")
    return {
        pair: [row for row in rows if row[batch] == rows[-1][batch]]
        for pair, rows in _by_pair(history).items()
    }


def _said(rows: Sequence[Row]) -> set[Row]:
    return {row[2:4] for row in rows}


def _table(rows: Sequence[Row], schema: pa.Schema) -> pa.Table:
    return pa.table([[row[place] for row in rows] for place in range(len(schema))], schema=schema)


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"
