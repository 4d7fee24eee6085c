"""What is kept only to save time. It stays within bounds, and losing it stops nothing."""

from __future__ import annotations

import logging
import os
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from zlib import crc32

from machop_pipeline.runtime.drafts import remove_abandoned

log = logging.getLogger(__name__)

CHECKPOINTS = "checkpoints"
KEPT_CHECKPOINTS, CHECKPOINT_DAYS = 3, 7
KEPT_VECTORS = 1_000_000
_CHECKPOINT_NAME = "[0-9a-f]" * 24 + ".*"  # the cache may be a folder that holds other files too
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def user_cache() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("MACHOP_CACHE") or Path(home, "machop"))


def remove_old_checkpoints(cache: Path) -> None:
    """One whose labels or settings have changed since is never resumed."""
    with suppress(OSError):  # another run has just finished with one
        remove_abandoned(cache / CHECKPOINTS)
        files = (cache / CHECKPOINTS).glob(_CHECKPOINT_NAME)
        ages = sorted((time.time() - file.stat().st_mtime, file) for file in files)
        for place, (age, file) in enumerate(ages):
            if place >= KEPT_CHECKPOINTS or age > CHECKPOINT_DAYS * 86_400:
                file.unlink()


@dataclass
class VectorCache:
    """Each vector is stored with its checksum. Past the bound, the oldest go first."""

    file: Path
    usable: bool = True

    def get(self, keys: Mapping[str, bytes]) -> dict[str, bytes]:
        found = {}
        with self._guarded(), closing(self._open()) as cache:
            query = "SELECT CAST(vector AS BLOB) FROM vectors WHERE key = ? AND vector NOT NULL"
            for name, key in keys.items():
                for (stored,) in cache.execute(query, [key]):
                    if stored == _sealed(key, stored[:-4]):
                        found[name] = stored[:-4]
        return found

    def put(self, vectors: Mapping[bytes, bytes]) -> None:
        if not self.usable:
            return
        with self._guarded(), closing(self._open()) as cache, cache:
            rows = [(key, _sealed(key, vector)) for key, vector in vectors.items()]
            cache.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
            newest = "SELECT max(rowid) FROM vectors"
            cache.execute(f"DELETE FROM vectors WHERE rowid <= ({newest}) - ?", [KEPT_VECTORS])

    def _open(self) -> sqlite3.Connection:
        self.file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        cache = sqlite3.connect(self.file, timeout=60)
        cache.execute("PRAGMA synchronous = OFF")
        cache.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
        return cache

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGED:
                with suppress(OSError):
                    self.file.unlink()
                    return
            self.usable = False
            log.warning(
                f"{self.file}: cannot be used as a cache ({error}), so the next run will encode "
                "again. Check its permissions and the free space."
            )


def _sealed(key: bytes, vector: bytes) -> bytes:
    return vector + crc32(key + vector).to_bytes(4)
