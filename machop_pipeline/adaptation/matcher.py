"""A trained DAME model. It scores, explains and is probed as any other transformer."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from safetensors.numpy import load_file, save_file

from machop_pipeline.adaptation.mixture import Mixture
from machop_pipeline.adaptation.reader import Reader
from machop_pipeline.adaptation.settings import DameSettings
from machop_pipeline.adaptation.terms import Counts
from machop_pipeline.matchers.neural.inputs import Example, Tokenized
from machop_pipeline.matchers.neural.matcher import TransformerMatcher, serializer_for
from machop_pipeline.matchers.neural.serializer import Serializer
from machop_pipeline.matchers.neural.storage import restore, save_network, saved_encoder

_COUNTS = "counts.safetensors"


@dataclass
class AdaptedMatcher(TransformerMatcher):
    network: Mixture
    sources: list[str] = field(default_factory=list)
    counts: list[Counts] = field(default_factory=list)  # the target's
    diagnostics: dict[str, Any] = field(default_factory=dict)

    @property
    def settings(self) -> DameSettings:
        return self.network.settings

    @property
    def reader(self) -> Reader:
        return Reader(self.network.encoder, self.inputs, self.counts, self.serializer)

    def examples_of(self, left: list[Tokenized], right: list[Tokenized]) -> Iterator[Example]:
        return self.reader.examples_of(left, right)

    def save(self, folder: Path) -> None:
        save_network(
            folder,
            self.network,
            self.inputs,
            own_serializer=self.serializer is not None,
            summary=self.summary,
            sources=self.sources,
            counts=[{"records": c.records, "columns": c.columns} for c in self.counts],
            diagnostics=self.diagnostics,
        )
        save_file({str(side): c.held for side, c in enumerate(self.counts)}, folder / _COUNTS)

    @classmethod
    def load(cls, folder: Path, serializer: Serializer | None = None) -> AdaptedMatcher:
        with saved_encoder(folder, DameSettings) as (encoder, inputs, stored):
            assert isinstance(inputs.settings, DameSettings)
            network = Mixture(encoder, len(stored["sources"]), inputs.settings)
            restore(folder, network, inputs)
            held = load_file(folder / _COUNTS)
            return cls(
                network,
                inputs,
                serializer_for(folder, stored, serializer),
                summary=stored["summary"],
                sources=stored["sources"],
                counts=[Counts(held=held[str(n)], **c) for n, c in enumerate(stored["counts"])],
                diagnostics=stored["diagnostics"],
            )
