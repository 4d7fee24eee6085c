"""Reads settings from keywords or machop.yaml, and says in one line what is wrong."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import yaml
from pydantic import (
    ValidationError,
)

from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.files import read_text
from machop_pipeline.runtime.settings.dask import DaskSettings
from machop_pipeline.runtime.settings.task import ProjectSettings, TaskSettings


def task_settings(**values: Any) -> TaskSettings:
    """Like TaskSettings(...), but a bad value raises InputError."""
    try:
        return TaskSettings(**values)
    except ValidationError as error:
        raise InputError(_explain(error)) from None


def dask_settings(given: Any) -> DaskSettings | None:
    """What `dask: given` means in machop.yaml. A bad value raises InputError."""
    try:
        return ProjectSettings(dask=given).dask
    except ValidationError as error:
        raise InputError(_explain(error)) from None


def load_project(path: Path | str) -> ProjectSettings:
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path}: not found. Create it with 'machop init LEFT RIGHT --task NAME'.")
    try:
        return ProjectSettings.model_validate(yaml.load(read_text(path), _TextLoader))
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        problem = " ".join(str(getattr(error, "problem", error)).split())
        raise InputError(
            f"{place}: {problem}. Write 'key: value' lines, indented with spaces."
        ) from None
    except ValidationError as error:
        raise InputError(f"{path}: {_explain(error)}") from None


def _explain(error: ValidationError) -> str:
    first = error.errors()[0]
    if first["type"] == "value_error":
        cause = str(first["ctx"]["error"])
    elif first["type"] == "missing":
        cause = "this key is required. Add it"
    else:
        expected = {
            "model_type": "It should hold 'key: value' lines",
            "tuple_type": "It should be a list, such as [a, b]",
            "path_type": "It should be a path",
            "float_parsing": "It should be a number, such as 0.9",
        }.get(first["type"], first["msg"].replace("Input", "It", 1))
        cause = f"{first['input']!r} is not valid. {expected}"
    key = ".".join(map(str, first["loc"]))
    return f"{key}: {cause}." if key else f"{cause}."


class _TextLoader(yaml.SafeLoader):
    """Leaves typing to the settings, so that a column named `no` or `007` keeps its name."""

    yaml_implicit_resolvers = {
        start: [(tag, form) for tag, form in resolvers if tag.endswith((":null", ":merge"))]
        for start, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        names = [key.value for key, _ in node.value]
        for position, (key, _) in enumerate(node.value):
            if key.value in names[:position]:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value!r} is given twice", problem_mark=key.start_mark
                )
        return super().construct_mapping(node, deep)
