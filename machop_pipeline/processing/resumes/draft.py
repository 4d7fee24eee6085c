"""Sorts one resume's text and fields into sections, apart from what identifies the person."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from machop_pipeline.processing.lines import Line, fold, split_lines, unwrapped
from machop_pipeline.processing.resumes.entries import FIELDS, entries
from machop_pipeline.processing.resumes.identity import (
    CONTACT,
    SEPARATOR,
    Identity,
    is_honorific,
    mailboxes,
    name_in,
    names_introduced,
    names_spelled,
)
from machop_pipeline.processing.resumes.vocabulary import (
    CONTACT_KEY,
    NAME_KEY,
    OCCUPATION,
    section_named,
)
from machop_pipeline.runtime.records import Record

SECTIONS = ("title", "summary", "education", "experience", "skills", "other")
_TOP_LINES = 12
_PROSE_WORDS = 8
_PAGE_NUMBER = re.compile(r"(?i)\W*(?:page \d+|(?:page )?\d\d? ?(?:/|of) ?\d\d?)\W*")
_ONE_WORD_JOB = re.compile(r"\w+,(?= .*(?:19|20)\d\d)")
_ENTRY_KEYS = (
    re.compile(r"(job )?title|position|role|degree|study type|area|major|field( of study)?"),
    re.compile(r"(company|school)( name)?|name|employer|organi[sz]ation|institution|university"),
    re.compile(r"(start|end)( date| year)?|dates?|from|to|years?|duration|period"),
)


class Draft:
    def __init__(self, id: str) -> None:
        self._id = id
        self._names: list[str] = []
        self._details: list[str] = []
        self._texts: list[str] = []
        self._lines: dict[str, list[Line]] = defaultdict(list)
        self._entries: dict[str, list[Record]] = defaultdict(list)

    def add_personal(self, key: str, value: Any) -> None:
        """A field that is left out, and whose value may recur elsewhere."""
        texts = list(_texts_in(value, everything=True))
        (self._names if NAME_KEY.fullmatch(key) else self._details).extend(texts)

    def add_field(self, section: str, value: Any) -> None:
        for item in value if isinstance(value, list) else [value]:
            if section in FIELDS and isinstance(item, dict):
                self._entries[section].append(_entry(section, item))
            elif isinstance(item, str) and _is_whole_resume(item):
                self.add_document(item)
            elif not is_honorific(text := "\n".join(_texts_in(item))):
                self._texts.append(text)
                self._lines[section] += split_lines(text)

    def add_document(self, text: str) -> None:
        lines = split_lines(_fields_apart(text))
        self._texts.append("\n".join(line.text for line in lines))
        if len(lines) == 1 and " " in (name := name_in(lines[0].text) or ""):
            self._names += [name] * (name != lines[0].text)
        top = _top_of(lines) if len(lines) > 1 else 0
        section, is_under_heading = "personal", False
        for number, line in enumerate(lines):
            if number == top and section == "personal" and not is_under_heading:
                section = "summary"
            label, rest = line.labelled() or ("", "")
            named = section_named(label)
            if rest and (NAME_KEY.fullmatch(label) or CONTACT_KEY.fullmatch(label)):
                self._add_labelled(label, rest, section)
            elif named and not rest and (not line.is_item or line.text.endswith(":")):
                section, is_under_heading = named, True
            elif named and rest and (not is_under_heading or section == "personal"):
                section = section if named == "title" else named
                self._lines[named].append(Line(rest))
            elif named == "skills" and rest:
                self._lines[named].append(Line(rest) if section != named else line)
            else:
                self._lines[section].append(line)

    def _add_labelled(self, label: str, rest: str, section: str) -> None:
        if not NAME_KEY.fullmatch(label):
            self._details.append(rest)
        elif section == "personal" or not self._names:
            self._names.append(name_in(rest) or SEPARATOR.split(rest)[0])
        if after := rest.partition(". ")[2]:
            self._lines["personal"].append(Line(after))

    def finish(self) -> Record:
        identity = self._identity()
        lines = {
            section: _anonymous(self._lines[section], section, identity) for section in SECTIONS
        }
        for part in self._telling_parts(identity):
            is_title = len(part.split()) < _PROSE_WORDS and part[-1] != "." and not lines["title"]
            lines["title" if is_title else "summary"].append(Line(part))
        record: Record = {s: "\n".join(line.text for line in lines[s]) or None for s in SECTIONS}
        for section in FIELDS:
            given = (
                {
                    key: text
                    for key, value in entry.items()
                    if (text := _without(identity, value, is_title=key == "title"))
                }
                for entry in self._entries[section]
            )
            record[section] = [*filter(None, given), *entries(section, lines[section])]
        record["skills"] = [line.text for line in lines["skills"]]
        titles = (job["title"] for job in record["experience"] if "title" in job)
        record["title"] = record["title"] or next(titles, None)
        return record

    def _identity(self) -> Identity:
        """A guess is made only for want of something surer, since a wrong one removes words."""
        if self._names:
            return Identity(self._names, self._details)
        text = "\n".join(self._texts)
        top = [name for line in self._lines["personal"] if (name := name_in(line.text))]
        names = top[: 1 if top and " " in top[0] else 2]  # a narrow column breaks a name in two
        names += names_spelled(text, mailboxes("\n".join([text, *self._details])))
        return Identity(
            names or names_introduced(text) or names_spelled(text, [self._id]), self._details
        )

    def _telling_parts(self, identity: Identity) -> Iterator[str]:
        """Of the lines around the name, only a job title or a sentence is known to be harmless."""
        for line in unwrapped(self._lines["personal"]):
            for part in re.split(r"[|·]|(?<=\.) (?=[A-Z])", identity.removed_from(line.text)):
                words = (part := part.strip()).split()
                is_long = len(words) >= _PROSE_WORDS or part.endswith(".")
                if is_long and sum(map(str.islower, words)) > len(words) / 3:
                    yield part
                else:
                    yield from filter(OCCUPATION.search, SEPARATOR.split(part))


def _top_of(lines: list[Line]) -> int:
    """How many lines stand above the resume proper."""
    top = lines[:_TOP_LINES]
    for number, line in enumerate(top):
        label, _ = line.labelled() or ("", "")
        if section_named(label) not in (None, "title") and (":" in line.text or not line.is_item):
            return number
    contacts = [number for number, line in enumerate(top) if CONTACT.search(line.text)]
    name = name_in(top[0].text) or ""
    return contacts[-1] + 1 if contacts else int(" " in name or not name.isascii())


def _is_whole_resume(text: str) -> bool:
    """For a column with a section's name, such as `profile`, that holds more than that."""
    labels = (line.labelled() for line in split_lines(text))
    return len({section_named(label[0]) for label in labels if label and not label[1]} - {None}) > 1


