"""What a transformer is made of and how it trains. Importing this loads no model library."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from machop_pipeline.runtime.errors import InputError

_CHOICES = {
    "architecture": ("sequenced", "siamese"),
    "pooling": ("auto", "homogeneous", "heterogeneous", "none"),
    "truncation": ("share", "end"),
}
_LEAST = {"layers": 0, "max_length": 16, "epochs": 1, "batch_size": 1, "token_budget": 0}


class ModelUnavailable(InputError):
    """A backbone that is neither on this machine nor to be had from the hub."""


@dataclass(frozen=True)
class TransformerSettings:
    backbone: str = "sentence-transformers/all-MiniLM-L6-v2"
    layers: int = 0  # how many of the backbone's first layers to keep; 0 for all
    architecture: str = "sequenced"
    pooling: str = "auto"
    aligned: tuple[tuple[str, str], ...] = ()  # left and right attribute; by default equal names
    token_marks: bool = True
    mean_pooling: bool = True
    truncation: str = "share"
    max_length: int = 128
    epochs: int = 3
    batch_size: int = 16
    learning_rate: float = 1e-4
    freeze_embeddings: bool = True
    keep_best_epoch: bool = False
    token_budget: int = 300_000  # over all epochs; 0 for no limit

    def __post_init__(self) -> None:
        object.__setattr__(self, "aligned", tuple(map(tuple, self.aligned)))
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise InputError(f"unknown {name} {value!r}. Choose from: {', '.join(choices)}.")
        for name, least in _LEAST.items():
            if (value := getattr(self, name)) < least:
                raise InputError(f"{name} cannot be {value}. Give {least} or more.")
        if not 0 < self.learning_rate < 1:
            raise InputError(f"learning_rate cannot be {self.learning_rate}. Try 0.0001.")


_PAPER = TransformerSettings(
    backbone="google-bert/bert-base-uncased",
    token_marks=False,
    mean_pooling=False,
    max_length=512,
    epochs=20,
    learning_rate=3e-5,
    freeze_embeddings=False,
    keep_best_epoch=True,
    token_budget=0,
)
PRESETS = {
    "default": TransformerSettings(),
    "paper": _PAPER,
    "ditto": replace(
        _PAPER,
        backbone="FacebookAI/roberta-base",
        pooling="none",
        truncation="end",
        max_length=256,
        epochs=15,
        batch_size=32,
    ),
}


def preset(name: str = "default", **overrides: Any) -> TransformerSettings:
    if name not in PRESETS:
        raise InputError(f"unknown preset {name!r}. Choose from: {', '.join(PRESETS)}.")
    return replace(PRESETS[name], **overrides)
