"""Trains a transformer on labelled pairs of records, and scores pairs with it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor

from machop_pipeline.matchers.neural.batches import predict
from machop_pipeline.matchers.neural.inputs import Example, Inputs, Tokenized
from machop_pipeline.matchers.neural.networks import Sequenced, Siamese
from machop_pipeline.matchers.neural.pooling import Schema, choose_schema
from machop_pipeline.matchers.neural.quantized import in_int8
from machop_pipeline.matchers.neural.serializer import Serializer, serialize
from machop_pipeline.matchers.neural.settings import TransformerSettings
from machop_pipeline.matchers.neural.storage import (
    new_encoder,
    restore,
    save_network,
    saved_encoder,
)
from machop_pipeline.matchers.neural.trainer import Labelled, OnEpoch, best_f1, fit, within_budget
from machop_pipeline.runtime.device import AUTO, Device, fast_cpu_precisions
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.records import Record, pair_rows

Records = Sequence[Record]
_ARCHITECTURES: dict[str, type[Sequenced | Siamese]] = {"sequenced": Sequenced, "siamese": Siamese}
_CHUNK = 4096
_TOLERANCE = 0.003  # of F1


@dataclass
class TransformerMatcher:
    """A pair's `left` and `right` are positions in the two lists of records."""

    network: Sequenced | Siamese
    inputs: Inputs
    serializer: Serializer | None = None
    threshold: float = 0.5
    summary: dict[str, Any] = field(default_factory=dict)
    validation_logits: NDArray | None = None  # only just after training
    cpu_precision: str = "fp32"  # what validated; "auto" in a model from before that was checked

    @property
    def settings(self) -> TransformerSettings:
        return self.inputs.settings

    def scores(
        self, left: Records, right: Records, pairs: pa.Table, device: Device = AUTO
    ) -> NDArray:
        return _probabilities(self.logits(left, right, pairs, device))

    def logits(
        self, left: Records, right: Records, pairs: pa.Table, device: Device = AUTO
    ) -> NDArray:
        if not len(pairs):
            return np.zeros(0)
        network, device = self._scoring(device)
        with device.claimed():
            if isinstance(network, Siamese):
                return self._compare(network, left, right, pairs, device)
            chunks = (pairs[start : start + _CHUNK] for start in range(0, len(pairs), _CHUNK))
            examples = (list(self.examples(left, right, chunk)) for chunk in chunks)
            return np.concatenate([margins(predict(network, e, device)) for e in examples])

    def choose_precision(
        self,
        left: Records,
        right: Records,
        pairs: pa.Table,
        f1_of: Callable[[NDArray], float],
        exact: NDArray,
        device: Device = AUTO,
    ) -> None:
        """Takes a faster precision for the CPU if it keeps the F1 that the `exact` logits give."""
        if device.precision != "auto" or device.resolved().kind != "cpu":
            return
        for precision in fast_cpu_precisions():
            logits = replace(self, cpu_precision=precision).logits(left, right, pairs, device)
            if f1_of(logits) >= f1_of(exact) - _TOLERANCE:
                self.cpu_precision = precision
                return

    def _scoring(self, asked: Device) -> tuple[Sequenced | Siamese, Device]:
        device, chosen = asked.resolved(), self.cpu_precision
        if device.kind != "cpu" or asked.precision != "auto" or chosen == "auto":
            return self.network, device
        chosen = chosen if chosen in fast_cpu_precisions() else "fp32"
        if chosen == "int8":
            return self._in_int8, Device("cpu", "fp32")
        return self.network, Device("cpu", chosen)

    @cached_property
    def _in_int8(self) -> Sequenced | Siamese:
        return in_int8(self.network)

    def tokenize(self, record: Record) -> Tokenized:
        return self.inputs.tokenize(serialize(record, self.serializer))

    def examples(self, left: Records, right: Records, pairs: pa.Table) -> Iterator[Example]:
        return self.examples_of(*tokenized_pairs(self.inputs, self.serializer, left, right, pairs))

    def examples_of(self, left: list[Tokenized], right: list[Tokenized]) -> Iterator[Example]:
        slots = self.network.schema.left, self.network.schema.right
        for pair in zip(left, right, strict=True):
            if isinstance(self.network, Sequenced):
                yield self.inputs.example(pair, slots)
            else:
                yield {
                    f"{side}_{name}": values
                    for side, record, wanted in zip(("left", "right"), pair, slots, strict=True)
                    for name, values in self.inputs.example([record], [wanted]).items()
                }

    def _compare(
        self, network: Siamese, left: Records, right: Records, pairs: pa.Table, device: Device
    ) -> NDArray:
        def encode(records: Records, rows: NDArray, slots: list[str]) -> tuple[Tensor, NDArray]:
            used, places = np.unique(rows, return_inverse=True)
            examples = [self.inputs.example([self.tokenize(records[row])], [slots]) for row in used]
            return predict(network.encoder, examples, device), places

        (a, b), schema = pair_rows(pairs), network.schema
        if left is right and schema.left == schema.right:
            ours, places = encode(left, np.append(a, b), schema.left)
            theirs, (a, b) = ours, np.split(places, 2)
        else:
            (ours, a), (theirs, b) = encode(left, a, schema.left), encode(right, b, schema.right)
        output, size = network.output.cpu(), 256
        with torch.no_grad():
            parts = (slice(start, start + size) for start in range(0, len(a), size))
            logits = [output(network.compare(ours[a[part]], theirs[b[part]])) for part in parts]
        return margins(torch.cat(logits))

    def save(self, folder: Path) -> None:
        save_network(
            folder,
            self.network,
            self.inputs,
            schema=asdict(self.network.schema),
            own_serializer=self.serializer is not None,
            threshold=self.threshold,
            summary=self.summary,
            cpu_precision=self.cpu_precision,
        )

    @classmethod
    def load(cls, folder: Path, serializer: Serializer | None = None) -> TransformerMatcher:
        with saved_encoder(folder) as (encoder, inputs, stored):
            serializer = serializer_for(folder, stored, serializer)
            kind = _ARCHITECTURES[inputs.settings.architecture]
            network = kind(encoder, Schema(**stored["schema"]))
            restore(folder, network, inputs)
            described = stored["threshold"], stored["summary"]
            precision = stored.get("cpu_precision", "auto")
            return cls(network, inputs, serializer, *described, cpu_precision=precision)


