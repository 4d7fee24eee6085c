"""Replaces each record's long text with one attribute a topic, and drops what has none."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from machop_pipeline.injection.sentences import Sentence, long_attributes, split_sentences
from machop_pipeline.injection.topics import NONE, Classifier, Rules, job_topics, own_topics
from machop_pipeline.reading.cells import blank_to_null
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.records import Collection, Sides
from machop_pipeline.runtime.settings import InjectionSettings

UNSORTED = "text"
# With less, the topics miss the record's language or style, and the rest of its text is kept.
MIN_SHARE_PLACED = 0.25


@dataclass(frozen=True)
class Injected:
    sides: Sides
    share_dropped: float  # of the long text's characters, those that have no topic
    sentences: dict[str, int]


def inject(
    sides: Sides,
    settings: InjectionSettings,
    model: Classifier | None = None,
    rows: Sequence[ArrayLike | None] | None = None,
) -> Injected:
    """`rows` limits the work on each side. Other records keep their long text under `text`."""
    if settings.classifier == "none":
        return Injected(sides, 0.0, {})
    if settings.classifier == "learned" and model is None:
        raise InputError("injection: the learned topic classifier is missing. Train it first.")
    for name, topic in own_topics(settings).items():
        is_built_in = settings.job_topics and name in job_topics()
        if model is None and topic.examples and not (topic.keywords or is_built_in):
            raise InputError(
                f"injection.topics: {name!r} has no keywords, and rules read no examples. "
                "Give it some, or set injection.classifier to learned."
            )
    sorter = _Sorter(settings, model)
    collections = [
        sorter.structured(records, names, chosen) if names else records
        for records, names, chosen in zip(
            (sides.left, sides.partner), long_attributes(sides, settings), rows or (None, None),
            strict=False,
        )
    ]  # fmt: skip
    dropped = sorter.letters[NONE] / max(sorter.letters.total(), 1)
    return Injected(Sides(*collections), dropped, dict(sorter.sentences))


def _as_lines(columns: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    """Each row's filled values, one a line."""
    return reduce(
        lambda one, other: pc.coalesce(pc.binary_join_element_wise(one, other, "\n"), one, other),
        map(blank_to_null, columns),
    )


class _Sorter:
    def __init__(self, settings: InjectionSettings, model: Classifier | None) -> None:
        self.rules = Rules(settings)
        self.classifier = model or self.rules
        self.left_out = settings.leave_out
        if unknown := set(self.left_out) - {*self.rules.topics, *job_topics()}:
            raise InputError(
                f"injection.leave_out: there is no topic {min(unknown)!r}. "
                f"Choose from: {', '.join(self.rules.topics)}."
            )
        self.trusts_headings = settings.headings
        self.sentences: Counter[str] = Counter()
        self.letters: Counter[str] = Counter()

    def structured(
        self, records: Collection, names: list[str], rows: ArrayLike | None
    ) -> Collection:
        long = records.attributes.select(names)
        chosen = np.arange(len(records)) if rows is None else np.unique(np.asarray(rows, np.int64))
        split = [
            [
                sentence
                for name, text in texts.items()
                for sentence in split_sentences(text or "", name, self.rules)
            ]
            for texts in long.take(chosen).to_pylist()
        ]
        topic_of = self._topics({sentence for found in split for sentence in found})
        structures = [self._grouped(found, topic_of) for found in split]
        places = np.full(len(records), -1)
        places[chosen] = [place if found else -1 for place, found in enumerate(structures)]
        table = records.attributes.drop_columns(names)
        columns = {name: table[name] for name in table.column_names}
        if "title" in columns:  # under the name that it had in the file, it would be read twice
            title = columns["title"]
            columns = {n: c for n, c in columns.items() if n == "title" or not c.equals(title)}
        for topic in dict.fromkeys([*self.rules.topics, UNSORTED]):
            if topic in self.left_out:
                continue
            found = pa.array([structure.get(topic) or None for structure in structures], "string")
            values = pa.chunked_array([found.take(pa.array(places, mask=places < 0))])
            if topic == UNSORTED:
                values = pc.if_else(places < 0, _as_lines(long.columns), values)
            if same := next((name for name in columns if name.casefold() == topic), None):
                values = _as_lines([columns.pop(same), values])
            if topic != UNSORTED or values.null_count < len(values):
                columns[topic] = values
        return replace(records, attributes=pa.table(columns), nested=None)

    def _topics(self, sentences: set[Sentence]) -> dict[Sentence, str]:
        known = {
            sentence: sentence.heading_topic
            for sentence in sentences
            if self.trusts_headings and sentence.heading_topic not in (None, NONE)
        }
        known |= {s: NONE for s in sentences if self.rules.is_marked_none(s.text)}
        # Sorted, so that a model's batches do not depend on the order of the records.
        texts = sorted({sentence.text for sentence in sentences if sentence not in known})
        predicted = dict(zip(texts, self.classifier.predict(texts) if texts else [], strict=True))
        return {s: known.get(s) or predicted[s.text] for s in sentences}

    def _grouped(self, sentences: list[Sentence], topic_of: dict[Sentence, str]) -> dict[str, str]:
        groups: dict[str, dict[str, None]] = {}
        for sentence in sentences:
            topic = topic_of[sentence]
            self.sentences[topic] += 1
            self.letters[topic] += len(sentence.text)
            groups.setdefault(topic, {})[sentence.text] = None
        dropped = groups.pop(NONE, {})
        unplaced = [text for text in dropped if not self.rules.is_marked_none(text)]
        placed = sum(len(text) for texts in groups.values() for text in texts)
        if placed < MIN_SHARE_PLACED * (placed + sum(map(len, unplaced))):
            groups[UNSORTED] = dict.fromkeys(unplaced)
        return {t: "\n".join(texts) for t, texts in groups.items() if t not in self.left_out}
