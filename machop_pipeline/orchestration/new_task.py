"""Adds a task to machop.yaml, keeping what is already written there, comments included."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML

from machop_pipeline.labels.files import read_labels
from machop_pipeline.resources.project import SETTINGS_FILE, Task
from machop_pipeline.runtime.drafts import whole_file
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.files import read_text
from machop_pipeline.runtime.settings import (
    FORMAT_VERSION,
    ProjectSettings,
    load_project,
    task_settings,
)


def add_task(folder: Path, name: str, **entries: Any) -> None:
    """The files are read first, so that a bad one is refused now and not at the first run."""
    path = folder / SETTINGS_FILE
    settings = task_settings(**entries)
    try:
        ProjectSettings(tasks={name: settings})
    except ValidationError as error:
        raise InputError(f"--task: {error.errors()[0]['ctx']['error']}.") from None
    if path.exists() and name.lower() in map(str.lower, load_project(path).tasks):
        raise InputError(f"{path}: already has a task {name!r}. Edit it, or choose another name.")
    Task(name, settings, folder).read_inputs()
    if settings.labels:
        read_labels(folder / settings.labels)

    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 4096
    document = (yaml.load(read_text(path)) if path.exists() else None) or {
        "version": FORMAT_VERSION
    }
    key = next((key for key in document if key.strip().lower() == "tasks"), "tasks")
    document[key] = document.get(key) or {}
    # Only what was given, so that a preset's own keys stay out of the file.
    given = {key for key, value in entries.items() if value is not None}
    written = settings.model_dump(mode="json", exclude_defaults=settings.preset is None)
    document[key][name] = {key: value for key, value in written.items() if key in given}
    with whole_file(path) as draft:
        yaml.dump(document, draft)
