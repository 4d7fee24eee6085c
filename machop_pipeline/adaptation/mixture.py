"""DAME's network: K experts and a global model, attention over them, and the four losses."""

from __future__ import annotations

from copy import deepcopy
from itertools import cycle

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear

from machop_pipeline.adaptation.experts import WIDTH, Comparison, LightExpert, term_states
from machop_pipeline.adaptation.settings import DameSettings
from machop_pipeline.matchers.neural.networks import Batch, Encoder, Sequenced
from machop_pipeline.matchers.neural.pooling import Schema

UNLABELLED = -100  # the class that cross-entropy passes over
_DISCRIMINATOR_RATE = 0.05
_EXPERT_DROPOUT = 0.6
_COMPARISONS = 3  # at most. Experts that all stand on one make the same mistakes.


class Mixture(Sequenced):
    """Sources are the domains 0 to K - 1, and the target is domain K.

    A batch may mix domains. Where it has `domain`, no pair is shown to its own domain's expert.
    """

    def __init__(self, encoder: Encoder, sources: int, settings: DameSettings) -> None:
        super().__init__(encoder, Schema("none", [], []))
        self.settings, self.shared = settings, settings.form == "shared"
        width = WIDTH if self.shared else encoder.width
        if self.shared:
            encoder.requires_grad_(False)
            count = min(sources, _COMPARISONS)
            self.comparisons = nn.ModuleList(Comparison(encoder.width) for _ in range(count))
            self.general = LightExpert()
        self.experts = nn.ModuleList(
            LightExpert() if self.shared else deepcopy(encoder) for _ in range(sources)
        )
        self.query, self.key, self.value = (nn.Linear(width, width, bias=False) for _ in range(3))
        nn.init.eye_(self.value.weight)
        self.output = nn.Linear(width, 2)
        self.general_head = deepcopy(self.output)
        self.expert_heads = nn.ModuleList(deepcopy(self.output) for _ in range(sources))
        self.discriminator = nn.Linear(width, sources + 1)

    def embeddings(self, batch: Batch) -> Tensor:
        """(pairs, 1 + K, width): the global model's, then each expert's."""
        if not self.shared:
            return torch.stack([model(batch)[:, 0] for model in (self.encoder, *self.experts)], 1)
        states = batch["states"] if "states" in batch else term_states(self.encoder, batch)
        compared = [one(states, batch, self.settings.meaning_dropout) for one in self.comparisons]
        dealt = zip((self.general, *self.experts), cycle(compared), strict=False)
        return torch.stack([model(terms) for model, terms in dealt], 1)

    def attend(self, embeddings: Tensor, dropped: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The mixed embedding, and the weight of each expert. `dropped` is (pairs, K) or (K)."""
        general, experts = embeddings[:, :1], embeddings[:, 1:]
        scores = (self.query(general) @ self.key(experts).mT)[:, 0] / general.shape[-1] ** 0.5
        if dropped is not None:
            scores = scores.masked_fill(dropped, -torch.inf)
        weights = scores.softmax(dim=-1)
        return self.value((weights[:, None] @ experts)[:, 0]), weights

    def own_experts(self, domains: Tensor) -> Tensor | None:
        """What the meta-target drops. A lone expert is never dropped."""
        if len(self.experts) == 1:
            return None
        return domains[:, None] == torch.arange(len(self.experts), device=domains.device)

    def features(self, batch: Batch) -> Tensor:
        dropped = self.own_experts(batch["domain"][:, 0]) if "domain" in batch else None
        return self.attend(self.embeddings(batch), dropped)[0]

    def loss(self, batch: Batch, classes: Tensor) -> Tensor:
        """Gives the discriminator its step first, so that the two are updated in alternation."""
        embeddings, domains = self.embeddings(batch), batch["domain"][:, 0]
        total = self.expert_loss(embeddings, domains, classes)
        total = total + self.global_loss(embeddings, classes)
        if weight := self.settings.meta_target:
            total = total + weight * self.meta_target_loss(embeddings, domains, classes)
        else:  # the attention and the classifier have to learn from something
            total = total + self._mixture_loss(embeddings, None, classes)
        if weight := self.settings.adversarial:
            self.update_discriminator(embeddings, domains)
            total = total + weight * self.adversarial_loss(embeddings, domains)
        return total

    def expert_loss(self, embeddings: Tensor, domains: Tensor, classes: Tensor) -> Tensor:
        total = embeddings.new_zeros((), dtype=torch.float32)
        for source in domains[domains < len(self.experts)].unique().tolist():
            own = domains == source
            total += _summed(self.expert_heads[source](embeddings[own, 1 + source]), classes[own])
        return total

    def global_loss(self, embeddings: Tensor, classes: Tensor) -> Tensor:
        return _summed(self.general_head(embeddings[:, 0]), classes)

    def meta_target_loss(self, embeddings: Tensor, domains: Tensor, classes: Tensor) -> Tensor:
        return self._mixture_loss(embeddings, self.own_experts(domains), classes)

    def _mixture_loss(self, embeddings: Tensor, dropped: Tensor | None, classes: Tensor) -> Tensor:
        if self.shared:  # light experts learn to stand alone if others are dropped at random
            draws = torch.rand_like(embeddings[:, 1:, 0], dtype=torch.float32) + 1e-6
            draws = draws if dropped is None else draws * ~dropped
            dropped = draws < _EXPERT_DROPOUT * draws.amax(dim=1, keepdim=True)
        return _summed(self.output(self.attend(embeddings, dropped)[0]), classes)

    def adversarial_loss(self, embeddings: Tensor, domains: Tensor) -> Tensor:
        fixed = (weights.detach() for weights in self.discriminator.parameters())
        return -_summed(linear(embeddings[:, 0], *fixed), domains)

    def update_discriminator(self, embeddings: Tensor, domains: Tensor) -> None:
        """Plain gradient descent, so that a checkpoint needs nothing but its weights."""
        weights = list(self.discriminator.parameters())
        with torch.autocast(domains.device.type, enabled=False):
            loss = cross_entropy(self.discriminator(embeddings[:, 0].detach().float()), domains)
        rate = _DISCRIMINATOR_RATE * WIDTH / embeddings.shape[-1]
        for weight, slope in zip(weights, torch.autograd.grad(loss, weights), strict=True):
            weight.data -= rate * slope


def _summed(logits: Tensor, classes: Tensor) -> Tensor:
    return cross_entropy(logits.float(), classes, reduction="sum", ignore_index=UNLABELLED)
