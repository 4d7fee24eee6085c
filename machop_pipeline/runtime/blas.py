"""Keeps matrix products on one thread each, since their last bits depend on how they are split.

The work is spread over the cores by shards, whose bounds depend on the data alone.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

_counting, _limit, _holders = threading.Lock(), ExitStack(), 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so the last thread to leave lifts it."""
    global _holders
    with _counting:
        if not _holders:
            _limit.enter_context(_libraries().limit(limits=1))
        _holders += 1
    try:
        yield
    finally:
        with _counting:
            _holders -= 1
            if not _holders:
                _limit.close()


@cache
def _libraries() -> Any:
    import scipy.special  # noqa: F401  (loads SciPy's own BLAS, beside NumPy's)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
