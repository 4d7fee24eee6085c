"""What lets an asset build on its version for an earlier generation of the records.

Pairs are row numbers, so each such version keeps the keys of the records that it was made for.
However many generations it has missed, its rows are translated from those.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from machop_pipeline.runtime.artifact_store import Artifact, Tables, link

if TYPE_CHECKING:
    from machop_pipeline.processing.corpus import Corpus
    from machop_pipeline.processing.identity import Hashes
    from machop_pipeline.runtime.records import Sides
    from machop_pipeline.stages.growing import Renumbering

GROWTH = "growth"  # the part of a version that only later versions read
KEYS, BASE_KEYS, HELD = "keys.npz", "base_keys.npz", "held.npy"
T = TypeVar("T")

_latest: dict[str, tuple[object, Any]] = {}


def save_keys(keys: list[Hashes], draft: Tables) -> None:
    (draft.folder / GROWTH).mkdir()
    np.savez(draft.folder / GROWTH / KEYS, *keys)


def load_keys(stored: Tables, name: str = KEYS) -> list[Hashes]:
    with np.load(stored.folder / GROWTH / name) as sides:
        return list(sides.values())


def keep_keys(records: Artifact, draft: Tables) -> None:
    link(records.folder / GROWTH / KEYS, draft.folder / GROWTH / KEYS)


def is_grown(records: Artifact | None) -> bool:
    """Whether this version of processed_entries builds on that of the last full run."""
    return records is not None and f"{GROWTH}/{HELD}" in records.sizes


def renumbering(earlier: Artifact, records: Artifact) -> Renumbering:
    from machop_pipeline.stages.growing import Renumbering

    versions = earlier.facts["records"], records.data_version
    return once(
        "renumbering", versions, lambda: Renumbering.between(*map(load_keys, (earlier, records)))
    )


def load_corpus(records: Artifact, sides: Sides) -> Corpus:
    from machop_pipeline.processing.corpus import Corpus
    from machop_pipeline.processing.extension import extended

    base = Corpus.load(records.folder / "corpus")
    if not is_grown(records):
        return base
    held = records.folder / GROWTH / HELD
    return once("corpus", records.data_version, lambda: extended(base, sides, np.load(held)))


def once(kind: str, version: object, make: Callable[[], T]) -> T:
    """The steps of a run share a process, and several need the same thing."""
    latest = _latest.get(kind)
    if latest is None or latest[0] != version:
        latest = _latest[kind] = version, make()
    return latest[1]
