"""What the report shows of DAME: which experts it relies on, and how the domains lie."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from machop_pipeline.adaptation.mixture import Mixture
from machop_pipeline.adaptation.tsne import tsne
from machop_pipeline.matchers.neural.batches import Output, predict
from machop_pipeline.matchers.neural.inputs import Example
from machop_pipeline.matchers.neural.matcher import margins
from machop_pipeline.matchers.neural.trainer import Labelled, best_f1
from machop_pipeline.runtime.device import Device

_SOURCE_POINTS, _TARGET_POINTS = 300, 150
_DRAWS = 5


def embed(network: Mixture, examples: Sequence[Example], device: Device) -> Tensor:
    """`Mixture.embeddings` of each example. They and the network end up on the CPU."""
    plain = [{name: e[name] for name in e if name != "domain"} for e in examples]
    with device.claimed() as device:
        embeddings = predict(Output(network, Mixture.embeddings), plain, device)
    network.cpu()
    return embeddings


@torch.no_grad()
def diagnose(
    network: Mixture, names: list[str], embeddings: Tensor, domains: NDArray, labels: NDArray
) -> dict[str, Any]:
    """First come the sources' held-out pairs, with these domains and labels, then the target's."""
    mixed, weights = network.attend(embeddings)
    count, random = len(domains), np.random.default_rng(0)
    reliance = (weights[count:] if count < len(weights) else weights).mean(dim=0).tolist()
    is_match = np.append(labels, margins(network.output(mixed[count:])) >= 0)
    owners = [*(names[domain] for domain in domains), *[None] * (len(mixed) - count)]
    groups = [np.flatnonzero(domains == domain) for domain in range(len(names))]
    sizes = [_SOURCE_POINTS // len(names)] * len(names)
    rows = np.concatenate(
        [
            random.permutation(group[is_match[group] == verdict])[: max(size // 2, 1)]
            for group, size in zip(
                [*groups, np.arange(count, len(owners))], [*sizes, _TARGET_POINTS], strict=True
            )
            for verdict in (False, True)
        ]
    )
    places = tsne(mixed[rows].numpy()).round(3).tolist()
    own = network.own_experts(torch.from_numpy(domains))
    return {
        "reliance": dict(sorted(zip(names, reliance, strict=True), key=lambda item: -item[1])),
        "embedding": [
            {"domain": owners[row], "match": bool(is_match[row]), "x": x, "y": y}
            for row, (x, y) in zip(rows, places, strict=True)
        ],
        "dropped": {"on": "sources"} | _dropping(network, embeddings[:count], labels, own),
    }


@torch.no_grad()
def dropped_on_target(network: Mixture, labelled: Labelled, device: Device) -> dict[str, Any]:
    embeddings = embed(network, labelled.examples, device)
    return {"on": "target"} | _dropping(network, embeddings, labelled.classes == 1)


def _dropping(
    network: Mixture, embeddings: Tensor, is_match: NDArray, own: Tensor | None = None
) -> dict[str, Any]:
    """F1 with some experts drawn at random, each time at its best cut-off."""
    random, experts = np.random.default_rng(0), len(network.experts)

    def f1(logits: Tensor) -> float:
        return best_f1(margins(logits), is_match)[0]

    def with_experts(count: int) -> float:
        order = torch.from_numpy(random.permutation(experts))
        order = order if own is None else order + experts * own
        dropped = order.argsort(dim=-1).argsort(dim=-1) >= count
        return f1(network.output(network.attend(embeddings, dropped)[0]))

    return {
        "pairs": len(embeddings),
        "global_f1": f1(network.general_head(embeddings[:, 0])),
        "curve": [
            {"experts": count, "f1": float(np.mean([with_experts(count) for _ in range(_DRAWS)]))}
            for count in range(1, experts + (own is None))
        ],
    }
