"""One vector a record, from passages spread over all of its text."""

from __future__ import annotations

import re

import numpy as np
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from machop_pipeline.runtime.encoders import SentenceEncoder
from machop_pipeline.runtime.records import Collection

_PASSAGE_LETTERS = 299
_PASSAGE = re.compile(rf"\S.{{0,{_PASSAGE_LETTERS - 1}}}(?:(?= )|$)|\S{{1,120}}")
_TITLE = re.compile(r"(^|[\s_])(title|name|label|headline)$", re.IGNORECASE)
TITLE_SHARE = 0.35


def title_column(records: Collection) -> str | None:
    table = records.attributes
    names = filter(_TITLE.search, sorted(table.column_names, key=str.casefold))
    return max(names, key=lambda name: len(table[name].unique()), default=None)


def letters_read(records: Collection, passages: int) -> float:
    """About how much of a record the encoder reads, on average."""
    columns = records.attributes.columns
    letters = sum(np.asarray(pc.binary_length(column).fill_null(0)) for column in columns)
    return float(np.minimum(letters, passages * _PASSAGE_LETTERS).mean())


def record_texts(records: Collection, rows: ArrayLike) -> list[tuple[str, str]]:
    """Each row's title, where a column is named like one, and the rest of its text."""
    table, title = records.take(rows).attributes, title_column(records)
    names = sorted(table.column_names, key=str.casefold)
    texts = []
    for record in table.select(names).to_pylist():
        head = record.pop(title, None) or ""
        texts.append((head, " ".join(", ".join(filter(None, record.values())).split())))
    return texts


def embed(texts: list[tuple[str, str]], encoder: SentenceEncoder, most: int) -> NDArray[np.float32]:
    """Reads at most `most` passages of a record, from its first to its last. No text gives 0."""
    parts: list[tuple[int, str, float]] = []
    for row, (title, body) in enumerate(texts):
        passages = spread_passages(body, most)
        length = sum(map(len, passages))
        parts += [(row, p, (1 - TITLE_SHARE) * len(p) / length) for p in passages]
        if title:
            parts.append((row, title, TITLE_SHARE))
    rows, passages_read, weights = zip(*parts or [(0, "", 0.0)], strict=True)
    shares = sparse.csr_array((weights, (rows, range(len(rows)))), (len(texts), len(rows)))
    return unit(shares.astype(np.float32) @ encoder.encode(passages_read))


def spread_passages(text: str, most: int) -> list[str]:
    passages = _PASSAGE.findall(text)
    if len(passages) <= most:
        return passages
    if len(passages[-1]) < len(passages[-2]) / 2:  # a stub would leave the end with no weight
        passages[-1] = text[-len(passages[-2]) :].split(" ", 1)[-1]
    return [
        passages[place] for place in np.linspace(0, len(passages) - 1, most).round().astype(int)
    ]


def unit(vectors: NDArray) -> NDArray[np.float32]:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-6)
