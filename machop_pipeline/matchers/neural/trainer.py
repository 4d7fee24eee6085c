"""Fine-tunes a network on labelled examples, and resumes from the last finished epoch."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.functional import cross_entropy
from tqdm import tqdm

from machop_pipeline.matchers.neural.batches import Splitter, collate, predict, shuffled_batches
from machop_pipeline.matchers.neural.inputs import Example, token_count
from machop_pipeline.matchers.neural.networks import Network
from machop_pipeline.matchers.neural.settings import TransformerSettings
from machop_pipeline.runtime.checksums import arrays_checksum
from machop_pipeline.runtime.device import Device
from machop_pipeline.runtime.errors import InputError

OnEpoch = Callable[[dict[str, float]], None]
_WARM_UP = 0.1
_NEW_WEIGHTS_BOOST = 5  # weights that were not pretrained have further to go


@dataclass(frozen=True)
class Labelled:
    examples: Sequence[Example]
    classes: NDArray[np.int64]


@contextmanager
def seeded(*seed: int) -> Iterator[np.random.Generator]:
    """Seeds torch, and gives the caller's random state back afterwards."""
    random = np.random.default_rng(seed)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(int(random.integers(2**31)))
        yield random


def within_budget(examples: Iterable[Example], settings: TransformerSettings) -> list[Example]:
    """The first examples whose tokens, over all epochs, fit the budget."""
    taken: list[Example] = []
    spent = 0
    for example in examples:
        spent += settings.epochs * token_count(example)
        if 0 < settings.token_budget < spent and len(taken) >= settings.batch_size:
            break
        taken.append(example)
    return taken


def best_f1(margins: NDArray, is_match: NDArray) -> tuple[float, float]:
    """The best F1 that a cut-off on the margins gives, and that cut-off."""
    order = np.argsort(-margins, kind="stable")
    ranked = np.append(margins[order], margins.min() - 1)
    f1 = 2 * np.cumsum(is_match[order]) / (np.arange(1, len(order) + 1) + is_match.sum())
    best = int(np.argmax(f1 * (ranked[:-1] > ranked[1:])))
    return float(f1[best]), float(ranked[best : best + 2].mean())


def fit(
    network: Network,
    training: Labelled,
    validation: Labelled | None,
    settings: TransformerSettings,
    *,
    seed: int,
    device: Device,
    checkpoints: Path | None = None,
    on_epoch: OnEpoch | None = None,
) -> tuple[dict[str, Any], Tensor | None]:
    """Trains in place. Gives a summary with the learning curve, and the validation logits."""
    with device.claimed() as device:
        run = _Run(network.to(device.kind), training, settings, device)
        path = (
            checkpoints
            and checkpoints / f"{_fingerprint(training, validation, settings, seed)}.safetensors"
        )
        if path:
            run.resume(path)
        for epoch in range(len(run.curve), settings.epochs):
            with seeded(seed, epoch) as random:
                run.curve.append({"epoch": epoch + 1, "loss": run.train_epoch(epoch, random)})
            if validation:
                run.validate(validation)
            if path and epoch + 1 < settings.epochs:
                run.save(path)
            if on_epoch:
                on_epoch(run.curve[-1])
        network.load_state_dict(run.best, strict=False)
        network.zero_grad()
    if path:
        path.unlink(missing_ok=True)
    tokens = settings.epochs * int(run.lengths.sum())
    return {"examples": len(run.lengths), "tokens": tokens, "curve": run.curve}, run.held_out


