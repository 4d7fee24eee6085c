"""Finds the collection that holds the resumes, and which of its fields may count."""

from __future__ import annotations

import logging
import re
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from machop_pipeline.processing.lines import fold, split_lines
from machop_pipeline.processing.resumes.draft import SECTIONS, Draft
from machop_pipeline.processing.resumes.identity import name_in
from machop_pipeline.processing.resumes.vocabulary import CONTACT_KEY, NAME_KEY, section_named
from machop_pipeline.reading.cells import flatten, to_json
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.records import Collection, Record, Sides
from machop_pipeline.runtime.settings import ResumeSettings

log = logging.getLogger(__name__)

_DOCUMENT_KEY = re.compile(r"(\w+ )?(resume|cv|text|content|body|html)( (text|str|html|content))?")
_DOCUMENT_LETTERS = 200
_SAMPLE = 50
_RESUME_SIGNS = re.compile(
    r"\b(?:resumes?|cvs?|curriculum|candidates?|applicants?|basics|(?:first|last|full) name"
    r"|e ?mail|phone|(?:work|employment) (?:history|experience))\b"
)
_POSTING_SIGNS = re.compile(
    r"\b(?:jobs?|postings?|vacanc\w+|openings?|requi\w+|responsibilities|benefits|salary|we)\b"
)
_CAREER = re.compile(r"(?i)\b(?:19|20)\d\d ?(?:[–—-]|to) ?(?:\w+\.? )?(?:(?:19|20)\d\d|pre[sz]ent)")


def holds_resumes(collection: Collection) -> bool:
    """Whether `parse_resumes` made this collection."""
    first = collection.take([0]).records()[0] if collection.nested and len(collection) else {}
    return tuple(first) == SECTIONS


def resume_sides(sides: Sides, settings: ResumeSettings) -> set[str]:
    if not settings.enabled:
        return set()
    if settings.side != "auto":
        if settings.side == "right" and sides.single:
            raise InputError("processors.resumes.side: there is no right collection. Write left.")
        return {"left", "right"} if settings.side == "both" else {settings.side}
    if sides.right is None:
        raise InputError(
            f"{sides.left.name}: matching jobs to resumes takes two collections. Give both, "
            "or set processors.resumes.side to left if this one holds resumes."
        )
    return {"left" if _resume_signs(sides.left) > _resume_signs(sides.right) else "right"}


def _resume_signs(collection: Collection) -> float:
    keys = " , ".join(map(fold, collection.attributes.column_names))
    signs = bool(_RESUME_SIGNS.search(keys)) - bool(_POSTING_SIGNS.search(keys))
    table = collection.attributes
    signs += any(
        NAME_KEY.fullmatch(fold(name)) and _holds_names(table[name]) for name in table.column_names
    )
    sample = table.take(pc.sort_indices(collection.ids)[:_SAMPLE]).to_pylist()
    total = 0
    for record in sample:
        text = "\n".join(filter(None, record.values()))
        labels = [(line.labelled() or ("", ""))[0] for line in split_lines(text)]
        total += bool(_CAREER.search(text)) + ("@" in text[:300])
        total += any(NAME_KEY.fullmatch(label) or label == "education" for label in labels)
        total -= min(len(set(_POSTING_SIGNS.findall(text.lower()))), 3)
    return signs + total / len(sample)


def _holds_names(column: pa.ChunkedArray) -> bool:
    values = column.drop_null()[: 10 * _SAMPLE].to_pylist()
    names = {text for text in values if " " in text and len(text) < 80 and name_in(text)}
    return len(names) > 0.7 * len(values)


def parse_resumes(collection: Collection, settings: ResumeSettings) -> Collection:
    """Only fields known to tell of a career are kept, so a new column cannot leak a name."""
    table = collection.attributes
    long = {
        fold(name.rpartition(".")[2])
        for name in table.column_names
        if (pc.mean(pc.utf8_length(table[name])).as_py() or 0) >= _DOCUMENT_LETTERS
        or table.num_columns == 1
    }
    of_names = {fold(name) for name in table.column_names if _holds_names(table[name])}
    keep = set(map(fold, settings.keep))
    unknown: set[str] = set()

    def add(draft: Draft, fields: Record, *, is_personal: bool) -> None:
        for name, value in sorted(fields.items()):
            key = fold(name)
            section = section_named(key)
            if NAME_KEY.fullmatch(key) or CONTACT_KEY.fullmatch(key):
                draft.add_personal(key, value)
            elif section in SECTIONS:
                draft.add_field(section, value)
            elif key in keep:
                draft.add_field("other", [name, value] if value else None)
            elif section == "references" or key in ("schema", "meta"):
                continue
            elif isinstance(value, dict):
                add(draft, value, is_personal=is_personal or section == "personal")
            elif is_personal or section == "personal" or key in ("location", "city", "country"):
                draft.add_personal(key, value)
            elif isinstance(value, str) and (key in long or _DOCUMENT_KEY.fullmatch(key)):
                draft.add_document(value)
            elif value:
                unknown.add(name)
                if key in of_names:
                    draft.add_personal("name", value)

    resumes = []
    for id, record in zip(collection.ids.to_pylist(), collection.records(), strict=True):
        add(draft := Draft(id), record, is_personal=False)
        resumes.append(draft.finish())
    remedy = "List those that tell of a career under processors.resumes.keep."
    if not any(value for resume in resumes for value in resume.values()):
        raise InputError(
            f"{collection.name}: no education, experience, skills or resume text was found "
            f"among its fields ({', '.join(table.column_names)}). {remedy}"
        )
    if unknown:
        log.warning(
            "%s: left out fields that may identify a person: %s. %s",
            *(collection.name, ", ".join(sorted(unknown)), remedy),
        )
    attributes, _ = flatten(resumes)
    order = sorted(attributes.column_names, key=lambda n: (SECTIONS.index(n.split(".")[0]), n))
    return replace(collection, attributes=attributes.select(order), nested=to_json(resumes))
