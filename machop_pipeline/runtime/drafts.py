"""Writes a file whole or not at all."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from machop_pipeline.runtime.errors import InputError, lack_of_room

PREFIX = ".machop-draft-"
SECONDS_TO_LOCK = 60
_DRAFT = re.compile(rf"{re.escape(PREFIX)}\w+.files.(new\W)?")  # the user knows a file without it


@contextmanager
def drafts_in(folder: Path, destination: Path) -> Iterator[Path]:
    """A scratch folder on the destination's disk, so that a rename can finish the job."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        remove_abandoned(folder)
        # Once its lock is free, another writer may be removing it too.
        draft = tempfile.TemporaryDirectory(prefix=PREFIX, dir=folder, ignore_cleanup_errors=True)
        with draft as scratch, FileLock(Path(scratch, "lock")):
            Path(scratch, "files").mkdir()
            yield Path(scratch, "files")
    except Exception as error:
        if isinstance(error, InputError) or not (cause := lack_of_room(error) or _refusal(error)):
            raise
        place = _DRAFT.sub("", str(destination))
        raise InputError(
            f"{place}: cannot write there ({cause}). Choose another place, "
            "or check its permissions, the free space, and that no program holds it open."
        ) from error


def _refusal(error: Exception) -> str | None:
    if isinstance(error, FileExistsError | NotADirectoryError):
        return "a file stands where a folder is needed"
    return error.strerror or str(error) if isinstance(error, OSError) else None


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a draft, which takes the name `path` only if the block succeeds."""
    if path.is_char_device() or path.is_fifo():  # such as /dev/stdout: never to be replaced
        yield path
        return
    with drafts_in(path.parent, path) as scratch:
        yield scratch / path.name
        flush(scratch / path.name)
        (scratch / path.name).replace(path)


def flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def remove_abandoned(folder: Path) -> None:
    """A killed writer's lock is free. A draft without `files` may be about to take its lock."""
    for draft in folder.glob(f"{PREFIX}*"):
        with suppress(OSError):  # in use, someone else's, or just finished
            if (draft / "files").is_dir():
                with FileLock(draft / "lock", timeout=0):
                    shutil.rmtree(draft / "files", ignore_errors=True)
                shutil.rmtree(draft, ignore_errors=True)
            elif time.time() - draft.stat().st_mtime > SECONDS_TO_LOCK:
                shutil.rmtree(draft)
