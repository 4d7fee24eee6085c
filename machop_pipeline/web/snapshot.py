"""What the page is told of a task."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol

import pyarrow as pa

from machop_pipeline.labels.anchors import Anchors
from machop_pipeline.runtime.records import Sides

if TYPE_CHECKING:
    from machop_pipeline.reporting.explanation import Explanation
    from machop_pipeline.selection.advice import Advice


@dataclass(frozen=True, eq=False)
class Snapshot:
    """One run's results. Every pair in it is two rows of `sides`."""

    version: str
    relation: str
    sides: Sides
    anchors: Anchors
    blocked: pa.Table
    negatives: pa.Table
    recall_note: str | None
    # Without a model, as when blocking has failed its check, labels can still be mended.
    advice: Advice | None
    explain: Callable[[pa.Table], Explanation] | None


@dataclass(frozen=True)
class Health:
    state: Literal["current", "behind", "running", "failed"]
    problem: str | None = None


class Pipeline(Protocol):
    """Each method may raise InputError."""

    def tasks(self) -> list[str]: ...

    def snapshot(self, task: str) -> Snapshot | None:
        """The same object until a run lands, and None before the first has found candidates."""

    def health(self, task: str) -> Health: ...
