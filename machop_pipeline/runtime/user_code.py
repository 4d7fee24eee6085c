"""Finds the functions that a user names in machop.yaml."""

from __future__ import annotations

import importlib
import runpy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from machop_pipeline.runtime.errors import InputError


def function_file(name: str, root: Path) -> Path | None:
    """The project's file that holds the function, or None if it is an installed module's."""
    source = name.rpartition(":")[0]
    if source.endswith(".py"):
        return root / source
    path = root / f"{source.replace('.', '/')}.py"
    return path if path.is_file() else None


def load_function(name: str, root: Path) -> Callable[..., Any]:
    """`name` is file.py:function or module:function. A file is read afresh on every call."""
    source, _, attribute = name.rpartition(":")
    path = function_file(name, root)
    with user_code(name):
        names = runpy.run_path(str(path)) if path else vars(importlib.import_module(source))
    if not callable(names.get(attribute)):
        raise InputError(f"{name}: {source} has no function {attribute!r}. Check the name.")
    return names[attribute]


@contextmanager
def user_code(place: str) -> Iterator[None]:
    """Reports a failure in the user's own code as bad input."""
    try:
        yield
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise InputError(
            f"{place}: failed with {cause}. Fix the function or its name in the settings."
        ) from error
