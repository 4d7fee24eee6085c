"""Reads settings from keywords or machop.yaml, and says in one line what is wrong."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from pydantic import (
    ValidationError,
)

from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.settings.dask import DaskSettings
from machop_pipeline.runtime.settings.task import ProjectSettings, TaskSettings
from machop_pipeline.runtime.settings.yaml_text import read_yaml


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
        return ProjectSettings.model_validate(read_yaml(path))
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
