"""Adds a task to machop.yaml, keeping what is already written there, comments included."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML, CommentedMap

from machop_pipeline.labels.files import read_labels
from machop_pipeline.resources.project import SETTINGS_FILE, Project, Task
from machop_pipeline.runtime.drafts import whole_file
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.files import read_text
from machop_pipeline.runtime.label_store import LabelStore
from machop_pipeline.runtime.settings import (
    ADAPTING,
    FORMAT_VERSION,
    ProjectSettings,
    TaskSettings,
    task_settings,
)


def add_task(
    folder: Path, name: str, sources: Sequence[str] = (), **entries: Any
) -> tuple[TaskSettings, list[str]]:
    """Gives its settings, and the labelled tasks that it could start from but does not yet.

    The files are read first, so that a bad one is refused now and not at the first run.
    """
    path = folder / SETTINGS_FILE
    project = Project.open(folder) if path.exists() else Project(folder, {})
    if name.lower() in map(str.lower, project.tasks):
        raise InputError(f"{path}: already has a task {name!r}. Edit it, or choose another name.")
    settings = task_settings(**entries)
    proposed = [] if sources else _labelled_like(Task(name, settings, folder), project)
    if proposed and settings.matcher == "dame":
        sources, proposed = proposed, []
    entries["sources"] = [_unmistakable(source, project) for source in sources] or None
    settings = task_settings(**entries)
    try:
        ProjectSettings(tasks={name: settings})
    except ValidationError as error:
        raise InputError(f"--task: {error.errors()[0]['ctx']['error']}.") from None
    _read_files(Task(name, settings, folder, {n: t.settings for n, t in project.tasks.items()}))
    _write(path, name, settings, entries, proposed)
    return settings, proposed


def _labelled_like(new: Task, project: Project) -> list[str]:
    if new.settings.matcher not in ADAPTING:
        return []
    store = LabelStore(project.label_file) if project.label_file.exists() else None
    return [
        name
        for name, task in project.tasks.items()
        if task.settings.relation == new.settings.relation and not new.has_labels_of(task)
        if task.settings.labels or (store and len(store.current(name)))
    ]


def _unmistakable(source: str, project: Project) -> str:
    """A folder is written as a path, so that no later task of its name takes its place."""
    is_folder = source not in project.tasks and (project.root / source).is_dir()
    return f"./{source}" if is_folder and Path(source).name == source else source


def _read_files(task: Task) -> None:
    task.read_inputs()
    if task.settings.labels:
        read_labels(task.root / task.settings.labels)
    if task.settings.sources:
        from machop_pipeline.stages.sources import warn_of_unused_sources

        warn_of_unused_sources(task.settings)
        task.read_source_folders()


def _write(
    path: Path, name: str, settings: TaskSettings, entries: dict[str, Any], proposed: list[str]
) -> None:
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 4096
    written_before = yaml.load(read_text(path)) if path.exists() else None
    document = written_before or CommentedMap(version=FORMAT_VERSION)
    key = next((key for key in document if key.strip().lower() == "tasks"), "tasks")
    document[key] = document.get(key) or {}
    # Only what was given, so that a preset's own keys stay out of the file.
    given = {key for key, value in entries.items() if value is not None}
    written = settings.model_dump(mode="json", exclude_defaults=settings.preset is None)
    task = CommentedMap({key: value for key, value in written.items() if key in given})
    document[key][name] = task
    if proposed:
        task.yaml_set_start_comment(f"sources: [{', '.join(proposed)}]", indent=4)
        for mapping in (document, document[key]):
            mapping.fa.set_block_style()  # a comment needs a line of its own
    with whole_file(path) as draft:
        yaml.dump(document, draft)
