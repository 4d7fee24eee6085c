"""The settings that decide which pairs are candidates."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    model_validator,
)

from machop_pipeline.runtime.settings.section import (
    Attribute,
    Count,
    FunctionName,
    Section,
    Share,
    any_case,
)


class AttributeRule(Section):
    attribute: Attribute

    @classmethod
    def _expand(cls, value: Any) -> Any:
        short = isinstance(value, str) or (isinstance(value, dict) and "left" in value)
        return {"attribute": value} if short else value


class QGramRule(AttributeRule):
    q: Count = 3
    min_similarity: Annotated[float, Field(gt=0, le=1)] = 0.5


class KeywordRule(AttributeRule):
    min_shared: Count = 1
    stop_words: tuple[str, ...] = ()


class Rule(Section):
    """One blocker, or a union or intersection of rules. Exactly one key is set."""

    top_k: bool = False
    exact: AttributeRule | None = None
    qgram: QGramRule | None = None
    keyword: KeywordRule | None = None
    function: FunctionName | None = None
    union: tuple[Rule, ...] = ()
    intersection: tuple[Rule, ...] = ()

    @classmethod
    def _expand(cls, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return {"union": value}
        if any_case(value) == "top_k":
            return {"top_k": True}
        return {value: None} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        kinds = type(self).model_fields
        if sum(bool(getattr(self, kind)) for kind in kinds) != 1:
            raise ValueError(
                f"a rule takes exactly one of {', '.join(kinds)}, such as 'exact: title'. "
                "Put several under union or intersection"
            )
        return self

    def leaves(self) -> Iterator[Rule]:
        parts = self.union or self.intersection
        if not parts:
            yield self
        for part in parts:
            yield from part.leaves()


class BlockingSettings(Section):
    k: Count = 10
    rules: Rule = Field(default_factory=lambda: Rule(top_k=True))
    min_recall: Share = 0.9
    max_pairs: Count = 20_000_000


class RelatedSettings(Section):
    encoder: str = "auto"
    passages: Count = 4
    all_pairs: Annotated[int, Field(ge=0)] = 500_000
    max_encoded: Count | None = None
