"""Groups the lines of a section into one entry for each job or degree."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from machop_pipeline.processing.lines import Line
from machop_pipeline.processing.resumes.vocabulary import DEGREE, OCCUPATION, SCHOOL
from machop_pipeline.runtime.records import Record

FIELDS = {
    "experience": ("title", "company", "dates", "details"),
    "education": ("degree", "school", "dates", "details"),
}
_MONTH = r"(?:(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?,? |\d\d?[./])"
_DATE = rf"\b{_MONTH}?(?:19|20)\d\d(?:-[01]\d\b){{0,2}}\b"
_RANGE = rf"{_DATE} ?(?:[–—-]|to|and|until) ?(?:{_DATE}|present|current|now|today)"
_DATES = re.compile(
    rf"\(?(?:(?:from|between|during) )?({_RANGE}|since {_DATE}|{_DATE}(?=\W*$))\)?", re.IGNORECASE
)
_PARTS = re.compile(r" ?[|,;] | [–—-] | at | @ ")
_DURATION = re.compile(r"(?:\d+ (?:years?|months?|yrs?|mos?) ?)+")
_HEAD_WORDS = 16


@dataclass
class _Entry:
    head: list[str] = field(default_factory=list)
    dates: str | None = None
    details: list[str] = field(default_factory=list)


def entries(section: str, lines: list[Line]) -> list[Record]:
    roles = [OCCUPATION] if section == "experience" else [DEGREE, SCHOOL]
    found: list[_Entry] = []
    for line in lines:
        if found and found[-1].dates and _DURATION.fullmatch(line.text):
            continue
        dated = _DATES.search(line.text)
        text = _DATES.sub("", line.text, 1).strip(" ,:|–—-.") if dated else line.text
        last = found[-1] if found else None
        is_short = len(text.split()) <= _HEAD_WORDS and not (last and text.endswith("."))
        # An item below a job's line is one of its details, whatever years it names.
        may_head = not line.is_item or (lines[0].is_item and dated and len(dated[1]) > 4)
        is_dated = bool(dated and may_head)
        named = [role for role in roles if role.search(text)]
        if last is None:
            starts = True
        elif is_dated:
            starts = last.dates is not None
        elif line.is_item or not is_short:
            starts = False
        else:
            repeats = any(role.search(" ".join(last.head)) for role in named)
            starts = repeats or bool(last.details and last.dates and (named or " " in text))
        if starts:
            found.append(_Entry())
        entry = found[-1]
        if dated and (is_dated or starts):
            entry.dates = dated[1]
        else:
            text = line.text
        is_head = is_short and not entry.details and (starts or is_dated or not line.is_item)
        (entry.head if is_head else entry.details).extend(filter(None, [text]))
    return [_record(section, entry, roles) for entry in found]


def _record(section: str, entry: _Entry, roles: list[re.Pattern[str]]) -> Record:
    parts = [part for line in entry.head for part in _PARTS.split(line) if part]
    if section == "education" and parts and SCHOOL.search(parts[0]):
        parts[:1] = re.split(
            r"(?<=^[A-Z]{2}) |(?<=^PhD) |(?<=^[BM]Sc) | from ", parts[0], maxsplit=1
        )
    chosen: list[str | None] = [None, None]
    for place, role in enumerate(roles):
        if part := next((part for part in parts if role.search(part)), None):
            chosen[place] = parts.pop(parts.index(part))
    chosen = [part or (parts.pop(0) if parts else None) for part in chosen]
    details = "\n".join(filter(None, [", ".join(parts), *entry.details]))
    values = zip(FIELDS[section], [*chosen, entry.dates, details], strict=True)
    return {name: value for name, value in values if value}
