"""Where a project keeps its settings, labels, working files and outputs."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.records import Sides
from machop_pipeline.runtime.settings import TaskSettings, load_project

SETTINGS_FILE = "machop.yaml"
PAGE_URL_VARIABLE = "MACHOP_PAGE_URL"  # how `machop ui` tells Dagster where the labelling page is


@dataclass(frozen=True)
class Task:
    name: str
    settings: TaskSettings
    root: Path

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


@dataclass(frozen=True)
class Project:
    root: Path
    tasks: dict[str, Task]

    @classmethod
    def open(cls, folder: Path | str = Path()) -> Project:
        tasks = load_project(Path(folder) / SETTINGS_FILE).tasks
        root = Path(folder).resolve()
        return cls(root, {name: Task(name, settings, root) for name, settings in tasks.items()})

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
