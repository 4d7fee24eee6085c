"""A task's assets, each after its parents."""

from __future__ import annotations

from dataclasses import replace

from machop_pipeline.assets import candidates, results, text, training
from machop_pipeline.assets.declaration import Asset
from machop_pipeline.runtime.settings import TaskSettings

ASSETS = [
    candidates.raw_collections,
    candidates.processed_entries,
    text.record_embeddings,
    text.topic_classifier,
    candidates.blocked_candidates,
    text.injected_structures,
    candidates.pair_features,
    training.sampled_negatives,
    training.labels,
    training.blocking_audit,
    training.training_set,
    training.trained_matcher,
    results.scored_pairs,
    results.matches,
    results.clusters,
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


def ancestors(asset: Asset, settings: TaskSettings) -> list[Asset]:
    assets, wanted = task_assets(settings), set(asset.after)
    for other in reversed(assets):
        if other.name in wanted:
            wanted.update(other.after)
    return [other for other in assets if other.name in wanted]
