"""Turns one domain's pairs into the examples that the mixture reads."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from machop_pipeline.adaptation.clues import Terms, example_with_clues
from machop_pipeline.adaptation.experts import term_states
from machop_pipeline.adaptation.terms import Counts, count_terms
from machop_pipeline.matchers.neural.batches import Output, batch_outputs
from machop_pipeline.matchers.neural.inputs import Example, Inputs, Tokenized
from machop_pipeline.matchers.neural.matcher import Records, tokenized_pairs
from machop_pipeline.matchers.neural.networks import Encoder
from machop_pipeline.matchers.neural.serializer import Serializer
from machop_pipeline.runtime.device import Device


@dataclass(frozen=True)
class Reader:
    encoder: Encoder
    inputs: Inputs
    counts: list[Counts]  # of the left and the right side; none in the paper's form
    serializer: Serializer | None = None

    def examples_of(self, left: list[Tokenized], right: list[Tokenized]) -> Iterator[Example]:
        if not self.counts:
            return (self.inputs.example(pair) for pair in zip(left, right, strict=True))
        sides = []
        for records, counts in ((left, self.counts), (right, self.counts[::-1])):
            distinct = {id(record): record for record in records}
            terms = {key: Terms(record, *counts) for key, record in distinct.items()}
            sides.append([terms[id(record)] for record in records])
        return (example_with_clues(self.inputs, pair) for pair in zip(*sides, strict=True))

    def read(self, left: Records, right: Records, pairs: pa.Table, device: Device) -> list[Example]:
        """Examples to train on. A frozen backbone reads each once, whatever the epochs."""
        tokenized = tokenized_pairs(self.inputs, self.serializer, left, right, pairs)
        examples = list(self.examples_of(*tokenized))
        if not (self.counts and examples):
            return examples
        with device.claimed() as device:
            for rows, states in batch_outputs(Output(self.encoder, term_states), examples, device):
                for row, padded in zip(rows, states.half().numpy(), strict=True):
                    kept = {name: examples[row][name] for name in ("clues", "sides", "attributes")}
                    examples[row] = kept | {"states": padded[: len(kept["sides"])].copy()}
        return examples


def count_sides(left: Records, right: Records, serializer: Serializer | None) -> list[Counts]:
    counts = count_terms(left, serializer)
    return [counts, counts if left is right else count_terms(right, serializer)]


def in_domain(examples: Sequence[Example], domain: int) -> list[Example]:
    return [example | {"domain": np.array([domain], np.int64)} for example in examples]
