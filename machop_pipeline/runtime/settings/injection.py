"""The settings that sort long text into topics."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    model_validator,
)

from machop_pipeline.runtime.settings.section import (
    AnyCase,
    Count,
    Section,
    Share,
    any_case,
)

Phrases = tuple[Annotated[str, Field(pattern=r"\w")], ...]


class TopicSettings(Section):
    """A list stands for the keywords."""

    keywords: Phrases = ()
    headings: Phrases = ()
    examples: Phrases = ()

    @classmethod
    def _expand(cls, value: Any) -> Any:
        return {"keywords": value} if isinstance(value, list | tuple) else value


class InjectionSettings(Section):
    """Sorts the sentences of long text into topics. A word stands for the classifier."""

    classifier: Annotated[Literal["none", "rules", "learned"], AnyCase] = "none"
    attributes: tuple[str, ...] = ()
    topics: dict[str, TopicSettings] = {}
    job_topics: bool = True
    leave_out: tuple[Annotated[str, AnyCase], ...] = ()
    headings: bool = True
    backbone: str = "sentence-transformers/all-MiniLM-L6-v2"
    layers: Count | None = None
    epochs: Count = 2
    sentences_a_topic: Count = 200
    min_f1: Share = 0.5

    @classmethod
    def _expand(cls, value: Any) -> Any:
        return {"classifier": value} if isinstance(value, str) else value

    @model_validator(mode="before")
    @classmethod
    def _topics_turn_it_on(cls, value: Any) -> Any:
        if isinstance(value, dict) and "topics" in map(any_case, value):
            return (
                value if "classifier" in map(any_case, value) else value | {"classifier": "rules"}
            )
        return value

    @model_validator(mode="after")
    def _has_topics(self) -> Self:
        if not self.job_topics and not {name.lower() for name in self.topics} - {"none"}:
            raise ValueError("without job_topics there is no topic. Name some under topics")
        return self
