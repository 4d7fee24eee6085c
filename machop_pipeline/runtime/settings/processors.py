"""The settings of the processors, which clean and drop records."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import (
    Field,
)

from machop_pipeline.runtime.settings.section import (
    AnyCase,
    Count,
    FunctionName,
    Section,
)


class DroppingSettings(Section):
    """A processor that drops records. `true` turns it on with its defaults."""

    enabled: bool = True
    attributes: tuple[str, ...] = ()

    @classmethod
    def _expand(cls, value: Any) -> Any:
        return {"enabled": value} if isinstance(value, bool | str) else value


class SpamSettings(DroppingSettings):
    min_words: Annotated[int, Field(ge=0)] = 1
    phrases: tuple[Annotated[str, Field(min_length=1)], ...] = ()


class NearDuplicateSettings(DroppingSettings):
    n: Count = 3
    min_similarity: Annotated[float, Field(ge=0.5, le=1)] = 0.9


class ResumeSettings(Section):
    """Parses resumes and removes whose they are. `keep` names further columns that may count."""

    enabled: bool = True
    side: Annotated[Literal["auto", "left", "right", "both"], AnyCase] = "auto"
    keep: tuple[str, ...] = ()

    @classmethod
    def _expand(cls, value: Any) -> Any:
        return {"enabled": value} if isinstance(value, bool | str) else value


class ProcessorSettings(Section):
    functions: tuple[FunctionName, ...] = ()
    postings: bool = False
    resumes: ResumeSettings = Field(default_factory=lambda: ResumeSettings(enabled=False))
    clean: bool = True
    spam: SpamSettings = Field(default_factory=lambda: SpamSettings(enabled=False))
    near_duplicates: NearDuplicateSettings = Field(
        default_factory=lambda: NearDuplicateSettings(enabled=False)
    )
