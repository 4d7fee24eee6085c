"""What DAME is made of and how it trains. Importing this loads no model library."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from machop_pipeline.matchers.neural.settings import TransformerSettings
from machop_pipeline.runtime.errors import InputError

FORMS = ("shared", "paper")
_LEAST = {"pairs_per_source": 0, "tuning_epochs": 1, "meta_target": 0, "adversarial": 0}


@dataclass(frozen=True)
class DameSettings(TransformerSettings):
    form: str = "shared"
    layers: int = 1
    token_marks: bool = False
    max_length: int = 160
    epochs: int = 2
    batch_size: int = 32
    learning_rate: float = 6e-4
    token_budget: int = 0
    pairs_per_source: int = 1500  # 0 for all
    tuning_epochs: int = 6
    # The weights of two of the losses. Neither helped the shared form on validation pairs.
    meta_target: float = 0.0
    adversarial: float = 0.0
    # How often a term goes without its meaning, so that no source's vocabulary is relied on.
    meaning_dropout: float = 0.7

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.form not in FORMS:
            raise InputError(f"unknown form {self.form!r}. Choose from: {', '.join(FORMS)}.")
        for name, least in _LEAST.items():
            if not (value := getattr(self, name)) >= least:
                raise InputError(f"{name} cannot be {value}. Give {least} or more.")
        if not 0 <= self.meaning_dropout < 1:
            raise InputError(f"meaning_dropout cannot be {self.meaning_dropout}. Try 0.7.")

    def for_tuning(self) -> DameSettings:
        """The target's own vocabulary is worth learning, and there is no other domain to hide."""
        return replace(self, epochs=self.tuning_epochs, adversarial=0, meaning_dropout=0.3)


_PAPER = DameSettings(
    form="paper",
    backbone="distilbert/distilbert-base-uncased",
    layers=0,
    mean_pooling=False,
    freeze_embeddings=False,
    max_length=256,
    epochs=3,
    batch_size=16,
    learning_rate=1e-5,
    pairs_per_source=0,
    tuning_epochs=3,
    meta_target=1.0,
    adversarial=0.001,
)


def dame_settings(form: str = "shared", **overrides: Any) -> DameSettings:
    return replace(_PAPER if form == "paper" else DameSettings(form=form), **overrides)
