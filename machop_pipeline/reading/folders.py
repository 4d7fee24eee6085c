"""Reads a folder of documents as a collection, one record a file."""

from __future__ import annotations

import logging
import unicodedata
from pathlib import Path

import pyarrow as pa

from machop_pipeline.reading.cells import flatten, to_json
from machop_pipeline.reading.documents import read_json_record
from machop_pipeline.reading.pages import READERS, read_page
from machop_pipeline.runtime import limits
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.files import files_in, plain_suffix, read_text
from machop_pipeline.runtime.records import Collection, Record

log = logging.getLogger(__name__)

SHOWN_UNREADABLE = 10
_FORMATS = "PDF, DOCX, HTML, Markdown, text or JSON"


def holds_documents(path: Path) -> bool:
    """A folder, or one document. A text file by itself has a record on each line."""
    return path.is_dir() or plain_suffix(path) in READERS.keys() - {".txt"}


def read_documents(path: Path, name: str) -> Collection:
    """A record's id is its file's path inside the folder."""
    folder, files = (path, files_in(path)) if path.is_dir() else (path.parent, [path])
    records, unreadable = {}, {}
    for file in files:
        id = file.relative_to(folder).as_posix().encode(errors="backslashreplace").decode()
        id = unicodedata.normalize("NFC", id)  # macOS stores accents apart from their letters
        try:
            records[id] = _read_record(file)
        except InputError as error:
            if file == path:
                raise
            unreadable[id] = str(error).removeprefix(str(file)).lstrip(":, ")
    if not records:
        cause = next((f" ({id}: {why})" for id, why in unreadable.items()), "")
        raise InputError(f"{name} holds no readable document{cause}. Give it {_FORMATS} files.")
    for id, why in list(unreadable.items())[:SHOWN_UNREADABLE]:
        log.warning("%s: left out %s: %s", name, id, why)
    if len(unreadable) > SHOWN_UNREADABLE:
        log.warning("%s: left out %d files in all. See the report.", name, len(unreadable))
    attributes, documents = flatten(list(records.values()), lambda _: name)
    return Collection(
        name=name,
        ids=pa.array(records, pa.string()),
        attributes=attributes,
        nested=to_json(documents) if documents else None,
        unreadable=tuple(unreadable.items()),
    )


def _read_record(file: Path) -> Record:
    suffix = plain_suffix(file)
    if suffix == ".json":
        return read_json_record(str(file), read_text(file, limits.DOCUMENT_SIZE))
    if suffix not in READERS:
        raise InputError(f"{file}: is in a format that is not read. Save it as {_FORMATS}.")
    return {"text": read_page(file, suffix)}
