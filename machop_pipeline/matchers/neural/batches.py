"""Runs a network over examples, in batches of like length that fit the device's memory."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from tqdm import tqdm

from machop_pipeline.matchers.neural.inputs import Example, token_count
from machop_pipeline.matchers.neural.networks import Batch
from machop_pipeline.runtime.device import Device, is_out_of_memory
from machop_pipeline.runtime.errors import InputError

log = logging.getLogger(__name__)
Result = TypeVar("Result")
CPU_TOKENS, GPU_TOKENS = 1024, 32_768  # in a batch that is scored
_ALIKE = 0.8


def collate(examples: Sequence[Example], device: Device) -> Batch:
    batch = {}
    for name, first in examples[0].items():
        width = max(len(example[name]) for example in examples)
        padded = np.zeros((len(examples), width, *first.shape[1:]), first.dtype)
        for row, example in zip(padded, examples, strict=True):
            row[: len(example[name])] = example[name]
        batch[name] = torch.from_numpy(padded).to(device.kind)
    return batch


def shuffled_batches(lengths: NDArray, size: int, random: np.random.Generator) -> list[NDArray]:
    """Batches of about one length, so that little is spent on padding."""
    order = np.argsort(lengths * random.uniform(1, 1.1, len(lengths)), kind="stable")
    batches = [order[start : start + size] for start in range(0, len(order), size)]
    return [batches[number] for number in random.permutation(len(batches))]


@dataclass
class Splitter:
    """Halves the number of examples that run at once whenever memory runs out."""

    size: int

    def run(self, rows: NDArray, work: Callable[[list[NDArray]], Result]) -> Result:
        """`work` gets the rows in parts, and is started again from the first after a failure."""
        while True:
            try:
                return work([rows[at : at + self.size] for at in range(0, len(rows), self.size)])
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
            self.size = min(self.size, len(rows)) // 2
            if not self.size:
                raise InputError(
                    "The device has too little memory for one pair. "
                    "Lower max_length or layers, or choose a smaller backbone."
                )
            log.warning(f"Memory ran out, so the model goes on with {self.size} at a time.")
            torch.cuda.empty_cache()


class Output(nn.Module):
    """A network, asked for something other than its logits."""

    def __init__(self, network: nn.Module, ask: Callable[[Any, Batch], Tensor]) -> None:
        super().__init__()
        self.network, self.ask = network, ask

    def forward(self, batch: Batch) -> Tensor:
        return self.ask(self.network, batch)


def predict(network: nn.Module, examples: Sequence[Example], device: Device) -> Tensor:
    """The network's output for each of one or more examples, on the CPU."""
    rows, outputs = zip(*batch_outputs(network, examples, device), strict=True)
    return torch.cat(outputs)[np.argsort(np.concatenate(rows))]


def batch_outputs(
    network: nn.Module, examples: Sequence[Example], device: Device
) -> Iterator[tuple[NDArray, Tensor]]:
    """The rows of each batch, and the network's output for them."""
    network.to(device.kind).eval()
    lengths = np.array([token_count(example) for example in examples])
    buckets = length_buckets(lengths, CPU_TOKENS if device.kind == "cpu" else GPU_TOKENS)
    splitter = Splitter(len(examples))

    def work(parts: list[NDArray]) -> list[tuple[NDArray, Tensor]]:
        with torch.no_grad(), device.autocast():
            return [
                (part, network(collate([examples[row] for row in part], device)).float().cpu())
                for part in parts
            ]

    for rows in tqdm(buckets, "Reading", delay=1, leave=False, disable=None):
        yield from splitter.run(rows, work)


def length_buckets(lengths: NDArray, tokens: int) -> list[NDArray]:
    """Batches of at most so many tokens with their padding, of which they have little."""
    order = np.argsort(-lengths, kind="stable")
    falling, buckets, start = lengths[order], [], 0
    while start < len(order):
        longest = falling[start]
        alike = int((falling[start : start + tokens] >= _ALIKE * longest).sum())
        size = min(alike, max(tokens // longest, 1))
        buckets.append(order[start : start + size])
        start += size
    return buckets
