"""Finds a collection's long text and splits it into sentences, each with its heading's topic."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import pyarrow.compute as pc

from machop_pipeline.injection.topics import Rules
from machop_pipeline.processing.lines import Line, fold, split_lines, unwrapped
from machop_pipeline.processing.resumes import holds_resumes
from machop_pipeline.reading.collections import attribute_values, find_column
from machop_pipeline.runtime.records import Collection, Sides
from machop_pipeline.runtime.settings import InjectionSettings

LONG_LETTERS = 120
# Scraped lists are often run together, as in `sales.Manage` or `salesManage the`.
_RUN_TOGETHER = re.compile(r"(?<=[a-z]{2}[.!?:])(?=[A-Z][a-z])|(?<=\b[a-z]{4})(?=[A-Z][a-z]+ )")
_LABEL_WORDS = 4
_PARAGRAPH_WORDS = 25
_ONE_LINE_TOPICS = ("time", "location")


@dataclass(frozen=True)
class Sentence:
    text: str
    heading_topic: str | None


def long_attributes(sides: Sides, settings: InjectionSettings) -> list[list[str]]:
    """For each side, the attributes to split. Resumes have their structure already."""
    collections = sides.collections
    for name in settings.attributes:
        if not any(find_column(records.attributes, name) for records in collections):
            attribute_values(sides.left, name, "injection.attributes")
    return [[] if holds_resumes(c) else _long_attributes(c, settings) for c in collections]


def _long_attributes(records: Collection, settings: InjectionSettings) -> list[str]:
    table = records.attributes
    if settings.attributes:
        return [found for name in settings.attributes if (found := find_column(table, name))]
    return [
        name
        for name in sorted(table.column_names, key=str.casefold)
        if name != "title" and (pc.mean(pc.utf8_length(table[name])).as_py() or 0) >= LONG_LETTERS
    ]


def split_sentences(text: str, attribute: str, rules: Rules) -> Iterator[Sentence]:
    """Headings are left out, and the attribute's name counts as the first of them."""
    topic = outer = rules.topic_of_heading(fold(attribute))
    lines = unwrapped(split_lines(_RUN_TOGETHER.sub("\n", text)))
    follows_item = False
    for line, following in zip(lines, [*lines[1:], None], strict=False):
        label, _, rest = line.text.partition(":")
        is_label = not line.is_item and len(label.split()) <= _LABEL_WORDS
        named = rules.topic_of_heading(label) if is_label or line.looks_like_heading else None
        if following and not rest.strip() and _is_heading(line, following, named):
            topic, follows_item = named or outer, False
            if named:
                continue
        elif follows_item and not line.is_item and len(line.text.split()) > _PARAGRAPH_WORDS:
            topic = outer  # nothing else marks the end of a list's section
        # `Location: Leeds` speaks for its own line only.
        here = named if named and rest.strip() else topic
        for sentence in _sentencizer()(line.text).sents:
            if re.search(r"\w", sentence.text):
                yield Sentence(sentence.text.strip(), here)
        topic = outer if topic in _ONE_LINE_TOPICS else topic
        follows_item = line.is_item


def _is_heading(line: Line, following: Line, named: str | None) -> bool:
    words = line.text.split()
    if line.is_item or len(words) > _LABEL_WORDS or re.search(r"[.,\d]", line.text):
        return line.is_marked_heading or (line.looks_like_heading and bool(named))
    # An unmarked one is easily taken for a short requirement, such as `Strong writing skills`.
    is_title = all(word[0].isupper() for word in words if len(word) > 3)
    starts_prose = len(following.text.split()) > _PARAGRAPH_WORDS
    return line.looks_like_heading or following.is_item or is_title and bool(named or starts_prose)


@cache
def _sentencizer() -> Any:
    import spacy

    language = spacy.blank("en")
    language.add_pipe("sentencizer")
    language.max_length = 2**30  # the limit guards a parser's memory, and there is no parser
    return language
