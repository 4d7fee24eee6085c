"""Reads and checks what the API is given."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from machop_pipeline.blocking.candidates import block
from machop_pipeline.labels.anchors import Anchors, are_gone
from machop_pipeline.labels.files import read_typed
from machop_pipeline.labels.locate import refuse_unknown_ids, rows_of
from machop_pipeline.labels.source_folders import LabelledFolder
from machop_pipeline.processing.corpus import Corpus, index_text
from machop_pipeline.reading.collections import read_collection
from machop_pipeline.reading.sources import Source
from machop_pipeline.runtime.caches import remove_old_checkpoints, user_cache
from machop_pipeline.runtime.dask_executor import executor_for
from machop_pipeline.runtime.device import Device
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.label_store import LABELS
from machop_pipeline.runtime.records import Collection, Sides
from machop_pipeline.runtime.settings import NO_SOURCE, TaskSettings, dask_settings
from machop_pipeline.stages.preparing import Workplace, index_related
from machop_pipeline.stages.sources import read_folders, warn_of_unused_sources


def workplace(task: TaskSettings, dask: str | dict | None = None) -> Workplace:
    executor = executor_for(dask_settings(dask))
    remove_old_checkpoints(user_cache())
    return Workplace(Path(), user_cache(), Device(**task.device.model_dump()), executor)


def read_sides(left: Source, right: Source | None, id_column: str | None) -> Sides:
    return Sides(
        _read(left, "left", id_column), None if right is None else _read(right, "right", id_column)
    )


def blocked_corpus(sides: Sides, task: TaskSettings, place: Workplace) -> tuple[Corpus, pa.Table]:
    if task.relation == "related":
        corpus: Corpus = index_related(sides, task, place)
    else:
        corpus = index_text(sides, keep_constants=task.keep_constants)
    return corpus, block(sides, corpus, task, place.root, place.executor)


def source_folders(task: TaskSettings, *inputs: Source | None) -> dict[str, LabelledFolder]:
    if task.matcher == "dame" and not task.sources:
        raise InputError(f"{NO_SOURCE}.")
    if not task.adapts:
        warn_of_unused_sources(task)
        return {}
    files = [Path(str(given)) for given in inputs if _is_path(given)]
    return read_folders(task.sources, task, Path(), files)


def _is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def name_of(source: Source, role: str) -> str:
    return str(source) if _is_path(source) else f"the {role} DataFrame"


def _read(source: Source, side: str, id_column: str | None) -> Collection:
    return read_collection(source, id_column=id_column, name=name_of(source, side))


def gather_labels(labels: Source | Sequence[Source] | None, anchors: Anchors) -> pa.Table:
    sources = labels if isinstance(labels, list | tuple) else [] if labels is None else [labels]
    tables = [LABELS.empty_table()]
    for source in sources:
        typed = read_typed(source)
        tables.append(anchors.follow(typed))
        placed = tables[-1].append_column("place", typed["place"])
        refuse_unknown_ids(placed.filter(pc.invert(are_gone(placed))), anchors.raw)
    # review.xlsx repeats the labels it was made from. Keep each row's last copy, so that passing
    # both does not grow the next one.
    stacked = pa.concat_tables(tables)
    numbered = stacked.append_column("row", pa.array(np.arange(len(stacked))))
    last = numbered.group_by(stacked.column_names).aggregate([("row", "max")])["row_max"]
    return stacked.take(np.sort(last.to_numpy()))


def rows_in(pairs: pa.Table, sides: Sides) -> tuple[np.ndarray, np.ndarray]:
    return rows_of(pairs["left_id"], sides.left), rows_of(pairs["right_id"], sides.partner)


def refuse_overwriting(outputs: list[Path], inputs: list[Source | None]) -> None:
    for source in (Path(str(source)) for source in inputs if _is_path(source)):
        for output in outputs:
            if output.resolve() == source.resolve():
                raise InputError(f"{output}: is an input of this run. Choose another --out.")
            if source.is_dir() and output.resolve().is_relative_to(source.resolve()):
                raise InputError(
                    f"{output}: lies in {source}, an input of this run. Choose another --out."
                )
