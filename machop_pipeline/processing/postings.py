"""Gives job postings plain text and a `title`, whatever their file called it."""

from __future__ import annotations

import re
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from machop_pipeline.processing.lines import fold, split_lines
from machop_pipeline.processing.spellings import change_where
from machop_pipeline.reading.pages import without_markup
from machop_pipeline.runtime.records import Collection

_TITLE_NAMES = (
    r"(job |business |position |posting )?title",
    r"(job |position |role )name|position|role|vacancy|headline",
    r".* title|name",
)
_TITLE_WORDS = 12


def with_titles(postings: Collection) -> Collection:
    table = postings.attributes
    columns = {
        name: change_where(table[name].combine_chunks(), "</|<br", _plain)
        for name in table.column_names
    }
    named = (
        n for pattern in _TITLE_NAMES for n in sorted(columns) if re.fullmatch(pattern, fold(n))
    )
    source = "title" if "title" in columns else next(named, None)
    titles = columns[source] if source else pa.nulls(len(postings), pa.string())
    if source and source.casefold() == "title":
        del columns[source]
    if titles.null_count:
        for column in sorted(columns.values(), key=lambda c: -c.nbytes)[:2]:
            untitled = pc.if_else(titles.is_null(), column, None).to_pylist()
            titles = pc.coalesce(titles, pa.array(map(_title_in, untitled), pa.string()))
    return replace(postings, attributes=pa.table({"title": titles} | columns | {"title": titles}))


def _plain(texts: pa.Array) -> pa.Array:
    return pa.array(map(without_markup, texts.to_pylist()), pa.string())


def _title_in(text: str | None) -> str | None:
    """What follows the label `Job title`, or else the start of the first line."""
    lines = split_lines(text or "")[:5]
    for line, following in zip(lines, [*lines[1:], None], strict=False):
        label, rest = line.labelled() or ("", "")
        if re.fullmatch("|".join(_TITLE_NAMES[:2]), label) and (rest or following):
            return rest or (following.text if following else None)
    return " ".join(lines[0].text.split()[:_TITLE_WORDS]) if lines else None
