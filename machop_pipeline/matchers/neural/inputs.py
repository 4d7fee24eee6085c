"""Turns records into the arrays that an encoder reads."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from machop_pipeline.matchers.neural.serializer import Marker, Piece
from machop_pipeline.matchers.neural.settings import TransformerSettings
from machop_pipeline.matchers.neural.truncation import equal_shares, within_attribute

Example = dict[str, NDArray]

# A token's mark is 0, a Marker, or says how it occurs in the other record and how rare it is.
FIRST_TOKEN_MARK = len(Marker) + 1
ABSENT, SAME_TOKEN, INSIDE_A_WORD, SAME_WORD = PRESENCES = range(4)
_RARITY_STEPS = (0.1, 0.02, 0.004)  # shares of the training records that hold a token
RARITIES = len(_RARITY_STEPS) + 1
# A marker borrows the embedding of a sign, and its mark sets it apart from that sign.
_MARKER_SIGNS = {Marker.COL: ";", Marker.VAL: ":"}


@dataclass(frozen=True)
class Tokenized:
    """One record, whole. The arrays have a value for each token."""

    attributes: list[str]
    bounds: NDArray[np.int64]  # where each attribute starts, and where the last one ends
    headers: list[int]  # how many tokens come before each attribute's value
    ids: NDArray[np.int64]
    markers: NDArray[np.int64]
    word_of: NDArray[np.int64]
    words: list[str]  # as typed, with any space before them; empty for a marker

    @cached_property
    def folded(self) -> list[str]:
        return [word.strip().casefold() for word in self.words]

    @cached_property
    def run_together(self) -> str:
        return "".join(filter(str.isalnum, self.folded))


class Inputs:
    """Tokenizes, truncates and marks records, in the layout that the backbone was trained on."""

    def __init__(self, tokenizer: Any, settings: TransformerSettings, positions: int) -> None:
        self.tokenizer, self.settings = tokenizer, settings
        self.limit = min(tokenizer.model_max_length, positions)
        self.rarity = np.zeros(len(tokenizer), np.int64)
        self._signs = {m: self._encode([sign])[0].ids[-1] for m, sign in _MARKER_SIGNS.items()}
        self._layouts = {count: tokenizer(*["a"] * count).encodings[0] for count in (1, 2)}

    def tokenize(self, attributes: dict[str, list[Piece]]) -> Tokenized:
        texts = [p for pieces in attributes.values() for p in pieces if isinstance(p, str)]
        encodings = iter(self._encode(texts))
        tokens: list[tuple[int, int, int]] = []
        words: list[str] = []
        bounds, headers = [0], []
        for pieces in attributes.values():
            header = 0
            for piece in pieces:
                if isinstance(piece, Marker):
                    tokens.append((self._signs[piece], piece, len(words)))
                    words.append("")
                    if piece is Marker.VAL and not header:
                        header = len(tokens) - bounds[-1]
                    continue
                encoding, text, start = next(encodings), f" {piece}", 0
                owners = encoding.word_ids
                for token, (_, stop), owner, following in zip(
                    encoding.ids, encoding.offsets, owners, [*owners[1:], None], strict=False
                ):
                    tokens.append((token, 0, len(words)))
                    if owner != following:
                        words.append(text[start:stop])
                        start = stop
            bounds.append(len(tokens))
            headers.append(header)
        ids, markers, word_of = np.array(tokens, np.int64).reshape(-1, 3).T
        return Tokenized(list(attributes), np.array(bounds), headers, ids, markers, word_of, words)

    def learn_rarity(self, records: Iterable[Tokenized]) -> None:
        held = [np.unique(record.ids) for record in records]
        shares = np.bincount(np.concatenate(held), minlength=len(self.rarity)) / len(held)
        self.rarity = (shares[:, None] < _RARITY_STEPS).sum(axis=1)

    def example(self, records: Sequence[Tokenized], slots: Sequence[Sequence[str]] = ()) -> Example:
        """One sequence of one or two records.

        `slots` names the attributes wanted of each record, and the example says where they start.
        """
        kept, places = self.placed(records)
        layout = self._layouts[len(records)]
        repeats = [1 if side is None else len(kept[side]) for side in layout.sequence_ids]
        ids, types = np.repeat(layout.ids, repeats), np.repeat(layout.type_ids, repeats)
        marks, starts = np.zeros_like(ids), []
        for side, (record, tokens, place) in enumerate(zip(records, kept, places, strict=True)):
            other = records[1 - side] if len(records) == 2 else None
            ids[place], marks[place] = record.ids[tokens], self._marks(record, other)[tokens]
            found = attribute_places(record, tokens, place)
            starts += [found.get(name, -1) for name in slots[side]] if slots else []
        mask = np.ones_like(ids)
        return {
            "ids": ids,
            "types": types,
            "marks": marks,
            "mask": mask,
            "slots": np.array(starts, np.int64),
        }

    def placed(self, records: Sequence[Tokenized]) -> tuple[list[NDArray], list[NDArray]]:
        """For each record, the tokens that are read, and their positions in the sequence."""
        sides = self._layouts[len(records)].sequence_ids
        kept = self._kept(records, specials=sides.count(None))
        places, position = [], 0
        for side in sides:
            if side is not None:
                places.append(position + np.arange(len(kept[side])))
            position += 1 if side is None else len(kept[side])
        return kept, places

    def _kept(self, records: Sequence[Tokenized], specials: int) -> list[NDArray]:
        room, lengths = (
            min(self.settings.max_length, self.limit) - specials,
            [len(r.ids) for r in records],
        )
        if self.settings.truncation == "end" or sum(lengths) <= room:
            return [np.arange(share) for share in equal_shares(lengths, room)]
        sizes = np.concatenate([np.diff(record.bounds) for record in records])
        # A wide record may pass max_length, so that each attribute keeps some of its value.
        room = min(max(room, 6 * len(sizes)), self.limit - specials)
        shares = iter(equal_shares(sizes, room))
        kept = []
        for record in records:
            spans = pairwise(record.bounds)
            parts = [a + within_attribute(record.markers[a:b], next(shares)) for a, b in spans]
            kept.append(np.concatenate([np.arange(0), *parts]))
        return kept

    def _marks(self, record: Tokenized, other: Tokenized | None) -> NDArray[np.int64]:
        if not self.settings.token_marks:
            return record.markers
        rarity = np.zeros(len(record.words), np.int64)
        np.maximum.at(rarity, record.word_of, self.rarity[record.ids])
        presence = np.full(len(record.ids), ABSENT)
        if other is not None:
            known, text = set(other.folded), other.run_together
            of_words = [
                SAME_WORD if word in known else INSIDE_A_WORD * (len(word) > 2 and word in text)
                for word in record.folded
            ]
            presence = np.array(of_words, np.int64)[record.word_of]
            presence = np.maximum(presence, SAME_TOKEN * np.isin(record.ids, other.ids))
        marks = FIRST_TOKEN_MARK + presence * RARITIES + rarity[record.word_of]
        return np.where(record.markers > 0, record.markers, marks)

    def _encode(self, texts: list[str]) -> list[Any]:
        if not texts:
            return []
        # The space makes a first word the same token as it is later in a text.
        return self.tokenizer(
            [f" {text}" for text in texts],
            add_special_tokens=False,
            split_special_tokens=True,
            verbose=False,
        ).encodings


def attribute_places(record: Tokenized, kept: NDArray, places: NDArray) -> dict[str, int]:
    """The position of the first token of each attribute that is read."""
    position = dict(zip(kept.tolist(), places.tolist(), strict=True))
    starts = zip(record.attributes, record.bounds.tolist(), strict=False)
    return {name: position[start] for name, start in starts if start in position}


def token_count(example: Example) -> int:
    """An example that a backbone has already read counts its states."""
    return sum(len(values) for name, values in example.items() if name.endswith(("ids", "states")))
