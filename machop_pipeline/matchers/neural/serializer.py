"""Writes a record as [COL] name [VAL] value, at every level of nesting.

A marker is an object and never a string, so no text in the data can pass for one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from enum import IntEnum
from typing import Any

from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.records import Record
from machop_pipeline.runtime.user_code import user_code


class Marker(IntEnum):
    COL = 1
    VAL = 2


Piece = Marker | str
Serializer = Callable[[Record], Record | str]


def serialize(record: Record, custom: Serializer | None = None) -> dict[str, list[Piece]]:
    """The pieces of each top-level attribute that holds something.

    `custom` is the user's own serializer. It gives a text, or a record to write in its place.
    """
    written: Any = record
    if custom:
        with user_code("the serializer"):
            written = custom(dict(record))
        if not isinstance(written, str | Mapping):
            kind = type(written).__name__
            raise InputError(f"the serializer: returned {kind}. Return a text or a dictionary.")
    attributes = {"text": written} if isinstance(written, str) else written
    every = {str(name): list(_pieces({name: value})) for name, value in attributes.items()}
    return {name: pieces for name, pieces in every.items() if pieces}


def _pieces(value: Any) -> Iterator[Piece]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            if inner := list(_pieces(item)):
                yield from (Marker.COL, str(name).replace("_", " "), Marker.VAL, *inner)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _pieces(item)
    elif value is not None and (text := " ".join(str(value).split())):
        yield text
