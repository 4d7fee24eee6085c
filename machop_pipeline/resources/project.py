"""Where a project keeps its settings, labels, working files and outputs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.records import Sides
from machop_pipeline.runtime.settings import DaskSettings, TaskSettings, load_project

if TYPE_CHECKING:
    from machop_pipeline.labels.source_folders import LabelledFolder

SETTINGS_FILE = "machop.yaml"
PAGE_URL_VARIABLE = "MACHOP_PAGE_URL"  # how `machop ui` tells Dagster where the labelling page is


@dataclass(frozen=True)
class Task:
    name: str
    settings: TaskSettings
    root: Path
    others: Mapping[str, TaskSettings] = field(default_factory=dict)  # the project's, by name

    @property
    def source_tasks(self) -> list[Task]:
        """Those of its sources that name a task. A task goes before a folder of the same name."""
        named = [name for name in self._sources if name in self.others]
        return [replace(self, name=name, settings=self.others[name]) for name in named]

    @property
    def source_folders(self) -> list[str]:
        return [name for name in self._sources if name not in self.others]

    @property
    def _sources(self) -> tuple[str, ...]:
        return self.settings.sources if self.settings.adapts else ()

    @property
    def out(self) -> Path:
        return self.root / "out" / self.name

    @property
    def cache(self) -> Path:
        return self.root / ".machop" / "cache"

    @property
    def inputs(self) -> list[Path]:
        return [self.root / path for path in (self.settings.left, self.settings.right) if path]

    def read_inputs(self) -> Sides:
        from machop_pipeline.reading.collections import read_collection

        return Sides(*(read_collection(path, id_column=self.settings.id) for path in self.inputs))

    def read_source_folders(self) -> dict[str, LabelledFolder]:
        from machop_pipeline.stages.sources import read_folders

        tasks = [name for name in self.others if name != self.name]
        for name in self.source_folders:
            if not (self.root / name).exists():
                choices = f"one of the tasks {', '.join(tasks)}, or " if tasks else ""
                raise InputError(
                    f"sources: {name!r} is neither a task nor a folder. "
                    f"Name {choices}a labelled folder by its path from {SETTINGS_FILE}."
                )
        return read_folders(self.source_folders, self.settings, self.root, self.inputs, tasks)

    def has_labels_of(self, other: Task) -> bool:
        """Whether both tasks name the same records and the same label file."""
        ours, theirs = (
            [path.resolve() for path in (*task.inputs, task.root / task.settings.labels)]
            if task.settings.labels
            else None
            for task in (self, other)
        )
        return ours is not None and ours == theirs


@dataclass(frozen=True)
class Project:
    root: Path
    tasks: dict[str, Task]
    dask: DaskSettings | None = None

    @classmethod
    def open(cls, folder: Path | str = Path()) -> Project:
        settings, root = load_project(Path(folder) / SETTINGS_FILE), Path(folder).resolve()
        tasks = {
            name: Task(name, own, root, settings.tasks) for name, own in settings.tasks.items()
        }
        return cls(root, tasks, settings.dask)

    def task(self, name: str) -> Task:
        if name not in self.tasks:
            raise InputError(
                f"{SETTINGS_FILE} has no task {name!r}. Choose from: {', '.join(self.tasks)}."
            )
        return self.tasks[name]

    @property
    def label_file(self) -> Path:
        # Outside .machop, which people delete: labels cannot be computed again.
        return self.root / "machop-labels" / "labels.sqlite"

    @property
    def artifact_folder(self) -> Path:
        return self.root / ".machop" / "artifacts"

    @property
    def dagster_home(self) -> Path:
        return self.root / ".machop" / "dagster"
