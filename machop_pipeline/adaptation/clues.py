"""Describes each term of a pair in ways that mean the same in every domain.

What a word means seldom carries from cameras to citations. That it is a rare code which the other
record nearly has, does.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from itertools import groupby
from os.path import commonprefix

import numpy as np
from numpy.typing import NDArray

from machop_pipeline.adaptation.terms import Counts, Term, term_of, value_key
from machop_pipeline.matchers.neural.inputs import Example, Inputs, Tokenized
from machop_pipeline.matchers.neural.serializer import Marker

CLUES = 36


class Terms:
    """A record's terms, with all that can be said of them before it meets another record."""

    def __init__(self, record: Tokenized, own: Counts, opposite: Counts) -> None:
        self.record = record
        self.terms, self.of_token, self.attribute = _terms(record)
        keys = [term.key for term in self.terms]
        self.rarity = own.rarity(keys)
        self.numbers = np.array([term.number for term in self.terms])
        self.sizes = np.bincount(self.attribute, minlength=len(record.attributes))
        starts = self.sizes.cumsum() - self.sizes
        values = [keys[start : start + n] for start, n in zip(starts, self.sizes, strict=True)]
        self.by_attribute = dict(zip(record.attributes, map(set, values), strict=True))
        self.keys, self.neighbours = set(keys), set(zip(keys, keys[1:], strict=False))
        self.parts = {part for term in self.terms for part in term.parts}
        self.run_together = "".join(term.letters for term in self.terms)
        self.forwards = sorted({term.letters for term in self.terms})
        self.backwards = sorted(letters[::-1] for letters in self.forwards)
        place, size = np.arange(len(keys)) - starts[self.attribute], self.sizes[self.attribute]
        columns = np.array([own.columns.get(name, 0.5) for name in record.attributes])
        self.alone = np.column_stack(
            [
                np.reshape([term.shape for term in self.terms], (-1, len(term_of("").shape))),
                self.rarity,
                opposite.rarity(keys),
                own.rarity([value_key(value) for value in values])[self.attribute],
                columns[self.attribute],
                1 / size,
                np.log(size.clip(max=100)) / 3,
                1 / (1 + place),
                place.clip(max=30) / 15,
            ]
        )

    def against(self, other: Terms) -> tuple[NDArray, NDArray]:
        """(terms, clues) on whether the other record has each, and how much of each attribute."""
        names = self.record.attributes
        rows = [
            other.holds(term, names[attribute])
            for term, attribute in zip(self.terms, self.attribute.tolist(), strict=True)
        ]
        held = np.reshape(rows, (-1, 10))
        keys = [term.key for term in self.terms]
        runs = [pair in other.neighbours for pair in zip(keys, keys[1:], strict=False)]
        found, weight = np.maximum(held[:, 0], held[:, 1]), self.rarity + 0.05
        shares = np.bincount(self.attribute, found * weight, len(names)) / np.maximum(
            np.bincount(self.attribute, weight, len(names)), 1e-9
        )
        columns: list[NDArray] = [
            held,
            np.append(False, runs)[: len(keys)],
            np.append(runs, False)[: len(keys)],
            (1 - found) * self.rarity,
            found * self.rarity,
            self._nearest_number(other),
            shares[self.attribute],
            np.full(len(keys), found @ weight / max(weight.sum(), 1e-9)),
        ]
        return np.column_stack(columns), shares

    def holds(self, term: Term, attribute: str) -> tuple[float, ...]:
        letters, alike = term.letters, self.by_attribute.get(attribute)
        place = (bool(alike), bool(alike and term.key in alike))
        if term.key in self.keys:
            return (1, 1, 1, 0, 1, 1, 1, 1, *place)
        grams = [letters[at : at + 3] for at in range(len(letters) - 2)]
        start, whole = _shared_start(letters, self.forwards)
        return (
            0,
            len(letters) > 2 and letters in self.run_together,
            sum(part in self.parts for part in term.parts) / len(term.parts),
            any(part.isdigit() and part not in self.parts for part in term.parts),
            sum(gram in self.run_together for gram in grams) / max(len(grams), 1),
            start / len(letters),
            whole,
            _shared_start(letters[::-1], self.backwards)[0] / len(letters),
            *place,
        )

    def _nearest_number(self, other: Terms) -> NDArray:
        """(terms, 3): the ratio to the nearest number, in the same attribute if there is one."""
        ours, theirs = (np.array(t.record.attributes, object)[t.attribute] for t in (self, other))
        rows, columns = np.flatnonzero(self.numbers), np.flatnonzero(other.numbers)
        a, b = self.numbers[rows, None], other.numbers[columns]
        same = ours[rows, None] == theirs[columns]
        ratios = np.minimum(a, b) / np.maximum(a, b) * (same | ~same.any(axis=1, keepdims=True))
        ratio, nearest = ratios.max(axis=1, initial=0), np.zeros((len(self.terms), 3))
        nearest[rows] = np.column_stack([ratio, ratio**8, same.any(axis=1)])
        return nearest