def _anonymous(lines: list[Line], section: str, identity: Identity) -> list[Line]:
    kept = []
    for line in unwrapped(lines):
        text = identity.removed_from(line.text, may_be_a_word=section in ("skills", "title"))
        job = _ONE_WORD_JOB.match(line.text) if section == "experience" else None
        if job and not line.is_item and not identity.removed_from(job[0]):
            text = f"{job[0]} {identity.removed_from(line.text[job.end() + 1 :])}"
        is_footer = "|" in line.text and not line.is_item and CONTACT.search(line.text)
        if re.search(r"\w", text) and not is_footer and not _PAGE_NUMBER.fullmatch(text):
            kept.append(replace(line, text=text))
    return kept


def _fields_apart(text: str) -> str:
    """Puts each field of `Name: Ann, Skills: SQL` on a line of its own."""

    def apart(found: re.Match[str]) -> str:
        label = fold(found[1])
        is_field = section_named(label) or NAME_KEY.fullmatch(label) or CONTACT_KEY.fullmatch(label)
        return f"\n{found[1]}:" if is_field else found[0]

    return re.sub(r"(?:[,;|]|(?<=[a-z]\.)) +([A-Z][\w-]+(?: \w+){0,2}):", apart, text)


def _without(identity: Identity, text: str, *, is_title: bool) -> str:
    lines = (identity.removed_from(line.text, may_be_a_word=is_title) for line in split_lines(text))
    return "\n".join(filter(None, lines))


def _entry(section: str, fields: Record) -> Record:
    parts: list[list[str]] = [[] for _ in FIELDS[section]]
    for key, value in fields.items():
        place = next((n for n, keys in enumerate(_ENTRY_KEYS) if keys.fullmatch(fold(key))), -1)
        parts[place] += _texts_in({key: value})
    joined = zip(FIELDS[section], (", ", ", ", " to ", "\n"), parts, strict=True)
    return {name: separator.join(texts) for name, separator, texts in joined}


def _texts_in(value: Any, *, everything: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            if everything or not CONTACT_KEY.fullmatch(fold(key)):
                yield from _texts_in(inner, everything=everything)
    elif isinstance(value, list):
        for inner in value:
            yield from _texts_in(inner, everything=everything)
    elif value:
        yield value
