"""Turns a labelled folder into a source domain, its records read as the task reads its own."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from machop_pipeline.adaptation.domains import Source
from machop_pipeline.blocking.candidates import block, candidates_of
from machop_pipeline.cascade.domains import source_of
from machop_pipeline.labels.locate import locate_labels
from machop_pipeline.labels.source_folders import LabelledFolder, files_of, read_labelled_folder
from machop_pipeline.processing.corpus import index_text
from machop_pipeline.processing.pipeline import process
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.records import Sides, find_pairs, pair_rows, pair_table
from machop_pipeline.runtime.settings import ProcessorSettings, ResumeSettings, TaskSettings
from machop_pipeline.stages.preparing import Workplace, inject_topics

if TYPE_CHECKING:
    from machop_pipeline.matchers.topic_classifier import LearnedTopics

log = logging.getLogger(__name__)


def warn_of_unused_sources(task: TaskSettings) -> None:
    if task.sources and not task.adapts:
        log.warning(f"The matcher {task.matcher} uses no sources. Use auto or dame for them.")


def read_folders(
    paths: Sequence[str],
    task: TaskSettings,
    root: Path,
    inputs: Sequence[Path],
    taken: Collection[str] = (),
) -> dict[str, LabelledFolder]:
    """By a short name that is not `taken`. `inputs` are the task's own files."""
    folders: dict[Path, str] = {}
    for path in paths:
        folders.setdefault((root / path).resolve(), path)
    uses, found = Counter([*taken, *(folder.name for folder in folders)]), {}
    for folder, path in folders.items():
        files = files_of(folder)
        tables = {file.resolve() for side in ("left", "right") for file in files.get(side, [])}
        if tables and tables == {file.resolve() for file in inputs}:
            raise InputError(
                f"{path}: holds this task's own records, so it cannot be its source. "
                "Give its labels with --labels, or under the key labels."
            )
        name = folder.name if uses[folder.name] == 1 else path
        found[name] = read_labelled_folder(root / path, task.id)
    return found


def folder_source(
    name: str,
    folder: LabelledFolder,
    task: TaskSettings,
    topics: LearnedTopics | None,
    place: Workplace,
) -> Source:
    plain = _without_attribute_names(task, folder.raw)
    sides = process(folder.raw, plain, place.root).sides
    pairs = locate_labels(folder.labels, sides).pairs.select(["left", "right", "label"])
    if folder.lists_every_match:
        near = candidates_of(block(sides, index_text(sides), plain, place.root, place.executor))
        pairs = _with_non_matches(pairs, near, sides, chains=task.relation == "same")
    if plain.injection.classifier != "none":
        sides = inject_topics(sides, plain, topics, pairs).sides
    source = source_of(name, sides, pairs)
    if problem := source.problem():
        raise InputError(problem)
    return source


def _without_attribute_names(task: TaskSettings, source: Sides) -> TaskSettings:
    """The task's way of reading, less what is written for its own columns."""
    own = task.processors
    resumes = ResumeSettings(enabled=own.resumes.enabled and not source.single)
    return TaskSettings(
        processors=ProcessorSettings(clean=own.clean, postings=own.postings, resumes=resumes),
        injection=task.injection.model_copy(update={"attributes": ()}),
    )


def _with_non_matches(listed: pa.Table, near: pa.Table, sides: Sides, chains: bool) -> pa.Table:
    """Adds the near neighbours of the listed records: random pairs would teach nothing.

    With `chains`, records that a chain of listed pairs joins are a match.
    """
    shift = 0 if sides.single else len(sides.left)
    count = shift + len(sides.partner)
    near = near.filter(find_pairs(near, listed) < 0)
    (a, b), (left, right) = pair_rows(listed), pair_rows(near)
    links = coo_array((np.ones(len(a)), (a, b + shift)), shape=(count, count))
    _, entity = connected_components(links, directed=False)
    # The list may never have been meant to cover two records that it does not name.
    named = np.bincount(entity)[entity] > 1
    is_match = (entity[left] == entity[right + shift]) & chains
    added = pair_table(left, right, label=is_match.astype(np.int8))
    return pa.concat_tables([listed, added.filter(named[left] | named[right + shift])])
