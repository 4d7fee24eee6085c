"""Compiles a loop with Numba, and keeps the machine code between runs where that is possible.

With Numba's own `cache=True`, an import fails where no folder can be written, a damaged entry
fails every later run, and an entry outlives a change to a helper that another file holds.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from zlib import crc32

from numba import njit
from numba.core.caching import FunctionCache, IndexDataCacheFile


def compiled(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """It releases the GIL."""
    dispatcher = njit(nogil=True, **options)(function)
    with suppress(RuntimeError):  # no folder can be written
        dispatcher._cache = _Cache(function)
    return dispatcher


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = sorted(_checksums(function.__module__))
        self._cache_file = IndexDataCacheFile(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # a cut-off file, or one that names a class that has since moved
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk
            super().save_overload(sig, data)


@cache
def _checksums(module: str) -> frozenset[int]:
    """Of a module's source, and of each that it takes compiled functions from."""
    names = vars(sys.modules[module])
    held = (value for value in names.values() if type(value).__module__.startswith("numba."))
    homes = {value.__module__ for value in held if hasattr(value, "__wrapped__")} - {module}
    return frozenset([crc32(Path(names["__file__"]).read_bytes())]).union(*map(_checksums, homes))
