"""Immutable, versioned results of a task's assets.

A version is a folder that is written under a temporary name and never changed afterwards.
Replacing a Parquet file under a reader can give it wrong rows, so every version has a new name.
"""

from __future__ import annotations

import glob
import hashlib
import json
import os
import shutil
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any
from zlib import crc32

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock

from machop_pipeline.runtime.checksums import file_checksum
from machop_pipeline.runtime.errors import InputError, lack_of_room
from machop_pipeline.runtime.files import files_in, until_changed
from machop_pipeline.runtime.records import Collection, Sides

MANIFEST = "manifest.json"
DRAFT = "draft"
FAILURE = "failure.txt"
UNFINISHED = "unfinished"
# The version before the current one stays, for a reader that has just opened it.
KEPT_VERSIONS = 2
# Bytes. A larger table is stored as Arrow, which is mapped and not read.
LARGE = 4_000_000


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def file_digest(path: Path) -> str:
    if path.is_dir():
        files = [file for file in files_in(path) if os.access(file, os.R_OK)]
        return digest_of([(str(file.relative_to(path)), file_digest(file)) for file in files])
    return _remembered_digest(path)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


_remembered_digest = until_changed(_digest, files=100_000)


def link(source: Path, target: Path) -> None:
    """Puts a file or folder of one version into another. They never change, so they can share."""
    if source.is_dir():
        for inner in source.iterdir():
            link(inner, target / inner.name)
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, target)
    except OSError:  # not every file system has links
        shutil.copy2(source, target)


@dataclass(frozen=True)
class Tables:
    """A folder of named tables."""

    folder: Path

    def path(self, name: str) -> Path:
        large = self.folder / f"{name}.arrow"
        return large if large.exists() else large.with_suffix(".parquet")

    def holds(self, name: str) -> bool:
        return self.path(name).exists()

    def names(self) -> list[str]:
        return sorted(f.stem for f in self.folder.iterdir() if f.suffix in (".arrow", ".parquet"))

    def part(self, name: str) -> Tables:
        return Tables(self.folder / name)

    def write(self, **tables: pa.Table) -> None:
        self.folder.mkdir(exist_ok=True)
        for name, table in tables.items():
            if table.nbytes <= LARGE:
                pq.write_table(table, self.path(name))
                continue
            with pa.ipc.new_file(str(self.folder / f"{name}.arrow"), table.schema) as file:
                file.write(table.unify_dictionaries())

    def read(self, name: str) -> pa.Table:
        path = self.path(name)
        if path.suffix == ".arrow":
            return pa.ipc.open_file(pa.memory_map(str(path))).read_all()
        return pq.ParquetFile(path).read()

    def for_query(self, name: str, rows: Sequence[int]) -> Path | pa.Table:
        """For a query that needs only these rows. DuckDB would convert all of a mapped table."""
        if (path := self.path(name)).suffix == ".parquet":
            return path
        table = self.read(name)
        held = sorted({row for row in rows if row < len(table)})
        some = pa.concat_tables([table[:0], *(table[row : row + 1] for row in held)])
        return some.combine_chunks().append_column("file_row_number", pa.array(held, pa.int64()))

    def link(self, name: str, source: Tables, its_name: str) -> None:
        link(source.path(its_name), self.folder / source.path(its_name).with_stem(name).name)

    def write_sides(self, sides: Sides) -> None:
        for side, collection in (("left", sides.left), ("right", sides.right)):
            if collection is None:
                continue
            columns = {"id": collection.ids, "attributes": collection.attributes.to_struct_array()}
            if collection.nested is not None:
                columns["nested"] = collection.nested
            about = {
                key: getattr(collection, key)
                for key in ("name", "ids_are_row_numbers", "unreadable")
            }
            self.write(**{side: pa.table(columns, metadata={"machop": json.dumps(about)})})

    def read_sides(self) -> Sides:
        right = self._read_collection("right") if self.holds("right") else None
        return Sides(self._read_collection("left"), right)

    def _read_collection(self, side: str) -> Collection:
        table = self.read(side)
        about = json.loads(table.schema.metadata[b"machop"])
        return Collection(
            ids=table["id"].combine_chunks(),
            attributes=pa.Table.from_struct_array(table["attributes"]),
            nested=table["nested"].combine_chunks() if "nested" in table.column_names else None,
            **about | {"unreadable": tuple(map(tuple, about["unreadable"]))},
        )


