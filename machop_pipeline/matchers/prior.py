"""The pretrained part of the light matcher: trees that score a pair alone, and a small network
that revises the score by its context. `python -m benchmarks.prior.build` rebuilds it."""

from __future__ import annotations

import json
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from machop_pipeline.matchers.features import SHARD
from machop_pipeline.matchers.trees import Columns, Trees, matrix
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.executor import LOCAL, Executor

DAMAGE = (OSError, ValueError, KeyError, TypeError, SafetensorError)
_CACHED_ROWS = 2048  # so that a block stays in the processor's cache
SHIPPED = Path(__file__).with_name("pretrained")


@dataclass(frozen=True)
class Network:
    """One hidden layer. Trees in its place jumped between the few tasks they had seen."""

    names: list[str]
    weights: dict[str, NDArray[np.float32]]

    def logits(self, features: Columns) -> NDArray:
        w = self.weights
        rows = matrix(features, self.names)
        logits = np.empty(len(rows), np.float32)
        for start in range(0, len(rows), _CACHED_ROWS):
            block = rows[start : start + _CACHED_ROWS].clip(w["lowest"], w["highest"])
            block -= w["mean"]
            block /= w["scale"]
            hidden = block @ w["hidden"]
            np.maximum(np.add(hidden, w["hidden_bias"], out=hidden), 0, out=hidden)
            logits[start : start + _CACHED_ROWS] = block @ w["direct"] + hidden @ w["output"]
        return logits + w["bias"]


@dataclass(frozen=True)
class Prior:
    pair: Trees
    networks: dict[str, Network]  # "link" and "duplicates"
    sources: list[str]

    def network(self, single: bool) -> Network:
        return self.networks["duplicates" if single else "link"]

    @cached_property
    def column(self) -> str:
        """Where `annotate` puts the logits. Named by content, so no other prior trusts them.

        Saved models name it among their features, so the way it is made must never change.
        """
        return f"prior:{zlib.crc32(self.pair.text.encode()):08x}"

    def annotate(self, features: pa.Table, executor: Executor = LOCAL) -> pa.Table:
        """The features with this prior's pair logits, which no label changes."""
        if self.column in features.column_names:
            return features
        logits = executor.map_shards(
            lambda start, stop: self.pair.logits(features[start:stop]),
            len(features),
            size=SHARD,
            title="Scoring",
            local=True,
        )
        return features.append_column(self.column, pa.array(np.concatenate(logits), pa.float32()))

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        described = {
            "sources": self.sources,
            "networks": {kind: network.names for kind, network in self.networks.items()},
            "pair": self.pair.to_json(),
        }
        (folder / "prior.json").write_text(json.dumps(described, indent=0))
        for kind, network in self.networks.items():
            save_file(network.weights, folder / f"{kind}.safetensors")

    @classmethod
    def load(cls, folder: Path | None = None) -> Prior:
        """The prior in `folder`, or the shipped one."""
        folder = folder or SHIPPED
        try:
            described = json.loads((folder / "prior.json").read_text())
            networks = {
                kind: Network(
                    described["networks"][kind], load_file(folder / f"{kind}.safetensors")
                )
                for kind in ("link", "duplicates")
            }
            return cls(Trees.from_json(described["pair"]), networks, described["sources"])
        except DAMAGE as error:
            raise InputError(
                f"{folder}: no whole prior is there. Restore or rebuild it."
            ) from error
