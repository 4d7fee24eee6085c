"""The settings of a task's models, and where they run."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    Field,
)

from machop_pipeline.runtime.settings.section import (
    AnyCase,
    Attribute,
    Count,
    FunctionName,
    Section,
    Share,
)


class NegativeSettings(Section):
    """With an attribute, sampled pairs share no keyword in it. Without, they are random."""

    count: Annotated[int, Field(ge=0)] = 200
    attribute: Attribute | None = None


class TrainingSettings(Section):
    prior: Path | None = None
    context: bool = True
    threshold: Share | None = None
    min_f1: Share = 0.5


class TransformerSection(Section):
    """What is left out comes from the preset."""

    preset: Annotated[Literal["default", "paper", "ditto"], AnyCase] = "default"
    backbone: str | None = None
    layers: Annotated[int, Field(ge=0)] | None = None
    architecture: Annotated[Literal["sequenced", "siamese"] | None, AnyCase] = None
    pooling: Annotated[Literal["auto", "homogeneous", "heterogeneous", "none"] | None, AnyCase] = (
        None
    )
    aligned: tuple[Attribute, ...] = ()
    serializer: FunctionName | None = None
    token_marks: bool | None = None
    mean_pooling: bool | None = None
    truncation: Annotated[Literal["share", "end"] | None, AnyCase] = None
    max_length: Annotated[int, Field(ge=16)] | None = None
    epochs: Count | None = None
    batch_size: Count | None = None
    learning_rate: Annotated[float, Field(gt=0, lt=1)] | None = None
    freeze_embeddings: bool | None = None
    keep_best_epoch: bool | None = None
    token_budget: Annotated[int, Field(ge=0)] | None = None
    max_rescored: Annotated[int, Field(ge=0)] = 20_000

    @classmethod
    def _expand(cls, value: Any) -> Any:
        return {"preset": value} if isinstance(value, str) else value


class DameSection(Section):
    """What is left out comes from the form."""

    form: Annotated[Literal["shared", "paper"], AnyCase] = "shared"
    backbone: str | None = None
    layers: Annotated[int, Field(ge=0)] | None = None
    max_length: Annotated[int, Field(ge=16)] | None = None
    pairs_per_source: Annotated[int, Field(ge=0)] | None = None
    epochs: Count | None = None
    tuning_epochs: Count | None = None
    batch_size: Count | None = None
    learning_rate: Annotated[float, Field(gt=0, lt=1)] | None = None
    meta_target: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    adversarial: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None

    @classmethod
    def _expand(cls, value: Any) -> Any:
        return {"form": value} if isinstance(value, str) else value


class DeviceSettings(Section):
    kind: Annotated[Literal["auto", "cuda", "mps", "cpu"], AnyCase] = "auto"
    precision: Annotated[Literal["auto", "fp32", "bf16", "fp16"], AnyCase] = "auto"

    @classmethod
    def _expand(cls, value: Any) -> Any:
        return {"kind": value} if isinstance(value, str) else value
