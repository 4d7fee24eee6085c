"""Turns a user's file into bytes or text."""

from __future__ import annotations

import codecs
import gzip
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from charset_normalizer import from_bytes

from machop_pipeline.runtime.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
T = TypeVar("T")


def read_bytes(path: Path) -> bytes:
    """The file's content, unpacked if it is gzipped."""
    try:
        data = path.read_bytes()
        return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: the gzip data is damaged ({error}). Pack it again.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None


def read_text(path: Path) -> str:
    return _decoded(read_bytes(path), path)


def read_utf8(path: Path) -> bytes:
    """The file's text as UTF-8. As a str, a large file could take four times its size."""
    import pyarrow as pa

    data = read_bytes(path).removeprefix(codecs.BOM_UTF8)
    with suppress(pa.ArrowInvalid):
        if b"\0" not in data and as_one_value(data).cast(pa.large_string()):
            return data
    return _decoded(data, path).encode()


def as_one_value(data: bytes) -> pa.Array:
    """For Arrow's functions, with no copy."""
    import pyarrow as pa

    buffers = [None, pa.array([0, len(data)], pa.int64()).buffers()[1], pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), 1, buffers)


def _decoded(data: bytes, path: Path) -> str:
    # No threshold, and our order: messy text in valid UTF-8 is still UTF-8.
    readings = from_bytes(
        data, cp_isolation=ENCODINGS, threshold=float("inf"), preemptive_behaviour=False
    )
    reading = min(readings, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    if reading is None or "\0" in str(reading):
        raise InputError(f"{path}: is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return str(reading)


def until_changed(read: Callable[[Path], T], files: int = 16) -> Callable[[Path], T]:
    """Remember what `read` made of a file, for those who look every few seconds."""
    remembered = lru_cache(files)(lambda path, *_: read(path))

    def read_once(path: Path) -> T:
        try:
            about = path.stat()
        except OSError:
            return read(path)
        # A second change within one tick of the disk's clock would go unseen.
        if time.time() - max(about.st_mtime, about.st_ctime) < 2:
            return read(path)
        return remembered(path, about.st_ino, about.st_size, about.st_mtime_ns, about.st_ctime_ns)

    return read_once


def plain_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def files_in(folder: Path) -> list[Path]:
    """The files at any depth, less what systems and editors leave among them."""
    litter = (".", "~$", "__macosx", "thumbs.db", "desktop.ini")
    return [
        file
        for file in sorted(folder.rglob("*"))
        if (file.is_file() or not file.exists())  # a broken link is reported, not passed over
        and not any(part.lower().startswith(litter) for part in file.relative_to(folder).parts)
    ]