@dataclass(frozen=True)
class Artifact(Tables):
    """One finished version. `data_version` covers its fingerprint and its files' content."""

    fingerprint: str
    data_version: str
    sizes: dict[str, int]
    facts: dict[str, Any]
    checksums: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class ArtifactStore:
    """Laid out as <root>/<task>/<asset>/<version number>/."""

    root: Path

    def lock(self, task: str) -> FileLock:
        """Hold this while writing. The system frees it if the holder is killed."""
        (self.root / task).mkdir(parents=True, exist_ok=True)
        return FileLock(self.root / task / ".lock")

    def run_lock(self, task: str) -> FileLock:
        """Hold this from planning a run to its end."""
        return FileLock(Path(self.lock(task).lock_file).with_name(".run.lock"))

    def has_run(self, task: str) -> bool:
        return any(map(_versions, (self.root / task).glob("*")))

    def is_unfinished(self, task: str, asset: str) -> bool:
        """Whether a version was begun after the current one."""
        return (self.root / task / asset / UNFINISHED).exists()

    def keep_only(self, used: Mapping[str, Container[str]]) -> None:
        """Remove other tasks and assets, and what killed steps left. A busy task is passed over."""
        for task in filter(Path.is_dir, self.root.glob("*")):
            with suppress(OSError), self.lock(task.name).acquire(timeout=0):
                unused = [task]
                if task.name in used:
                    unused = [
                        asset / DRAFT if asset.name in used[task.name] else asset
                        for asset in filter(Path.is_dir, task.iterdir())
                    ]
                for folder in unused:
                    shutil.rmtree(folder, ignore_errors=True)

    def current(self, task: str, asset: str) -> Artifact | None:
        """The newest version, or None if there is none or it is damaged."""
        versions = _versions(self.root / task / asset)
        return _whole(versions[-1]) if versions else None

    def version(self, task: str, asset: str, data_version: str) -> Artifact | None:
        kept = filter(None, map(_whole, _versions(self.root / task / asset)))
        return next((found for found in kept if found.data_version == data_version), None)

    def failure(self, task: str, asset: str) -> str | None:
        """Why the last draft was given up, if it was."""
        with suppress(FileNotFoundError):
            return (self.root / task / asset / FAILURE).read_text("utf-8", "replace")
        return None

    @contextmanager
    def draft(self, task: str, asset: str) -> Iterator[Tables]:
        """An empty folder to fill. It is discarded unless it is committed."""
        folder = self.root / task / asset / DRAFT
        shutil.rmtree(folder, ignore_errors=True)
        try:
            folder.mkdir(parents=True)
            folder.with_name(FAILURE).unlink(missing_ok=True)
            folder.with_name(UNFINISHED).touch()
            yield Tables(folder)
        except Exception as error:
            shutil.rmtree(folder, ignore_errors=True)  # which may make room for the message
            with suppress(OSError):
                folder.with_name(FAILURE).write_text(str(error) or repr(error), "utf-8", "replace")
            if not isinstance(error, InputError) and (cause := lack_of_room(error)):
                raise InputError(
                    f"{folder.parent}: cannot write there ({cause}). Free some space."
                ) from error
            raise
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def commit(self, draft: Tables, fingerprint: str, facts: dict[str, Any]) -> Artifact:
        """Make the draft the current version in one rename, and remove the oldest."""
        files = {
            file.relative_to(draft.folder).as_posix(): file
            for file in draft.folder.rglob("*")
            if file.is_file()
        }
        checksums = {name: file_checksum(file) for name, file in files.items()}
        sizes = {name: file.stat().st_size for name, file in files.items()}
        manifest: dict[str, Any] = {
            "fingerprint": fingerprint,
            "data_version": digest_of([fingerprint, checksums, sizes]),
            "sizes": sizes,
            "facts": facts,
            "checksums": checksums,
        }
        (draft.folder / MANIFEST).write_text(
            json.dumps(manifest | {"seal": _seal(manifest)}, indent=1)
        )
        earlier = _versions(draft.folder.parent)
        number = int(earlier[-1].name) + 1 if earlier else 1
        draft.folder.with_name(UNFINISHED).unlink(missing_ok=True)
        folder = draft.folder.rename(draft.folder.with_name(f"{number:06}"))
        for old in [*earlier, folder][:-KEPT_VERSIONS]:
            shutil.rmtree(old, ignore_errors=True)
        return Artifact(folder, **manifest)


def _whole(folder: Path) -> Artifact | None:
    with suppress(OSError, ValueError, TypeError):
        manifest = dict(json.loads((folder / MANIFEST).read_bytes()))
        seal, artifact = manifest.pop("seal", None), Artifact(folder, **manifest)
        sizes = {name: (folder / name).stat().st_size for name in artifact.sizes}
        checksums = {name: file_checksum(folder / name) for name in artifact.checksums}
        is_sealed = "checksums" not in manifest or seal == _seal(manifest)
        if is_sealed and (sizes, checksums) == (artifact.sizes, artifact.checksums):
            return artifact
    return None


def _seal(manifest: dict[str, Any]) -> int:
    return crc32(json.dumps(manifest).encode())


def _versions(folder: Path) -> list[Path]:
    return sorted(
        (path for path in folder.glob("*") if path.name.isdecimal()),
        key=lambda path: int(path.name),
    )


def query(sql: str, tables: Mapping[str, Path | pa.Table]) -> pa.Table:
    """Run SQL over tables and Parquet files. A file is a view with an added `file_row_number`."""
    with _database().cursor() as connection:
        for name, table in tables.items():
            if isinstance(table, Path):
                table = connection.read_parquet(
                    glob.escape(str(table)), file_row_number=True, hive_partitioning=False
                )
            connection.register(name, table)
        return connection.sql(sql).to_arrow_table()


@cache
def _database() -> Any:
    import duckdb

    return duckdb.connect(config={"autoinstall_known_extensions": False})
