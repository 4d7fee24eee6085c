"""The pretrained part of the light matcher: trees that score a pair alone, and a small network
that revises the score by its context. `python -m benchmarks.prior.build` rebuilds it."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from machop_pipeline.matchers.trees import Columns, Trees, matrix

SHIPPED = Path(__file__).with_name("pretrained")


@dataclass(frozen=True)
class Network:
    """One hidden layer. Trees in its place jumped between the few tasks they had seen."""

    names: list[str]
    weights: dict[str, NDArray[np.float32]]

    def logits(self, features: Columns) -> NDArray:
        w = self.weights
        rows = (matrix(features, self.names).clip(w["lowest"], w["highest"]) - w["mean"]) / w["scale"]
        hidden = np.maximum(rows @ w["hidden"] + w["hidden_bias"], 0)
        return rows @ w["direct"] + hidden @ w["output"] + w["bias"]


@dataclass(frozen=True)
class Prior:
    pair: Trees
    networks: dict[str, Network]  # "link" and "duplicates"
    sources: list[str]

    def network(self, single: bool) -> Network:
        return self.networks["duplicates" if single else "link"]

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
    def load(cls, folder: Path = SHIPPED) -> Prior:
        described = json.loads((folder / "prior.json").read_text())
        networks = {
            kind: Network(names, load_file(folder / f"{kind}.safetensors"))
            for kind, names in described["networks"].items()
        }
        return cls(Trees.from_json(described["pair"]), networks, described["sources"])
