"""Fine-tunes a transformer to sort sentences into the topics of knowledge injection."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from machop_pipeline.injection.examples import Example, gather_examples
from machop_pipeline.matchers.neural.settings import preset
from machop_pipeline.runtime.device import AUTO, Device
from machop_pipeline.runtime.records import Sides
from machop_pipeline.runtime.settings import InjectionSettings

if TYPE_CHECKING:
    from machop_pipeline.matchers.neural.classifier import TextClassifier

SENTENCE_TOKENS = 40
_HELD_OUT_EVERY = 8
_LEAST_STEPS = 40


@dataclass(frozen=True)
class LearnedTopics:
    classifier: TextClassifier
    device: Device = AUTO

    @property
    def summary(self) -> dict[str, Any]:
        return self.classifier.summary

    def predict(self, sentences: Sequence[str]) -> list[str]:
        return self.classifier.predict(sentences, self.device)

    def save(self, folder: Path) -> None:
        self.classifier.save(folder)

    @classmethod
    def load(cls, folder: Path, device: Device = AUTO) -> LearnedTopics:
        from machop_pipeline.matchers.neural.classifier import TextClassifier

        return cls(TextClassifier.load(folder), device)


def train_topic_classifier(
    sides: Sides, settings: InjectionSettings, *, seed: int = 0, device: Device = AUTO
) -> LearnedTopics:
    """Its validation F1 is agreement with held-out labels, most of which are weak."""
    from machop_pipeline.matchers.neural.classifier import train_classifier

    examples = gather_examples(sides, settings, seed)
    counts: Counter[str] = Counter()
    training: list[Example] = []
    held_out: list[Example] = []
    for example in examples:
        counts[example.topic] += 1
        (training if counts[example.topic] % _HELD_OUT_EVERY else held_out).append(example)
    usual = preset()
    steps_an_epoch = -(-len(training) // usual.batch_size)
    transformer = preset(
        backbone=settings.backbone,
        layers=settings.layers or 0,
        # A few examples need more passes, or the model hardly moves.
        epochs=max(settings.epochs, _LEAST_STEPS // steps_an_epoch),
        max_length=SENTENCE_TOKENS,
        truncation="end",
        learning_rate=2e-4,
        token_budget=0,
    )
    classifier = train_classifier(
        *_columns(training), transformer, validation=_columns(held_out), seed=seed, device=device
    )
    classifier.summary.update(
        validation_f1=classifier.summary["curve"][-1].get("validation_f1"),
        sentences=len(examples),
        sources=dict(Counter(example.source for example in examples)),
        topics=dict(counts),
    )
    return LearnedTopics(classifier, device)


def _columns(examples: list[Example]) -> tuple[list[str], list[str]]:
    return [example.text for example in examples], [example.topic for example in examples]