def example_with_clues(inputs: Inputs, pair: Sequence[Terms]) -> Example:
    """The encoder's example, and a row for each term of which a token is read.

    Row 0 is no term. It takes the markers, the names and the signs.
    """
    records = [side.record for side in pair]
    example = inputs.example(records)
    term_of_token = np.zeros_like(example["ids"])
    held, shares = zip(pair[0].against(pair[1]), pair[1].against(pair[0]), strict=True)
    numbers = {n: i for i, n in enumerate(dict.fromkeys(a for r in records for a in r.attributes))}
    clues, sides, attributes = [np.zeros((1, CLUES))], [0], [0]
    for side, (own, kept, places) in enumerate(zip(pair, *inputs.placed(records), strict=True)):
        owners = own.of_token[kept]
        read, rows = np.unique(owners[owners >= 0], return_inverse=True)
        term_of_token[places[owners >= 0]] = len(sides) + rows
        theirs = dict(zip(records[1 - side].attributes, shares[1 - side], strict=True))
        names = own.record.attributes
        counterpart = np.array([theirs.get(name, 0) for name in names])[own.attribute]
        both = np.full(len(counterpart), held[1 - side][:1, -1].sum())
        clues.append(np.column_stack([own.alone, held[side], counterpart, both])[read])
        sides += [side + 1] * len(read)
        attributes += [numbers[names[attribute]] for attribute in own.attribute[read]]
    return example | {
        "terms": term_of_token,
        "clues": np.concatenate(clues).astype(np.float16),
        "sides": np.array(sides, np.int64),
        "attributes": np.array(attributes, np.int64),
    }


def _terms(record: Tokenized) -> tuple[list[Term], NDArray, NDArray]:
    """The terms, each token's term or -1, and each term's attribute."""
    markers = record.markers
    last_marker = markers[np.maximum.accumulate(np.arange(len(markers)) * (markers > 0))]
    in_value = np.flatnonzero((last_marker == Marker.VAL) & (markers == 0))
    words, first = np.unique(record.word_of[in_value], return_index=True)
    attributes = np.searchsorted(record.bounds, in_value[first], side="right") - 1
    texts = [record.words[word] for word in words.tolist()]
    stretches = np.cumsum([text[:1].isspace() for text in texts]).tolist()
    terms: list[Term] = []
    of_word, of_term = np.full(len(record.words), -1), []
    for _, group in groupby(range(len(texts)), stretches.__getitem__):
        members = list(group)
        if (term := term_of("".join(texts[member] for member in members).strip())).key:
            of_word[words[members]] = len(terms)
            terms.append(term)
            of_term.append(attributes[members[0]])
    return terms, of_word[record.word_of], np.array(of_term, np.int64)


def _shared_start(text: str, ordered: list[str]) -> tuple[int, bool]:
    """The longest start that it shares with one of the texts, and whether one starts the other."""
    at = bisect_left(ordered, text)
    near = [(len(commonprefix([text, o])), len(o)) for o in ordered[max(at - 1, 0) : at + 1]]
    length, other = max(near, default=(0, 1))
    return length, length == min(len(text), other)