def serializer_for(
    folder: Path, stored: dict[str, Any], given: Serializer | None
) -> Serializer | None:
    if stored["own_serializer"] and given is None:
        raise InputError(
            f"{folder} was trained with a serializer of your own, and a model holds no "
            "code. Give the same serializer."
        )
    return given if stored["own_serializer"] else None


def train_transformer(
    left: Records,
    right: Records,
    pairs: pa.Table,
    settings: TransformerSettings,
    *,
    validation: pa.Table | None = None,
    seed: int = 0,
    serializer: Serializer | None = None,
    device: Device = AUTO,
    checkpoints: Path | None = None,
    on_epoch: OnEpoch | None = None,
) -> TransformerMatcher:
    """`pairs` has left, right, label. Where the token budget is short, the first ones train."""
    labels = np.array(pairs["label"], np.int64)
    if len(np.unique(labels)) < 2:
        raise InputError("A transformer needs both matches and non-matches. Label some of each.")
    encoder, inputs = new_encoder(settings, seed)
    ours, theirs = tokenized_pairs(inputs, serializer, left, right, pairs)
    inputs.learn_rarity({id(record): record for record in ours + theirs}.values())
    schema = choose_schema([r.attributes for r in ours], [r.attributes for r in theirs], settings)
    network = _ARCHITECTURES[settings.architecture](encoder, schema)
    matcher = TransformerMatcher(network, inputs, serializer)

    examples = within_budget(matcher.examples_of(ours, theirs), settings)
    held = None
    if validation is not None and len(validation):
        answers = np.array(validation["label"], np.int64)
        held = Labelled(list(matcher.examples(left, right, validation)), answers)
    matcher.summary, logits = fit(
        network,
        Labelled(examples, labels[: len(examples)]),
        held,
        settings,
        seed=seed,
        device=device,
        checkpoints=checkpoints,
        on_epoch=on_epoch,
    )
    matcher.summary["pairs"] = matcher.summary.pop("examples")
    if held and logits is not None:
        matcher.validation_logits = margins(logits)
        if held.classes.any():
            _, cut_off = best_f1(matcher.validation_logits, held.classes == 1)
            matcher.threshold = float(_probabilities(np.array(cut_off)))
    return matcher


def tokenized_pairs(
    inputs: Inputs, serializer: Serializer | None, left: Records, right: Records, pairs: pa.Table
) -> list[list[Tokenized]]:
    """The left and the right record of each pair. Each is tokenized once."""
    sides = []
    for records, rows in zip((left, right), pair_rows(pairs), strict=True):
        done = {
            row: inputs.tokenize(serialize(records[row], serializer)) for row in set(rows.tolist())
        }
        sides.append([done[row] for row in rows.tolist()])
    return sides


def margins(logits: Tensor) -> NDArray:
    return (logits[:, 1] - logits[:, 0]).double().numpy()


def _probabilities(logits: NDArray) -> NDArray:
    return np.exp(-np.logaddexp(0, -logits))
