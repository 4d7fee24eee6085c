"""Dagster resources that wrap the stores, the executor and the device."""

from pathlib import Path

import dagster as dg

from machop_pipeline.resources.project import Project
from machop_pipeline.runtime.artifact_store import ArtifactStore
from machop_pipeline.runtime.dask_executor import executor_for
from machop_pipeline.runtime.device import Device
from machop_pipeline.runtime.executor import Executor
from machop_pipeline.runtime.label_store import LabelStore
from machop_pipeline.runtime.settings import DeviceSettings, dask_settings


class ArtifactStoreResource(dg.ConfigurableResource):
    """Every asset's result, as immutable versions."""

    folder: str

    def open(self) -> ArtifactStore:
        return ArtifactStore(Path(self.folder))


class LabelStoreResource(dg.ConfigurableResource):
    """Every label and its history, in SQLite."""

    path: str

    def open(self) -> LabelStore:
        return LabelStore(Path(self.path))


class ExecutorResource(dg.ConfigurableResource):
    """Runs the shards of blocking and scoring. Without `threads` it uses every core.

    `dask` is `local` or a scheduler's address, and `workers` sizes a local cluster.
    """

    threads: int | None = None
    dask: str | None = None
    workers: int | None = None

    def open(self) -> Executor:
        sized = {"workers": self.workers} if self.dask == "local" else self.dask
        return executor_for(dask_settings(sized), self.threads)


class DeviceResource(dg.ConfigurableResource):
    """Where transformers run. What is left out comes from each task's `device`."""

    kind: str | None = None
    precision: str | None = None

    def open(self, task: DeviceSettings) -> Device:
        return Device(self.kind or task.kind, self.precision or task.precision)


def project_resources(project: Project) -> dict[str, dg.ConfigurableResource]:
    executor = ExecutorResource()
    if dask := project.dask:
        executor = ExecutorResource(dask=dask.scheduler or "local", workers=dask.workers)
    # The prefix keeps these apart from the resources of a project that takes the assets in.
    return {
        "machop_artifacts": ArtifactStoreResource(folder=str(project.artifact_folder)),
        "machop_labels": LabelStoreResource(path=str(project.label_file)),
        "machop_executor": executor,
        "machop_device": DeviceResource(),
    }
