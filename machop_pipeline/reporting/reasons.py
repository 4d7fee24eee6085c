"""Puts the light matcher's contributions into a few plain reasons."""

from __future__ import annotations

import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from machop_pipeline.matchers.contributions import BASE, LEARNED
from machop_pipeline.matchers.features import COLUMN_PREFIX
from machop_pipeline.processing.corpus import Corpus
from machop_pipeline.processing.tokens import fold
from machop_pipeline.reporting.side_by_side import shorten
from machop_pipeline.runtime.records import Record

RIVALS, TRANSFORMER = "rivals", "transformer"
MOST_REASONS = 7
_NEGLIGIBLE = 0.05
_NAMED_WORDS = 5
_WORD = re.compile(r"\w+(?:[-./]\w+)*")

# The first pattern that a feature's name holds gives its reason.
_KINDS = {
    TRANSFORMER: "The transformer's reading",
    RIVALS: "Other candidates",
    LEARNED: "Your labels",
    "encoder_|meaning": "Meaning",
    "codes": "Codes",
    "numbers|amount": "Numbers",
    "missing|_found": "Words that differ",
    "^title_": "Titles",
    "^columns_": "Field by field",
    "words_|grams_|terms": "Shared words",
    "": "Overall likeness",
}
_BY_ABSENCE = {
    ("Words that differ", True): "Few words differ",
    ("Shared words", False): "Few shared words",
}
_MEANS = {
    "The transformer's reading": "of both records, word by word",
    "Other candidates": "how this pair compares with the other partners of its two records",
    "Your labels": "what pairs like this one were labelled",
    "Meaning": "how close the texts are in sense, whatever their words",
    "Titles": "how alike the names or titles are spelt",
    "Overall likeness": "all the evidence taken together",
}


class Reason(NamedTuple):
    name: str
    detail: str
    weight: float  # in log-odds; above 0 speaks for a match


def reasons_for(
    parts: Mapping[str, float], left: Record, right: Record, corpus: Corpus
) -> list[Reason]:
    """Strongest first. `left` and `right` are the flat records."""
    details = _MEANS | _word_details(left, right, corpus)
    weights: dict[str, float] = defaultdict(float)
    columns = {"|".join(names): names for names in corpus.column_names}
    details["Field by field"] = _agreement(left, right, corpus.column_names)
    for feature, weight in parts.items():
        if feature.startswith(COLUMN_PREFIX):
            names = columns.get(feature.removeprefix(COLUMN_PREFIX).rpartition(":")[0])
            name = f"Field {' / '.join(dict.fromkeys(names))}" if names else "Field by field"
            if names:
                details[name] = _comparison(left.get(names[0]), right.get(names[1]))
        else:
            name = next(kind for pattern, kind in _KINDS.items() if re.search(pattern, feature))
        if feature != BASE:
            weights[name] += weight
    ranked = sorted(weights, key=lambda name: -abs(weights[name]))[:MOST_REASONS]
    return [
        Reason(_BY_ABSENCE.get((name, weights[name] > 0), name), details[name], weights[name])
        for name in ranked
        if abs(weights[name]) >= _NEGLIGIBLE
    ]


def _comparison(one: str | None, other: str | None) -> str:
    if not (one and other):
        return f"empty on {'the right' if one else 'the left' if other else 'both sides'}"
    if one.casefold() == other.casefold():
        return f"the same: {shorten(one, 60)}"
    return (
        f"“{shorten(' '.join(one.split()), 40)}” against “{shorten(' '.join(other.split()), 40)}”"
    )


def _agreement(left: Record, right: Record, aligned: list[list[str]]) -> str:
    filled = [(a, left[a], right[b]) for a, b in aligned if left.get(a) and right.get(b)]
    equal = [name for name, one, other in filled if one.casefold() == other.casefold()]
    unequal = [name for name, _, _ in filled if name not in equal]
    return _listed({"equal": equal, "not equal": unequal}) or "no field is filled on both sides"


def _word_details(left: Record, right: Record, corpus: Corpus) -> dict[str, str]:
    one, other = _words(left, corpus), _words(right, corpus)

    def compared(wanted: Callable[[str], bool], *, shared: bool = True, apart: bool = True) -> str:
        groups = {
            "in both": [one[key] for key in one if shared and key in other],
            "left only": [one[key] for key in one if apart and key not in other],
            "right only": [other[key] for key in other if apart and key not in one],
        }
        return _listed({name: filter(wanted, words) for name, words in groups.items()}) or "none"

    def has_digit(word: str) -> bool:
        return any(map(str.isdigit, word))

    return {
        "Shared words": compared(lambda word: len(word) > 1, apart=False),
        "Words that differ": compared(bool, shared=False),
        "Codes": compared(lambda word: has_digit(word) and len(word) > 3 and "." not in word),
        "Numbers": compared(lambda word: has_digit(word) and not any(map(str.isalpha, word))),
    }


def _words(record: Record, corpus: Corpus) -> dict[str, str]:
    """Each word as matching sees it and as it was typed, rarest first."""
    typed = _WORD.findall(" ".join(filter(None, record.values())))
    folded = fold(pa.array(typed, pa.string())).to_pylist()
    words = {re.sub(r"[-/]", "", key): word for key, word in zip(folded, typed, strict=True)}
    hashes = {key: zlib.crc32(key.encode()) for key in words}
    known = np.flatnonzero(np.isin(corpus.word_hashes, list(hashes.values())))
    place = dict(zip(corpus.word_hashes[known].tolist(), known.tolist(), strict=True))
    return {key: words[key] for key in sorted(words, key=lambda key: place.get(hashes[key], -1))}


def _listed(groups: Mapping[str, Iterable[str]]) -> str:
    lists = {name: [shorten(word, 30) for word in words] for name, words in groups.items()}
    return "; ".join(
        f"{name}: {', '.join(words[:_NAMED_WORDS])}{' …' * (len(words) > _NAMED_WORDS)}"
        for name, words in lists.items()
        if words
    )
