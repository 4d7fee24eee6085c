"""Runs a backbone's linear layers in 8-bit integers, on an x86 processor."""

from __future__ import annotations

from copy import deepcopy
from typing import TypeVar

import torch
from torch import Tensor, nn

from machop_pipeline.matchers.neural.networks import Network

Whole = TypeVar("Whole", bound=Network)
# Inputs get 7 bits, since AVX2 adds pairs of products in 16.
_STEPS, _ZERO = 63, 64


class Int8Linear(nn.Module):
    """Each token has its own scale, so that no pair's score depends on the rest of its batch."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        weight, self.bias = layer.weight.detach(), layer.bias
        self.scales = weight.abs().amax(dim=1).clamp(min=1e-12) / 127
        self.zeros = torch.zeros(len(weight), dtype=torch.int64)
        steps = (weight / self.scales[:, None]).round().to(torch.int8)
        self.packed = torch.ops.onednn.qlinear_prepack(steps, None)

    def forward(self, values: Tensor) -> Tensor:
        rows = values.flatten(0, -2)
        scale = torch.maximum(rows.amax(1, True), -rows.amin(1, True)).clamp(min=1e-12) / _STEPS
        steps = torch.addcdiv(torch.tensor(_ZERO + 0.5), rows, scale).to(torch.uint8)
        weights, plain_output = (
            (self.packed, self.scales, self.zeros, None),
            (1.0, 0, torch.float32),
        )
        output = torch.ops.onednn.qlinear_pointwise(
            steps, 1.0, _ZERO, *weights, *plain_output, "none", [], ""
        ).mul_(scale)
        output = output if self.bias is None else output.add_(self.bias)
        return output.unflatten(0, values.shape[:-1])


def in_int8(network: Whole) -> Whole:
    """A twin for scoring, which shares every other weight with the network."""
    twins: dict[int, object] = {id(weight): weight for weight in network.cpu().parameters()}
    layers = (m for m in network.encoder.backbone.modules() if type(m) is nn.Linear)
    return deepcopy(network, twins | {id(layer): Int8Linear(layer) for layer in layers})
