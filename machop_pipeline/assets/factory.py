"""Turns the declared assets into Dagster's, one group a task."""

import os
from collections.abc import Callable, Iterator
from typing import Any

import dagster as dg

from machop_pipeline.assets.checks import Verdict
from machop_pipeline.assets.curves import curve_markdown
from machop_pipeline.assets.declaration import Asset, Workbench, verdicts_of
from machop_pipeline.assets.graph import parents, task_assets
from machop_pipeline.assets.materialize import UpstreamError, materialize
from machop_pipeline.resources.project import PAGE_URL_VARIABLE, Task
from machop_pipeline.resources.services import (
    ArtifactStoreResource,
    DeviceResource,
    ExecutorResource,
    LabelStoreResource,
)
from machop_pipeline.runtime.artifact_store import Artifact
from machop_pipeline.runtime.errors import InputError

FULL_TAG = "machop/full"
TASK_TAG = "machop/task"  # on the runs that Machop plans itself

Listener = Callable[[str, Artifact], None]


def dagster_assets(task: Task, on_done: Listener | None = None) -> list[dg.AssetsDefinition]:
    return [_dagster_asset(asset, task, on_done) for asset in task_assets(task.settings)]


def _dagster_asset(asset: Asset, task: Task, on_done: Listener | None) -> dg.AssetsDefinition:
    key = dg.AssetKey([task.name, asset.name])

    @dg.multi_asset(
        name=f"{task.name.replace('-', '__')}__{asset.name}",
        specs=[
            dg.AssetSpec(
                key,
                deps=[dg.AssetKey(parent) for parent in parents(asset, task)],
                description=f"{asset.compute.__doc__}{_page_link(task)}",
                group_name=task.name.replace("-", "_"),
            )
        ],
        check_specs=[
            dg.AssetCheckSpec(
                check.name,
                asset=key,
                description=check.description,
                blocking=check.level == "block",
            )
            for check in asset.checks
        ],
    )
    def compute(
        context: dg.AssetExecutionContext,
        machop_artifacts: ArtifactStoreResource,
        machop_labels: LabelStoreResource,
        machop_executor: ExecutorResource,
        machop_device: DeviceResource,
    ) -> Iterator[dg.MaterializeResult]:
        try:
            services = machop_artifacts.open(), machop_labels.open(), machop_executor.open()
            device, full = machop_device.open(task.settings.device), context.run.tags.get(FULL_TAG)
            bench = Workbench(task, *services, device, full == "true")
            is_planned = TASK_TAG in context.run.tags and not bench.full
            artifact = materialize(asset, bench, only_if_stale=is_planned)
        except (InputError, UpstreamError, OSError) as error:
            raise dg.Failure(str(error), allow_retries=False) from error
        if on_done:
            on_done(asset.name, artifact)
        yield dg.MaterializeResult(
            asset_key=key,
            data_version=dg.DataVersion(artifact.data_version),
            metadata={
                **{name: n for name, n in artifact.facts["counts"].items() if n is not None},
                **{name: dg.MetadataValue.path(task.out / name) for name in asset.outputs},
                **{
                    f"preview of {name}": _table(rows)
                    for name, rows in artifact.facts["previews"].items()
                    if rows
                },
                **_learning(artifact.facts["curve"]),
                "seconds": artifact.facts["seconds"],
                "artifact": dg.MetadataValue.path(artifact.folder),
            },
            check_results=[_result(*named) for named in verdicts_of(artifact).items()],
        )

    return compute


def _page_link(task: Task) -> str:
    url = os.environ.get(PAGE_URL_VARIABLE)
    return f"\n\n[Open the labelling page]({url}/?task={task.name})" if url else ""


def _learning(curve: list[dict[str, Any]]) -> dict[str, Any]:
    if not curve:
        return {}
    return {"learning curve": dg.MetadataValue.md(curve_markdown(curve)), "epochs": _table(curve)}


def _result(name: str, verdict: Verdict) -> dg.AssetCheckResult:
    metadata: dict[str, Any] = {"result": verdict.message, "expectation": verdict.expectation}
    if verdict.offenders:
        metadata["rows"] = _table(verdict.offenders)
    severities = dg.AssetCheckSeverity
    return dg.AssetCheckResult(
        check_name=name,
        passed=verdict.status == "pass",
        severity=severities.WARN if verdict.status == "warn" else severities.ERROR,
        metadata=metadata,
    )


def _table(rows: list[dict[str, Any]]) -> dg.TableMetadataValue:
    # Not Markdown, where a record could turn into a link or an image.
    return dg.MetadataValue.table(
        [dg.TableRecord(row) for row in rows],
        dg.TableSchema([dg.TableColumn(name) for name in rows[0]]),
    )
