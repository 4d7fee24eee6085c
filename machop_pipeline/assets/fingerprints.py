"""Digests of everything that an asset's result depends on."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from machop_pipeline.assets.declaration import Asset, Workbench
from machop_pipeline.labels.source_folders import files_of
from machop_pipeline.resources.project import Task
from machop_pipeline.runtime.artifact_store import Artifact, digest_of, file_digest
from machop_pipeline.runtime.code_version import code_version
from machop_pipeline.runtime.user_code import function_file


def fingerprint(asset: Asset, read: Any, upstream: Mapping[str, Artifact]) -> str:
    return digest_of([asset.name, code_version(), read, lineage(asset, upstream)])


def is_current(
    artifact: Artifact, asset: Asset, read: Any, upstream: Mapping[str, Artifact], bench: Workbench
) -> bool:
    """An interrupted step may have replaced its outputs, whatever has been undone since."""
    return (
        artifact.fingerprint == fingerprint(asset, read, upstream)
        and all((bench.task.out / name).exists() for name in asset.outputs)
        and not (asset.outputs and bench.artifacts.is_unfinished(bench.task.name, asset.name))
    )


def lineage(asset: Asset, upstream: Mapping[str, Artifact]) -> dict[str, str]:
    return {parent: upstream[parent].data_version for parent in asset.after}


def source_state(asset: Asset, bench: Workbench) -> str | None:
    """What the asset would borrow now. It is kept apart from the fingerprint."""
    if not asset.borrows:
        return None
    stored = [source.current(name) for source in bench.source_benches for name in asset.borrows]
    files = [
        (role, input_digest(file))
        for folder in bench.task.source_folders
        for role, found in files_of(bench.task.root / folder).items()
        for file in found
    ]
    return digest_of([[artifact and artifact.data_version for artifact in stored], files])


def input_digest(path: Path | None) -> str | None:
    """None for a file that cannot be read: the asset then runs, and its reader says why."""
    try:
        return file_digest(path) if path else None
    except OSError:
        return None


def model_digest(name: str | None, task: Task) -> list[str | None]:
    """The files of a model that is given as a folder."""
    files = sorted((task.root / Path(name).expanduser()).glob("*")) if name else []
    return [input_digest(file) for file in files if file.is_file()]


def function_digests(names: Iterable[str | None], task: Task) -> list[str | None]:
    return [
        input_digest(function_file(name, task.root) or _module_file(name)) for name in names if name
    ]


def _module_file(name: str) -> Path | None:
    with suppress(ImportError, ValueError):
        spec = find_spec(name.rpartition(":")[0])
        return Path(spec.origin) if spec and spec.origin else None
    return None
