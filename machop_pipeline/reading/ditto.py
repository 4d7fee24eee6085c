"""Reads labelled pairs in Ditto's format: left, right and label on a line, between tabs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from machop_pipeline.reading.cells import flatten
from machop_pipeline.reading.documents import split_lines
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.files import read_text
from machop_pipeline.runtime.records import Collection, Record, Sides

_ATTRIBUTE = re.compile(r"(?:^| )COL (.+?) VAL(?= |$)")


def read_ditto(files: Sequence[Path]) -> tuple[Sides, pa.Table]:
    """The distinct records of each side, and left_id, right_id, label."""
    lines = [cells for file in files for cells in _lines(file)]
    if not lines:
        raise InputError(f"{files[0]} holds no pairs. Give a file with at least one.")
    *texts, labels = (pa.array(column, pa.string()) for column in zip(*lines, strict=True))
    left, right = (side.dictionary_encode() for side in texts)
    name = str(files[0].parent)
    pairs = {
        "left_id": left.indices.cast(pa.string()),
        "right_id": right.indices.cast(pa.string()),
        "label": labels.cast(pa.int8()),
    }
    return Sides(*(_collection(name, side.dictionary) for side in (left, right))), pa.table(pairs)


def _lines(file: Path) -> list[tuple[str, str, str]]:
    found = []
    for number, line in enumerate(split_lines(read_text(file)), 1):
        if not line.strip():
            continue
        cells = [cell.strip() for cell in line.rstrip().split("\t")]
        if len(cells) != 3 or cells[2] not in ("0", "1"):
            raise InputError(
                f"{file}, line {number}: is not a labelled pair. "
                "Write the left record, a tab, the right record, a tab, and 1 or 0."
            )
        found.append((cells[0], cells[1], cells[2]))
    return found


def _collection(name: str, texts: pa.Array) -> Collection:
    attributes, _ = flatten([_record(text) for text in texts.to_pylist()])
    return Collection(name, pa.array(np.arange(len(texts))).cast(pa.string()), attributes)


def _record(text: str) -> Record:
    before, *parts = (part.strip() for part in _ATTRIBUTE.split(text))
    unnamed = {"text": before} if before or not parts else {}
    return unnamed | dict(zip(parts[::2], parts[1::2], strict=True))
