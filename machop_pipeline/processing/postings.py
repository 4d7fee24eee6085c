"""Gives job postings plain text and a `title`, whatever their file called it."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from machop_pipeline.processing.lines import each_line, fold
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
    for column in sorted(columns.values(), key=lambda c: -c.nbytes)[:2]:
        untitled = titles.is_null()
        found = (_title_in(text.as_py()) for text in column.filter(untitled))
        titles = pc.replace_with_mask(titles, untitled, pa.array(found, titles.type))
    return replace(postings, attributes=pa.table({"title": titles} | columns | {"title": titles}))


def _plain(texts: pa.Array) -> pa.Array:
    return pa.array((without_markup(text.as_py()) for text in texts), pa.string())


def _title_in(text: str | None) -> str | None:
    """What follows the label `Job title`, or else the start of the first line."""
    lines = list(islice(each_line(text or ""), 5))
    for line, following in zip(lines, [*lines[1:], None], strict=False):
        label, rest = line.labelled() or ("", "")
        if re.fullmatch("|".join(_TITLE_NAMES[:2]), label) and (rest or following):
            return rest or (following.text if following else None)
    return " ".join(lines[0].text.split()[:_TITLE_WORDS]) if lines else None
