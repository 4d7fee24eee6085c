"""Keeps a cluster's id from run to run, and lists the merges and splits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from machop_pipeline.processing.identity import (
    Hashes,
    content_keys,
    places_of,
    text_hashes,
    told_apart,
)
from machop_pipeline.processing.successors import Edition, successors
from machop_pipeline.resolution.cardinality import within_cardinality
from machop_pipeline.resolution.merging import id_keys, raw_rows
from machop_pipeline.runtime.checksums import arrays_checksum
from machop_pipeline.runtime.drafts import whole_file
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.records import Collection, Sides

FORMAT_VERSION = 1
MERGE, SPLIT = 0, 1
_CHANGES = ["revision", "change", "earlier_cluster", "cluster", "records"]


def identities(clustered: pa.Table, raw: Sides) -> Hashes:
    """A record is known by its id, or by its content where ids are row numbers."""
    keys = id_keys(clustered)
    if any(side.ids_are_row_numbers for side in raw.collections):
        rows = raw_rows(clustered, raw)
        held = [_names(side) + np.uint64(n) for n, side in enumerate(raw.collections)]
        keys[rows >= 0] = np.concatenate(held)[rows[rows >= 0]]
    return keys


def _names(records: Collection) -> Hashes:
    if records.ids_are_row_numbers:
        return told_apart(content_keys(records))
    return text_hashes(records.ids)


@dataclass(frozen=True)
class History:
    """The last cluster of every record ever seen, so that one which comes back finds its id."""

    records: Hashes = field(default_factory=lambda: np.zeros(0, np.uint64))
    clusters: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    changes: NDArray[np.int64] = field(default_factory=lambda: np.zeros((0, 5), np.int64))
    issued: int = 0  # no id under this is ever given to another cluster

    def renamed(self, editions: Sequence[tuple[Edition, Edition]]) -> History:
        """With each record under its name of today too, where a change of its file gave it one."""
        history = self
        for side, both in enumerate(editions):
            found = successors(*both, lambda records: pa.array(_names(records)))
            if not found or not len(found.old_names):
                continue
            old = np.asarray(found.old_names) + np.uint64(side)
            new = np.asarray(found.new_names) + np.uint64(side)
            places = places_of(old, history.records)
            new, places = new[places >= 0], places[places >= 0]
            others = places_of(history.records, new) < 0
            history = replace(
                history,
                records=np.append(new, history.records[others]),
                clusters=np.append(history.clusters[places], history.clusters[others]),
            )
        return history

    def followed_by(self, records: Hashes, groups: NDArray) -> History:
        """`groups` numbers today's clusters from 0. Their records come first in the result.

        An id goes to the cluster that holds most of its records. Of several, a cluster takes
        the one that brings most, and then the oldest.
        """
        places = places_of(records, self.records)
        known = places >= 0
        both = groups[known].astype(np.int64) << 32 | self.clusters[places[known]]
        links, shared = np.unique(both, return_counts=True)
        group, earlier = links >> 32, links & 0xFFFFFFFF
        merges, splits = (np.bincount(ends)[ends] > 1 for ends in (group, earlier))
        inherits = ~(contested := merges | splits)
        inherits[contested] = within_cardinality(
            group[contested], earlier[contested], -1 / shared[contested], "one-to-one"
        )
        ids = np.full(int(groups.max()) + 1, -1, np.int64)
        ids[group[inherits]] = earlier[inherits]
        fresh = np.flatnonzero(ids < 0)
        ids[fresh] = self.issued + np.arange(len(fresh))

        revision = self.changes[:, 0].max(initial=0) + 1
        moves = [np.full(len(links), revision), earlier, ids[group], shared]
        listed = [
            np.insert(np.column_stack([part[rows & ~inherits] for part in moves]), 1, kind, axis=1)
            for kind, rows in ((MERGE, merges), (SPLIT, splits))
        ]
        absent = np.ones(len(self.records), bool)
        absent[places[known]] = False
        return History(
            np.append(records, self.records[absent]),
            np.append(ids[groups], self.clusters[absent]),
            np.concatenate([self.changes, *listed]),
            self.issued + len(fresh),
        )

    def changes_table(self) -> pa.Table:
        table = pa.table(list(self.changes.T), _CHANGES)
        return table.set_column(1, "change", pa.array(["merge", "split"]).take(table["change"]))

    def save(self, path: Path) -> None:
        stored = vars(self) | {"issued": [self.issued], "format": [FORMAT_VERSION]}
        stored["checksum"] = [arrays_checksum(stored)]
        with whole_file(path) as draft:
            save_file({name: np.ascontiguousarray(value) for name, value in stored.items()}, draft)

    @classmethod
    def load(cls, path: Path) -> History:
        try:
            stored = load_file(path)
            if "checksum" in stored and stored.pop("checksum")[0] != arrays_checksum(stored):
                raise ValueError("wrong checksum")
            if stored["format"][0] > FORMAT_VERSION:
                raise InputError(f"{path}: a newer Machop wrote it. Upgrade machop-pipeline.")
            issued = int(stored["issued"][0])
            return cls(stored["records"], stored["clusters"], stored["changes"], issued)
        except (SafetensorError, KeyError, ValueError) as error:
            raise InputError(
                f"{path}: the history of cluster ids is damaged. Restore it, or delete it to go "
                "on from the ids of the last run."
            ) from error
