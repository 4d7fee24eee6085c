"""The numbers that explain a transformer's verdict, as in section 5 of the Machop paper."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from machop_pipeline.matchers.neural.batches import collate
from machop_pipeline.matchers.neural.inputs import Tokenized, attribute_places
from machop_pipeline.matchers.neural.matcher import TransformerMatcher
from machop_pipeline.matchers.neural.networks import Sequenced
from machop_pipeline.runtime.device import Device
from machop_pipeline.runtime.records import Record

_LOW_LAYERS = 6
_TOP_SHARE = 0.1


@dataclass(frozen=True)
class Word:
    text: str
    weight: float  # the attention it draws, where the record's most watched word has 1
    highlighted: bool
    read: bool  # False where truncation cut it
    space_before: bool


@dataclass(frozen=True)
class AttributeWords:
    attribute: str
    words: list[Word]


@dataclass(frozen=True)
class PairExplanation:
    left_attributes: list[str]
    right_attributes: list[str]
    distances: NDArray  # (left attributes, right attributes), Euclidean
    left_words: list[AttributeWords]
    right_words: list[AttributeWords]


def explain_pair(transformer: TransformerMatcher, left: Record, right: Record) -> PairExplanation:
    records = [transformer.tokenize(left), transformer.tokenize(right)]
    together = isinstance(transformer.network, Sequenced)
    encoder, inputs = transformer.network.encoder.cpu().eval(), transformer.inputs
    names, vectors, words = [], [], []
    for sequence in [records] if together else [records[:1], records[1:]]:
        with torch.no_grad():
            output = encoder.run(
                collate([inputs.example(sequence)], Device("cpu")), output_attentions=True
            )
        # (layers, tokens): summed over the heads and over the tokens that look
        drawn = torch.cat(output.attentions[:_LOW_LAYERS]).sum(dim=(1, 2)).numpy()
        for record, kept, places in zip(sequence, *inputs.placed(sequence), strict=True):
            starts = attribute_places(record, kept, places)
            names.append(list(starts))
            vectors.append(output.last_hidden_state[0].numpy()[list(starts.values())])
            words.append(_words(record, kept, drawn[:, places]))
    distances = np.linalg.norm(vectors[0][:, None] - vectors[1][None], axis=-1)
    return PairExplanation(names[0], names[1], distances, words[0], words[1])


def _words(record: Tokenized, kept: NDArray, drawn: NDArray) -> list[AttributeWords]:
    """A word is highlighted if, in any low layer, one of its tokens is in the top tenth.

    Only words of values compete: signs and markers draw attention that has nowhere else to go.
    """
    in_value = np.ones(len(record.ids), bool)
    for start, header in zip(record.bounds, record.headers, strict=False):
        in_value[start : start + header] = False
    worded = np.array([any(map(str.isalnum, word)) for word in record.words], bool)
    competes = (in_value & worded[record.word_of])[kept]
    owners, drawn = record.word_of[kept[competes]], drawn[:, competes]
    weights, highlighted = np.zeros(len(record.words)), set()
    if len(owners):
        np.maximum.at(weights, owners, drawn.max(axis=0) / drawn.max())
        top = np.argsort(-drawn, axis=1)[:, : max(round(_TOP_SHARE * len(owners)), 1)]
        highlighted = set(owners[top].ravel().tolist())
    read = set(record.word_of[kept].tolist())

    def word(number: int) -> Word:
        text = record.words[number]
        return Word(
            text.strip(),
            float(weights[number]),
            number in highlighted,
            number in read,
            text[0] == " ",
        )

    values = (
        np.unique(record.word_of[start + header : stop]).tolist()
        for start, stop, header in zip(
            record.bounds, record.bounds[1:], record.headers, strict=False
        )
    )
    return [
        AttributeWords(name, [word(number) for number in numbers if record.words[number].strip()])
        for name, numbers in zip(record.attributes, values, strict=True)
    ]