class _Run:
    def __init__(
        self, network: Network, training: Labelled, settings: TransformerSettings, device: Device
    ) -> None:
        self.network, self.training, self.settings, self.device = (
            network,
            training,
            settings,
            device,
        )
        self.lengths = np.array([token_count(example) for example in training.examples])
        self.weights = {name: w for name, w in network.named_parameters() if w.requires_grad}
        groups = [
            {
                "params": [w for n, w in self.weights.items() if ("backbone." in n) == old],
                "boost": boost,
            }
            for old, boost in ((True, 1), (False, _NEW_WEIGHTS_BOOST))
        ]
        self.optimizer = torch.optim.AdamW(groups, fused=True)
        self.scaler = torch.amp.GradScaler(device.kind, enabled=device.precision == "fp16")
        self.splitter = Splitter(settings.batch_size)
        self.curve: list[dict[str, float]] = []
        self.best: dict[str, Tensor] = {}
        self.held_out: Tensor | None = None

    def train_epoch(self, epoch: int, random: np.random.Generator) -> float:
        self.network.train()
        batches = shuffled_batches(self.lengths, self.settings.batch_size, random)
        total, title = 0.0, f"Epoch {epoch + 1} of {self.settings.epochs}"
        for step, rows in enumerate(tqdm(batches, title, delay=1, leave=False, disable=None)):
            done = (epoch + (step + 0.5) / len(batches)) / self.settings.epochs
            rate = self.settings.learning_rate * min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
            for group in self.optimizer.param_groups:
                group["lr"] = rate * group["boost"]
            total += self.splitter.run(rows, self._gradients)
            self.scaler.unscale_(self.optimizer)
            torch.nn.utils.clip_grad_norm_(self.weights.values(), 1.0)
            self.scaler.step(self.optimizer)
            self.scaler.update()
        if not np.isfinite(total):
            raise InputError("Training diverged. Lower learning_rate, or set precision to fp32.")
        return total / len(self.lengths)

    def _gradients(self, parts: list[NDArray]) -> float:
        """The parts' gradients add up, so running out of memory does not change what is learnt."""
        self.optimizer.zero_grad()
        total = 0.0
        for part in parts:
            batch = collate([self.training.examples[row] for row in part], self.device)
            classes = torch.from_numpy(self.training.classes[part]).to(self.device.kind)
            with self.device.autocast():
                loss = self.network.loss(batch, classes)
            self.scaler.scale(loss / self.settings.batch_size).backward()
            total += loss.item()
        return total

    def validate(self, validation: Labelled) -> None:
        logits = predict(self.network, validation.examples, self.device)
        loss = cross_entropy(logits, torch.tensor(validation.classes)).item()
        f1 = _validation_f1(logits.numpy(), validation.classes)
        self.curve[-1] |= {"validation_loss": loss, "validation_f1": f1}
        if not self.settings.keep_best_epoch:
            self.held_out = logits
        elif f1 == max(point["validation_f1"] for point in self.curve):
            self.held_out = logits
            self.best = {name: w.detach().cpu().clone() for name, w in self.weights.items()}

    def save(self, path: Path) -> None:
        from machop_pipeline.runtime.drafts import whole_file

        tensors = {f"weights/{name}": w.detach() for name, w in self.weights.items()}
        tensors |= {f"best/{name}": w for name, w in self.best.items()}
        for number, moments in self.optimizer.state_dict()["state"].items():
            tensors |= {f"{number}/{name}": value for name, value in moments.items()}
        if self.held_out is not None:
            tensors["held_out/logits"] = self.held_out
        tensors = {name: tensor.cpu() for name, tensor in tensors.items()}
        curve = json.dumps(self.curve)
        with whole_file(path) as draft:
            save_file(tensors, draft, {"curve": curve, "checksum": _checksum(tensors, curve)})

    def resume(self, path: Path) -> None:
        """A damaged checkpoint counts as none."""
        try:
            with safe_open(path, "pt") as file:
                about = file.metadata()
            tensors = load_file(path)
            if about["checksum"] != _checksum(tensors, about["curve"]):
                return
        except (OSError, SafetensorError, LookupError, TypeError):
            return
        self.curve = json.loads(about["curve"])
        parts: dict[str, dict[str, Tensor]] = {}
        for key, tensor in tensors.items():
            part, _, name = key.partition("/")
            parts.setdefault(part, {})[name] = tensor.clone()
        self.network.load_state_dict(parts.pop("weights"), strict=False)
        self.best, self.held_out = parts.pop("best", {}), parts.pop("held_out", {}).get("logits")
        moments = {int(number): part for number, part in parts.items()}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})


def _checksum(tensors: dict[str, Tensor], curve: str) -> str:
    arrays = {name: t.reshape(-1).view(torch.uint8).numpy() for name, t in tensors.items()}
    return str(arrays_checksum(arrays | {"curve": np.frombuffer(curve.encode(), np.uint8)}))


def _validation_f1(logits: NDArray, classes: NDArray) -> float:
    """Of the second class at its best cut-off where there are two. Otherwise macro F1."""
    if logits.shape[1] == 2:
        return best_f1(logits[:, 1] - logits[:, 0], classes == 1)[0]
    present = np.unique(classes)
    chosen, true = logits.argmax(axis=1)[:, None] == present, classes[:, None] == present
    return float(np.mean(2 * (chosen & true).sum(0) / (chosen.sum(0) + true.sum(0))))


def _fingerprint(
    training: Labelled, validation: Labelled | None, settings: TransformerSettings, seed: int
) -> str:
    digest = hashlib.blake2b(repr((settings, seed)).encode(), digest_size=12)
    for labelled in filter(None, (training, validation)):
        digest.update(labelled.classes.tobytes())
        for example in labelled.examples:
            for values in example.values():
                digest.update(values.tobytes())
    return digest.hexdigest()
