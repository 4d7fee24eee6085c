"""The shared form: one frozen backbone, comparisons of terms, and a light expert a domain."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from machop_pipeline.adaptation.clues import CLUES
from machop_pipeline.matchers.neural.networks import Batch, Encoder

WIDTH, _HEADS = 64, 4
_DROPOUT = 0.1
_HIDDEN = -1e4  # an attention score that half precision can hold


class Compared(NamedTuple):
    terms: Tensor  # (pairs, terms, width)
    sides: Tensor  # (pairs, 2, terms): whether a term is the left record's, or the right one's
    strongest: Tensor  # (pairs, 2, width)


def term_states(encoder: Encoder, batch: Batch) -> Tensor:
    """(pairs, terms, width + 1): the mean direction of each term's tokens, and its cosine to the
    most alike term of the other record."""
    tokens, sides = encoder.run(batch).last_hidden_state, batch["sides"]
    owners = batch["terms"][:, None] == torch.arange(sides.shape[1], device=sides.device)[:, None]
    states = normalize(owners.to(tokens.dtype) @ tokens, dim=-1) * (sides > 0)[..., None]
    opposite = sides[:, :, None] * sides[:, None] == 2
    likeness = (states @ states.mT * opposite).amax(dim=-1, keepdim=True)
    return torch.cat([states, likeness], dim=-1)


class Comparison(nn.Module):
    """One narrow transformer layer over both records' terms. It treats the two sides alike."""

    def __init__(self, backbone_width: int) -> None:
        super().__init__()
        self.clues = nn.Sequential(nn.Linear(CLUES + 1, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH))
        self.meaning = nn.Linear(backbone_width, WIDTH, bias=False)
        self.attend = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        # Each head starts out on one relation: the same record or not, the same attribute or not.
        self.relations = nn.Parameter(3 * torch.eye(4, _HEADS))
        self.attended = nn.Linear(WIDTH, WIDTH)
        self.mix = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH)
        )
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, states: Tensor, batch: Batch, meaning_dropout: float) -> Compared:
        sides, attributes = batch["sides"], batch["attributes"]
        meaning, likeness = states.float().split([states.shape[-1] - 1, 1], dim=-1)
        meant = self.meaning(meaning)
        if self.training:
            meant = meant * (torch.rand_like(likeness) > meaning_dropout) / (1 - meaning_dropout)
        terms = self.clues(torch.cat([batch["clues"].float(), likeness], dim=-1) * 2 - 1) + meant
        same_side, same_name = (one[:, :, None] == one[:, None] for one in (sides, attributes))
        relation = torch.stack(
            [a & b for a in (same_side, ~same_side) for b in (same_name, ~same_name)], dim=-1
        )
        bias = (relation.float() @ self.relations).movedim(-1, 1)
        bias = bias + _HIDDEN * (sides == 0)[:, None, None]
        query, key, value = self.attend(terms).unflatten(-1, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        weights = (query @ key.mT / query.shape[-1] ** 0.5 + bias).softmax(dim=-1)
        terms = terms + self.attended((weights @ value).transpose(1, 2).flatten(2))
        terms = self.norm(terms + self.mix(terms))
        of_side = torch.stack([sides == 1, sides == 2], dim=1)
        return Compared(terms, of_side, (terms.relu()[:, None] * of_side[..., None]).max(dim=2)[0])


class LightExpert(nn.Module):
    """Chooses which terms of each record to weigh, and sums the pair up."""

    def __init__(self) -> None:
        super().__init__()
        self.focus = nn.Linear(WIDTH, _HEADS, bias=False)
        self.summary = nn.Sequential(
            nn.Dropout(_DROPOUT), nn.Linear(4 * WIDTH, WIDTH), nn.GELU(), nn.LayerNorm(WIDTH)
        )

    def forward(self, compared: Compared) -> Tensor:
        terms, sides, strongest = compared
        scores = self.focus(terms).mT[:, :, None] + _HIDDEN * ~sides[:, None]
        weights = scores.softmax(dim=-1) * sides[:, None]  # (pairs, heads, 2, terms)
        weighed = weights @ terms.unflatten(-1, (_HEADS, -1)).transpose(1, 2)
        left, right = torch.cat([weighed.transpose(1, 2).flatten(2), strongest], dim=-1).unbind(1)
        return self.summary(torch.cat([(left + right) / 2, (left - right).abs()], dim=-1))
