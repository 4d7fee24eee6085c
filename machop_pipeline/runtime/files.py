"""Turns a user's file into bytes or text."""

from __future__ import annotations

import gzip
import io
import time
import zipfile
import zlib
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from charset_normalizer import from_bytes

from machop_pipeline.runtime import limits
from machop_pipeline.runtime.errors import InputError

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_NOT_TEXT = "is not text in UTF-8, UTF-16 or Windows-1252"
T = TypeVar("T")


def read_bytes(path: Path, limit: limits.Limit = limits.FILE_SIZE) -> bytes:
    """The file's content, unpacked if it is gzipped."""
    try:
        limit.check(path.stat().st_size, path)
        data = path.read_bytes()
        return _unpacked(data, path, limit) if data.startswith(b"\x1f\x8b") else data
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: the gzip data is damaged ({error}). Pack it again.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None


def _unpacked(data: bytes, path: Path, limit: limits.Limit) -> bytes:
    limit = min(limit, limits.unpacked_size(len(data)), key=lambda limit: limit.most)
    content = io.BytesIO()
    with gzip.open(io.BytesIO(data)) as packed:
        while content.write(packed.read(1 << 22)):
            limit.check(content.tell(), path)
    return content.getvalue()


def zipped_sizes(data: bytes, place: object) -> dict[str, int]:
    """The unpacked size of each part of an xlsx or docx file, whose sum is within the limit."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        sizes = {part.filename: part.file_size for part in archive.infolist()}
    limits.unpacked_size(len(data)).check(sum(sizes.values()), place)
    return sizes


def read_text(path: Path, limit: limits.Limit = limits.FILE_SIZE) -> str:
    # With no sample to judge, messy text in valid UTF-8 is still UTF-8.
    reading = from_bytes(
        read_bytes(path, limit),
        steps=1,
        chunk_size=0,
        cp_isolation=ENCODINGS,
        preemptive_behaviour=False,
    ).best()
    if reading is None:
        raise InputError(f"{path}: {_NOT_TEXT}. Save it as UTF-8.")
    text = str(reading)
    if (place := text.find("\0")) >= 0:
        line = text.count("\n", 0, place) + 1
        raise InputError(
            f"{path}, line {line}: holds a NUL character, so the file {_NOT_TEXT}. "
            "Save it as UTF-8, without any."
        )
    return text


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
