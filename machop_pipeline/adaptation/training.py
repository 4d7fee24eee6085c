"""Trains DAME on its sources, and fine-tunes it on the target's labels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from machop_pipeline.adaptation.diagnostics import diagnose, embed
from machop_pipeline.adaptation.domains import NO_SOURCE, Source, Target
from machop_pipeline.adaptation.matcher import AdaptedMatcher
from machop_pipeline.adaptation.mixture import UNLABELLED, Mixture
from machop_pipeline.adaptation.reader import Reader, count_sides, in_domain
from machop_pipeline.adaptation.settings import DameSettings
from machop_pipeline.matchers.neural.inputs import Example
from machop_pipeline.matchers.neural.matcher import Records, margins
from machop_pipeline.matchers.neural.serializer import Serializer
from machop_pipeline.matchers.neural.storage import new_encoder
from machop_pipeline.matchers.neural.trainer import Labelled, OnEpoch, best_f1, fit, seeded
from machop_pipeline.runtime.device import AUTO, Device
from machop_pipeline.runtime.errors import InputError

_MAX_UNLABELLED = 500


@dataclass(frozen=True)
class ReadSource:
    name: str
    training: Labelled
    held_out: Labelled


def adapt(
    sources: Sequence[Source],
    target: Target,
    settings: DameSettings,
    *,
    seed: int = 0,
    serializer: Serializer | None = None,
    device: Device = AUTO,
    checkpoints: Path | None = None,
    on_epoch: OnEpoch | None = None,
) -> AdaptedMatcher:
    """The zero-shot model. `serializer` is the target's own."""
    _check(sources)
    adapter = Adapter(settings, seed, device)
    read = [adapter.read_source(source) for source in sources]
    return adapter.train(read, *adapter.read_target(target, serializer), checkpoints, on_epoch)


class Adapter:
    """Reading comes apart from training, so that several trainings can share one reading."""

    def __init__(self, settings: DameSettings, seed: int = 0, device: Device = AUTO) -> None:
        self.settings, self.seed, self.device = settings, seed, device
        self.encoder, self.inputs = new_encoder(settings, seed)

    def read_source(self, source: Source) -> ReadSource:
        reader = self._reader(source.left, source.right)
        splits = source.split(self.settings.pairs_per_source, np.random.default_rng(self.seed))
        examples = reader.read(source.left, source.right, pa.concat_tables(splits), self.device)
        count = len(splits[0])
        return ReadSource(
            source.name,
            Labelled(examples[:count], np.array(splits[0]["label"], np.int64)),
            Labelled(examples[count:], np.array(splits[1]["label"], np.int64)),
        )

    def read_target(
        self, target: Target, serializer: Serializer | None = None
    ) -> tuple[Reader, list[Example]]:
        reader = self._reader(target.left, target.right, serializer)
        most = min(self.settings.pairs_per_source or _MAX_UNLABELLED, _MAX_UNLABELLED)
        rows = np.random.default_rng(self.seed).permutation(len(target.pairs))[:most]
        return reader, reader.read(target.left, target.right, target.pairs.take(rows), self.device)

    def train(
        self,
        sources: Sequence[ReadSource],
        reader: Reader,
        unlabelled: list[Example],
        checkpoints: Path | None = None,
        on_epoch: OnEpoch | None = None,
    ) -> AdaptedMatcher:
        settings, parts = self.settings, [source.training for source in sources]
        if settings.adversarial:
            parts.append(Labelled(unlabelled, np.full(len(unlabelled), UNLABELLED)))
        with seeded(self.seed):
            network = Mixture(self.encoder, len(sources), settings)
        summary, _ = fit(
            network,
            _joined(parts),
            None,
            settings,
            seed=self.seed,
            device=self.device,
            checkpoints=checkpoints,
            on_epoch=on_epoch,
        )
        held_out = _joined([source.held_out for source in sources])
        names, is_match = [source.name for source in sources], held_out.classes == 1
        domains = np.array([example["domain"][0] for example in held_out.examples])
        embeddings = embed(network, [*held_out.examples, *unlabelled], self.device)
        with torch.no_grad():
            # Without its own expert, a source's pair is as near as one comes to a target's.
            own = network.own_experts(torch.from_numpy(domains))
            scored = margins(network.output(network.attend(embeddings[: len(domains)], own)[0]))
            summary["validation_f1"], cut_off = best_f1(scored, is_match)
            network.output.bias[1] -= cut_off
        diagnostics = diagnose(network, names, embeddings, domains, is_match)
        summary["sources"] = {source.name: len(source.training.classes) for source in sources}
        summary["pairs"] = summary.pop("examples")
        return AdaptedMatcher(
            network,
            self.inputs,
            reader.serializer,
            summary=summary,
            sources=names,
            counts=reader.counts,
            diagnostics=diagnostics,
        )

    def _reader(
        self, left: Records, right: Records, serializer: Serializer | None = None
    ) -> Reader:
        counts = count_sides(left, right, serializer) if self.settings.form == "shared" else []
        return Reader(self.encoder, self.inputs, counts, serializer)


def fine_tune(
    adapted: AdaptedMatcher,
    labelled: Labelled,
    *,
    seed: int = 0,
    device: Device = AUTO,
    checkpoints: Path | None = None,
    on_epoch: OnEpoch | None = None,
) -> AdaptedMatcher:
    """A copy that has learnt from the target's labels, as `adapted.reader` read them."""
    frozen = adapted.network.encoder if adapted.network.shared else None
    network = deepcopy(adapted.network, {id(frozen): frozen})
    network.settings = adapted.settings.for_tuning()
    summary, _ = fit(
        network,
        replace(labelled, examples=in_domain(labelled.examples, len(adapted.sources))),
        None,
        network.settings,
        seed=seed,
        device=device,
        checkpoints=checkpoints,
        on_epoch=on_epoch,
    )
    network.settings, summary["pairs"] = adapted.settings, summary.pop("examples")
    return replace(adapted, network=network, summary=adapted.summary | summary)


def _joined(domains: Sequence[Labelled]) -> Labelled:
    examples = [e for n, domain in enumerate(domains) for e in in_domain(domain.examples, n)]
    return Labelled(examples, np.concatenate([domain.classes for domain in domains]))


def _check(sources: Sequence[Source]) -> None:
    if not sources:
        raise InputError(NO_SOURCE)
    name, count = Counter(source.name for source in sources).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} sources are named {name}. Rename or remove one.")
    for source in sources:
        if problem := source.problem():
            raise InputError(problem)
