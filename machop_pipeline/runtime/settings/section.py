"""What every group of settings shares: known keys, any letter case and short forms."""

from __future__ import annotations

import re
from difflib import get_close_matches
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)


def any_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _unknown(word: str, choices: list[str], kind: str) -> ValueError:
    close = get_close_matches(word, choices, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return ValueError(f"unknown {kind} {word!r}.{hint} Choose from: {', '.join(choices)}")


def _function_name(name: str) -> str:
    if not re.fullmatch(r".+:\w+", name):
        raise ValueError(f"{name!r} names no function. Write it as file.py:name or module:name")
    return name


AnyCase = BeforeValidator(any_case)
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]
FunctionName = Annotated[str, AfterValidator(_function_name)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @classmethod
    def _expand(cls, value: Any) -> Any:
        """The mapping that a short form stands for."""
        return value

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: Any) -> Any:
        value = cls._expand({} if value is None else value)
        if not isinstance(value, dict):
            return value
        folded = {any_case(key): item for key, item in value.items()}
        if len(folded) < len(value):
            raise ValueError("a key is given twice, in different letter case. Keep one")
        for key in folded:
            if key not in cls.model_fields:
                raise _unknown(str(key), list(cls.model_fields), "key")
        return {key: item for key, item in folded.items() if item is not None}


class Attribute(Section):
    """An attribute's name on each side. One name stands for both."""

    left: str
    right: str

    @classmethod
    def _expand(cls, value: Any) -> Any:
        return {"left": value, "right": value} if isinstance(value, str) else value

    def __str__(self) -> str:
        return self.left if self.left == self.right else f"{self.left}/{self.right}"
