"""A task's assets, each after its parents."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from machop_pipeline.assets import (
    adapting,
    candidates,
    clusters,
    features,
    results,
    scores,
    text,
    training,
)
from machop_pipeline.assets.declaration import Asset
from machop_pipeline.resources.project import Task
from machop_pipeline.runtime.settings import TaskSettings

ASSETS = [
    candidates.raw_collections,
    candidates.processed_entries,
    text.record_embeddings,
    text.topic_classifier,
    candidates.blocked_candidates,
    text.injected_structures,
    features.pair_features,
    training.sampled_negatives,
    training.labels,
    training.blocking_audit,
    training.training_set,
    adapting.adapted_model,
    training.trained_matcher,
    scores.scored_pairs,
    results.matches,
    clusters.clusters,
    results.label_queue,
    results.report,
]


def task_assets(settings: TaskSettings) -> list[Asset]:
    unused = {asset.name for asset in ASSETS if not asset.used_if(settings)}
    return [
        replace(asset, after=[parent for parent in asset.after if parent not in unused])
        for asset in ASSETS
        if asset.name not in unused
    ]


def parents(asset: Asset, task: Task) -> list[tuple[str, str]]:
    """Task and asset, those in its source tasks included."""
    borrowed = [(source.name, name) for source in task.source_tasks for name in asset.borrows]
    return [(task.name, name) for name in asset.after] + borrowed


def with_ancestors(names: Iterable[str], settings: TaskSettings) -> list[Asset]:
    assets, wanted = task_assets(settings), set(names)
    for other in reversed(assets):
        if other.name in wanted:
            wanted.update(other.after)
    return [other for other in assets if other.name in wanted]
