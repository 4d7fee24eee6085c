"""Opens a saved model's settings, and reads the collections with them."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from machop_pipeline.api.inputs import read_sides
from machop_pipeline.reading.sources import Source
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.records import Collection, Sides
from machop_pipeline.runtime.settings import TaskSettings, load_project, task_settings
from machop_pipeline.stages.models import read_task


def task_and_records(
    left: Source, right: Source | None, model: Path, id: str | None, settings: dict[str, Any]
) -> tuple[TaskSettings, Sides]:
    saved, one_collection = read_task(model)
    task = task_settings(**saved.model_dump() | settings | {"id": id or saved.id})
    task = saved.model_copy(update=dict(task))  # keeps what the model's format implies
    _refuse_unvouched_code(task, task_settings(**settings), model)
    raw = read_sides(left, right, task.id)
    return task, Sides(raw.left) if one_collection and _same_records(raw.left, raw.partner) else raw


def _same_records(one: Collection, other: Collection) -> bool:
    return one.ids.equals(other.ids) and one.attributes.equals(other.attributes)


def _refuse_unvouched_code(task: TaskSettings, passed: TaskSettings, model: str | Path) -> None:
    """A model may come from anyone, so its word alone never makes a function run."""
    unvouched = _functions(task) - _functions(passed)
    if unvouched and Path("machop.yaml").exists():
        unvouched = unvouched.difference(
            *map(_functions, load_project("machop.yaml").tasks.values())
        )
    if unvouched:
        raise InputError(
            f"{model}: was made with the function {min(unvouched)}, and a model runs no code. "
            "Score from the folder whose machop.yaml names that function, or pass the same "
            "processors, blocking and transformer to score()."
        )


def _functions(task: TaskSettings) -> set[str]:
    blockers = {rule.function for rule in task.blocking.rules.leaves() if rule.function}
    return blockers | set(filter(None, [*task.processors.functions, task.transformer.serializer]))
