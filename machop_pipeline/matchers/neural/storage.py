"""Builds the parts that every transformer has, and keeps them as JSON and safetensors."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from machop_pipeline.matchers.neural.backbone import load_backbone, quietly
from machop_pipeline.matchers.neural.inputs import Inputs
from machop_pipeline.matchers.neural.networks import Encoder, Network
from machop_pipeline.matchers.neural.settings import ModelUnavailable, TransformerSettings
from machop_pipeline.matchers.neural.trainer import seeded
from machop_pipeline.runtime.errors import InputError

FORMAT_VERSION = 1
_DESCRIPTION, _WEIGHTS, _BACKBONE = "transformer.json", "added.safetensors", "backbone"
_OWN = "encoder.backbone."  # the weights that are in the backbone's folder


def new_encoder(
    settings: TransformerSettings, seed: int, folder: Path | None = None
) -> tuple[Encoder, Inputs]:
    with seeded(seed):
        backbone, tokenizer = load_backbone(str(folder or settings.backbone), settings.layers)
        positions = getattr(backbone.config, "max_position_embeddings", settings.max_length)
        return Encoder(backbone, settings), Inputs(tokenizer, settings, positions)


def save_network(folder: Path, network: Network, inputs: Inputs, **description: Any) -> None:
    with quietly():
        network.encoder.backbone.save_pretrained(folder / _BACKBONE)
        inputs.tokenizer.save_pretrained(folder / _BACKBONE)
    added = {name: w for name, w in network.state_dict().items() if not name.startswith(_OWN)}
    save_file(added | {"rarity": torch.from_numpy(inputs.rarity)}, folder / _WEIGHTS)
    description |= {"format": FORMAT_VERSION, "settings": asdict(inputs.settings)}
    (folder / _DESCRIPTION).write_text(json.dumps(description, indent=1))


@contextmanager
def saved_encoder(
    folder: Path, kind: type[TransformerSettings] = TransformerSettings
) -> Iterator[tuple[Encoder, Inputs, dict[str, Any]]]:
    """The parts and the description. Call `restore` on the network that is built from them."""
    try:
        description = json.loads((folder / _DESCRIPTION).read_bytes())
        if description["format"] > FORMAT_VERSION:
            raise InputError(f"{folder} was saved by a newer Machop. Upgrade machop-pipeline.")
        settings = kind(**description["settings"])
        # Strictly, or the hub would be asked for a model of that name.
        yield *new_encoder(settings, 0, (folder / _BACKBONE).resolve(strict=True)), description
    except (
        OSError,
        ValueError,
        LookupError,
        TypeError,
        RuntimeError,
        SafetensorError,
        ModelUnavailable,
    ) as error:
        raise InputError(f"{folder} is damaged or incomplete. Train the model again.") from error


def restore(folder: Path, network: Network, inputs: Inputs) -> None:
    added = load_file(folder / _WEIGHTS)
    inputs.rarity = added.pop("rarity").numpy().copy()
    backbone = {name: w for name, w in network.state_dict().items() if name.startswith(_OWN)}
    network.load_state_dict(backbone | added)
