"""Tells stored bytes from damaged ones. CRC-32 keeps up with a disk, where SHA-256 may not."""

from __future__ import annotations

import time
from collections.abc import Mapping
from pathlib import Path
from zlib import crc32

import numpy as np
from numpy.typing import ArrayLike

_REMEMBERED = 100_000
_CLOCK_TICK = 0.02
_known: dict[tuple[int, ...], int] = {}


def file_checksum(path: Path) -> int:
    """Of a file that is never rewritten. A process reads it once, under whichever name."""
    about = path.stat()
    key = about.st_dev, about.st_ino, about.st_size, about.st_mtime_ns
    if (checksum := _known.get(key)) is None:
        checksum = 0
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                checksum = crc32(block, checksum)
        if len(_known) > _REMEMBERED:
            _known.clear()
        if time.time() - about.st_mtime > _CLOCK_TICK:  # or a new file could take its key
            _known[key] = checksum
    return checksum


def arrays_checksum(arrays: Mapping[str, ArrayLike]) -> int:
    checksum = 0
    for name in sorted(arrays):
        checksum = crc32(np.ascontiguousarray(arrays[name]).data, crc32(name.encode(), checksum))
    return checksum
