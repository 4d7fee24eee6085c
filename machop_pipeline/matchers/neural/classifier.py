"""Sorts short texts into classes, with the matcher's encoder and trainer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from machop_pipeline.matchers.neural.batches import predict
from machop_pipeline.matchers.neural.inputs import Example, Inputs
from machop_pipeline.matchers.neural.networks import Network
from machop_pipeline.matchers.neural.settings import TransformerSettings
from machop_pipeline.matchers.neural.storage import (
    new_encoder,
    restore,
    save_network,
    saved_encoder,
)
from machop_pipeline.matchers.neural.trainer import Labelled, OnEpoch, fit, within_budget
from machop_pipeline.runtime.device import AUTO, Device


@dataclass(frozen=True)
class TextClassifier:
    network: Network
    inputs: Inputs
    classes: list[str]
    summary: dict[str, Any] = field(default_factory=dict)

    def probabilities(self, texts: Sequence[str], device: Device = AUTO) -> NDArray:
        """(texts, classes)"""
        if not len(texts):
            return np.zeros((0, len(self.classes)))
        with device.claimed() as device:
            logits = predict(self.network, list(_examples(self.inputs, texts)), device)
        return logits.softmax(dim=1).numpy()

    def predict(self, texts: Sequence[str], device: Device = AUTO) -> list[str]:
        return [self.classes[best] for best in self.probabilities(texts, device).argmax(axis=1)]

    def save(self, folder: Path) -> None:
        save_network(folder, self.network, self.inputs, classes=self.classes, summary=self.summary)

    @classmethod
    def load(cls, folder: Path) -> TextClassifier:
        with saved_encoder(folder) as (encoder, inputs, stored):
            network = Network(encoder, len(stored["classes"]))
            restore(folder, network, inputs)
            return cls(network, inputs, stored["classes"], stored["summary"])


def train_classifier(
    texts: Sequence[str],
    labels: Sequence[str],
    settings: TransformerSettings,
    *,
    validation: tuple[Sequence[str], Sequence[str]] | None = None,
    seed: int = 0,
    device: Device = AUTO,
    checkpoints: Path | None = None,
    on_epoch: OnEpoch | None = None,
) -> TextClassifier:
    """Where the token budget is short, the first texts train."""
    encoder, inputs = new_encoder(replace(settings, token_marks=False), seed)
    classes = sorted({*labels, *(validation[1] if validation else ())})

    def labelled(examples: list[Example], names: Sequence[str]) -> Labelled:
        numbers = [classes.index(name) for name in names[: len(examples)]]
        return Labelled(examples, np.array(numbers, np.int64))

    held = None
    if validation and len(validation[0]):
        held = labelled(list(_examples(inputs, validation[0])), validation[1])
    network = Network(encoder, len(classes))
    summary, _ = fit(
        network,
        labelled(within_budget(_examples(inputs, texts), settings), labels),
        held,
        settings,
        seed=seed,
        device=device,
        checkpoints=checkpoints,
        on_epoch=on_epoch,
    )
    return TextClassifier(network, inputs, classes, summary)


def _examples(inputs: Inputs, texts: Sequence[str]) -> Iterator[Example]:
    return (inputs.example([inputs.tokenize({"text": [text]})]) for text in texts)
