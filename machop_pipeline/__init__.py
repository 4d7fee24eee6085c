"""Machop: an entity matcher that needs no labels and gets better with each one."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from machop_pipeline.runtime.errors import InputError

if TYPE_CHECKING:
    from machop_pipeline.api import Lookup, MatchResult, explain, match, score

__all__ = ["InputError", "Lookup", "MatchResult", "explain", "match", "score"]


def __getattr__(name: str) -> Any:
    # Lazy, so that `machop --help` loads no numerical library.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from machop_pipeline import api

    return getattr(api, name)
