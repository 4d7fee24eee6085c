"""The settings of a task, and of a project's tasks together."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
)

from machop_pipeline.runtime.settings.blocking import BlockingSettings, RelatedSettings
from machop_pipeline.runtime.settings.dask import DaskSettings
from machop_pipeline.runtime.settings.injection import InjectionSettings
from machop_pipeline.runtime.settings.presets import with_preset
from machop_pipeline.runtime.settings.processors import ProcessorSettings
from machop_pipeline.runtime.settings.section import (
    AnyCase,
    Section,
)
from machop_pipeline.runtime.settings.training import (
    DameSection,
    DeviceSettings,
    NegativeSettings,
    TrainingSettings,
    TransformerSection,
)

FORMAT_VERSION = 1
RELATED_K = 200
ADAPTING = ("auto", "cascade", "dame")  # the matchers that use sources
NO_SOURCE = (
    "The matcher dame learns from other labelled data, and none is named. "
    "Give --source DIR, or list tasks or folders under sources"
)


def _as_typed(given: Any) -> Any:
    """One source may stand alone. Each counts once."""
    listed = [given] if isinstance(given, str | os.PathLike) else given
    if not isinstance(listed, list | tuple):
        return listed
    typed = [os.fspath(one) if isinstance(one, os.PathLike) else one for one in listed]
    return [one for place, one in enumerate(typed) if one not in typed[:place]]


Sources = Annotated[tuple[Annotated[str, Field(min_length=1)], ...], BeforeValidator(_as_typed)]


class TaskSettings(Section):
    """Paths are kept as typed: relative ones start at the folder of machop.yaml."""

    keep_constants: ClassVar[bool] = False  # whether columns of one value are compared

    left: Path | None = None
    right: Path | None = None
    id: str | None = None
    relation: Annotated[Literal["same", "related"], AnyCase] = "same"
    matcher: Annotated[
        Literal["auto", "light", "sequenced", "siamese", "cascade", "dame"], AnyCase
    ] = "auto"
    sources: Sources = ()
    preset: Annotated[Literal["job-job", "job-resume"] | None, AnyCase] = None
    labels: Path | None = None
    injection: InjectionSettings = Field(default_factory=InjectionSettings)
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    processors: ProcessorSettings = Field(default_factory=ProcessorSettings)
    blocking: BlockingSettings = Field(default_factory=BlockingSettings, validate_default=True)
    related: RelatedSettings = Field(default_factory=RelatedSettings)
    negatives: NegativeSettings = Field(default_factory=NegativeSettings)
    training: TrainingSettings = Field(default_factory=TrainingSettings)
    transformer: TransformerSection = Field(default_factory=TransformerSection)
    dame: DameSection = Field(default_factory=DameSection)
    device: DeviceSettings = Field(default_factory=DeviceSettings)
    strategy: Annotated[
        Literal[
            "least-confidence",
            "entropy",
            "random",
            "usde",
            "bald",
            "k-centers",
            "k-means",
            "core-set",
        ],
        AnyCase,
    ] = "least-confidence"
    cardinality: Annotated[
        Literal["auto", "one-to-one", "one-to-many", "many-to-one", "many-to-many"], AnyCase
    ] = "auto"

    @property
    def adapts(self) -> bool:
        """Whether its transformer is DAME, which starts from the sources."""
        return bool(self.sources) and self.matcher in ADAPTING

    @classmethod
    def _expand(cls, value: Any) -> Any:
        return with_preset(value) if isinstance(value, dict) else value

    @field_validator("blocking")
    @classmethod
    def _deeper_for_rankings(cls, given: BlockingSettings, rest: ValidationInfo) -> Any:
        if rest.data.get("relation") == "related" and "k" not in given.model_fields_set:
            return given.model_copy(update={"k": RELATED_K})
        return given


class ProjectSettings(Section):
    version: int = FORMAT_VERSION
    dask: DaskSettings | None = None
    tasks: dict[str, TaskSettings] = {}

    @classmethod
    def _expand(cls, value: Any) -> Any:
        # Before the keys are checked, since a newer format is likely to have new ones.
        version = str(value.get("version", "")) if isinstance(value, dict) else ""
        if version.isdecimal() and int(version) > FORMAT_VERSION:
            raise ValueError(
                f"version {version} is newer than {FORMAT_VERSION}, which this Machop reads. "
                "Upgrade machop-pipeline"
            )
        return value

    @field_validator("tasks")
    @classmethod
    def _runnable(cls, tasks: dict[str, TaskSettings]) -> dict[str, TaskSettings]:
        for name, task in tasks.items():
            if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_-]*", name):
                raise ValueError(f"{name!r} cannot name a task. Use letters, digits, _ and -")
            if task.left is None:
                raise ValueError(f"{name!r} has no input. Add 'left:' with the path of a file")
            if name in task.sources:
                raise ValueError(
                    f"{name!r} is among its own sources. Remove it there: its labels count "
                    f"anyway. For a folder of that name, write ./{name}"
                )
            if task.matcher == "dame" and not task.sources:
                raise ValueError(f"{name!r} has no source. {NO_SOURCE}")
        return tasks
