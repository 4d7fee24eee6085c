"""One vector a record, from passages spread over all of its text."""

from __future__ import annotations

import re

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from machop_pipeline.runtime.encoders import SentenceEncoder
from machop_pipeline.runtime.records import Collection

_PASSAGE = re.compile(r"\S.{0,298}(?:(?= )|$)|\S{1,120}")
_TITLE = re.compile(r"(^|[\s_])(title|name|label|headline)$", re.IGNORECASE)
_TITLE_SHARE = 0.35


def record_texts(records: Collection) -> list[tuple[str, str]]:
    """Each record's title, where a column is named like one, and the rest of its text."""
    table = records.attributes
    names = sorted(table.column_names, key=str.casefold)
    title = max(filter(_TITLE.search, names), key=lambda n: len(table[n].unique()), default=None)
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
        parts += [(row, p, (1 - _TITLE_SHARE) * len(p) / length) for p in passages]
        if title:
            parts.append((row, title, _TITLE_SHARE))
    rows, passages_read, weights = zip(*parts, strict=True)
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
