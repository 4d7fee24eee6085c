"""Runs a network over examples, in batches of like length that fit the device's memory."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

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
CPU_BATCH, GPU_BATCH = 16, 256  # when scoring


def collate(examples: Sequence[Example], device: Device) -> Batch:
    batch = {}
    for name in examples[0]:
        width = max(len(example[name]) for example in examples)
        padded = np.zeros((len(examples), width), np.int64)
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


def predict(network: nn.Module, examples: Sequence[Example], device: Device) -> Tensor:
    """The network's output for each of one or more examples, on the CPU."""
    network.to(device.kind).eval()
    order = np.argsort([-token_count(example) for example in examples], kind="stable")
    size = CPU_BATCH if device.kind == "cpu" else GPU_BATCH
    splitter, outputs = Splitter(size), []

    def work(parts: list[NDArray]) -> list[Tensor]:
        batches = (collate([examples[row] for row in part], device) for part in parts)
        return [network(batch).float().cpu() for batch in batches]

    with torch.no_grad(), device.autocast():
        for start in tqdm(
            range(0, len(order), size), "Reading", delay=1, leave=False, disable=None
        ):
            outputs += splitter.run(order[start : start + size], work)
    return torch.cat(outputs)[np.argsort(order)]
