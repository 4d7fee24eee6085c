"""What an asset declares, and what its function is given. Nothing here needs Dagster."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from machop_pipeline.assets import generations
from machop_pipeline.assets.checks import Check, Expectation, Verdict
from machop_pipeline.resources.project import Task
from machop_pipeline.runtime.artifact_store import Artifact, ArtifactStore, Tables, link
from machop_pipeline.runtime.device import Device
from machop_pipeline.runtime.executor import LOCAL, Executor
from machop_pipeline.runtime.label_store import LabelStore
from machop_pipeline.runtime.records import Sides
from machop_pipeline.runtime.settings import TaskSettings

if TYPE_CHECKING:
    from machop_pipeline.processing.corpus import Corpus
    from machop_pipeline.processing.successors import Edition
    from machop_pipeline.stages.growing import Renumbering
    from machop_pipeline.stages.preparing import Workplace


@dataclass(frozen=True)
class Workbench:
    """A task with the opened resources."""

    task: Task
    artifacts: ArtifactStore
    labels: LabelStore
    executor: Executor = LOCAL
    device: Device | None = None  # in place of the task's
    full: bool = False  # nothing is carried over from an earlier run

    @property
    def settings(self) -> TaskSettings:
        return self.task.settings

    @property
    def place(self) -> Workplace:
        from machop_pipeline.stages.preparing import Workplace

        device = self.device or Device(**self.settings.device.model_dump())
        return Workplace(self.task.root, self.task.cache, device, self.executor)

    @property
    def source_benches(self) -> list[Workbench]:
        return [replace(self, task=source, full=False) for source in self.task.source_tasks]

    def current(self, asset: str) -> Artifact | None:
        return self.artifacts.current(self.task.name, asset)


@dataclass(frozen=True)
class Step(Workbench):
    """One materialization: it may read any asset upstream, and writes to `draft`."""

    upstream: Mapping[str, Artifact] = field(kw_only=True)
    draft: Tables = field(kw_only=True)
    lenders: Sequence[Step] = field(default=(), kw_only=True)  # its source tasks, to read from
    # Its last version, if that was made in the same way and only some records have changed since.
    earlier: Artifact | None = field(default=None, kw_only=True)

    def read(self, asset: str, table: str = "pairs") -> pa.Table:
        return self.upstream[asset].read(table)

    @cached_property
    def raw(self) -> Sides:
        return self.upstream["raw_collections"].read_sides()

    @cached_property
    def sides(self) -> Sides:
        return self.upstream["processed_entries"].read_sides()

    @cached_property
    def corpus(self) -> Corpus:
        from machop_pipeline.blocking.affinity import RelatedCorpus

        if stored := self.upstream.get("record_embeddings"):
            return RelatedCorpus.load(stored.folder / "corpus")
        return generations.load_corpus(self.upstream["processed_entries"], self.sides)

    @property
    def renumbering(self) -> Renumbering:
        """From the rows of `earlier` to today's."""
        assert self.earlier
        return generations.renumbering(self.earlier, self.upstream["processed_entries"])

    def records_seen_by(self, earlier: Artifact) -> tuple[Artifact, Artifact] | None:
        """The raw and the processed records that it was made for, if they are still kept."""
        store, task = self.artifacts, self.task.name
        processed = store.version(task, "processed_entries", earlier.facts["records"])
        if processed is None:
            return None
        raw = store.version(task, "raw_collections", processed.facts["lineage"]["raw_collections"])
        return (raw, processed) if raw else None

    def editions_since(self, earlier: Artifact | None) -> list[tuple[Edition, Edition]]:
        """Each collection as that version saw it and as it is, if it has changed and is kept."""
        from machop_pipeline.processing.successors import Edition

        if not (seen := earlier and self.records_seen_by(earlier)):
            return []
        raw, processed = seen
        is_todays = raw.data_version == self.upstream["raw_collections"].data_version
        if is_todays or raw.holds("right") == self.raw.single:
            return []
        then = map(Edition, raw.read_sides().collections, processed.read_sides().collections)
        now = map(Edition, self.raw.collections, self.sides.collections)
        return list(zip(then, now, strict=True))

    def is_behind(self, artifact: Artifact) -> bool:
        lineage = artifact.facts["lineage"].items()
        return any(self.upstream[parent].data_version != version for parent, version in lineage)

    def carried_over(self, *names: str) -> Result:
        """`earlier` as it was, with these of its files and folders."""
        assert self.earlier
        for name in names:
            if (self.earlier.folder / name).exists():
                link(self.earlier.folder / name, self.draft.folder / name)
        facts = self.earlier.facts
        counts = facts["counts"] | {"kept": "from the last run"}
        return Result(counts, verdicts_of(self.earlier), curve=facts["curve"], notes=facts["notes"])


@dataclass(frozen=True)
class Result:
    counts: dict[str, Any]
    checks: Mapping[str, Expectation | Verdict] = field(default_factory=dict)
    read: Any = None  # the new value of `reads`, for a step that changes it
    curve: Sequence[dict[str, Any]] = ()  # one row per epoch of training
    notes: dict[str, Any] = field(default_factory=dict)  # for other steps, and not shown


@dataclass(frozen=True)
class Asset:
    compute: Callable[[Step], Result]
    after: Sequence[str]
    reads: Callable[[Workbench], Any]
    checks: Sequence[Check]
    outputs: Sequence[str]
    used_if: Callable[[TaskSettings], bool]
    borrows: Sequence[str]
    grows: bool

    @property
    def name(self) -> str:
        return self.compute.__name__


def asset(
    *after: str,
    reads: Callable[[Workbench], Any] = lambda _: None,
    checks: Sequence[Check] = (),
    outputs: Sequence[str] = (),
    used_if: Callable[[TaskSettings], bool] = lambda _: True,
    borrows: Sequence[str] = (),
    grows: bool = False,
) -> Callable[[Callable[[Step], Result]], Asset]:
    """Declare an asset. The function gives it its name and description.

    `after` names its parents, of which a task skips those that it does not use. `reads` returns
    all else that the result depends on, such as settings and file digests. `outputs` names what
    it writes to the task's out folder.

    `borrows` names its parents in each of the task's source tasks. A change in a source makes
    the asset stale, but what follows it goes by its last version, and the sensor leaves it alone.

    An asset that `grows` is given `step.earlier`, and may compute only what has changed.
    """
    return lambda compute: Asset(compute, after, reads, checks, outputs, used_if, borrows, grows)


def verdicts_of(artifact: Artifact) -> dict[str, Verdict]:
    return {name: Verdict(**verdict) for name, verdict in artifact.facts["checks"].items()}


def blocked_by(artifact: Artifact) -> list[str]:
    return [name for name, verdict in verdicts_of(artifact).items() if verdict.blocks]
