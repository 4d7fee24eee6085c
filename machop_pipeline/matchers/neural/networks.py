"""The encoder, and the paper's two architectures on top of it."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from machop_pipeline.matchers.neural.inputs import FIRST_TOKEN_MARK, PRESENCES, RARITIES
from machop_pipeline.matchers.neural.pooling import POOLINGS, Schema
from machop_pipeline.matchers.neural.settings import TransformerSettings

Batch = dict[str, Tensor]


class Encoder(nn.Module):
    """A backbone whose word embeddings have each token's mark added."""

    def __init__(self, backbone: Any, settings: TransformerSettings) -> None:
        super().__init__()
        self.backbone, self.mean_pooling = backbone, settings.mean_pooling
        self.width: int = backbone.config.hidden_size
        words = backbone.get_input_embeddings().requires_grad_(not settings.freeze_embeddings)
        # Marks of one presence start alike, so that what one rarity learns carries to the others.
        presences = torch.randn(len(PRESENCES), words.embedding_dim).repeat_interleave(RARITIES, 0)
        start = torch.cat([torch.randn(FIRST_TOKEN_MARK, words.embedding_dim), presences])
        start[0] = 0
        start *= 0.3 * words.weight.detach().std()
        self.marks = nn.Embedding.from_pretrained(start, freeze=False, padding_idx=0)

    def run(self, batch: Batch, **options: Any) -> Any:
        if getattr(self.backbone.config, "type_vocab_size", 0) > 1:
            options["token_type_ids"] = batch["types"]
        embedded = self.backbone.get_input_embeddings()(batch["ids"]) + self.marks(batch["marks"])
        return self.backbone(inputs_embeds=embedded, attention_mask=batch["mask"], **options)

    def forward(self, batch: Batch) -> Tensor:
        """(sequences, 1 + slots, width): the whole sequence, then each attribute's first token."""
        states = self.run(batch).last_hidden_state
        mask, slots = batch["mask"][..., None], batch["slots"][..., None]
        whole = (states * mask).sum(1) / mask.sum(1) if self.mean_pooling else states[:, 0]
        attributes = states.take_along_dim(slots.clamp(min=0), dim=1) * (slots >= 0)
        return torch.cat([whole[:, None], attributes], dim=1)


class Network(nn.Module):
    """Classifies one sequence. A subclass gives the output layer other features."""

    def __init__(self, encoder: Encoder, classes: int, vectors: int = 1) -> None:
        super().__init__()
        self.encoder = encoder
        self.output = nn.Linear(vectors * encoder.width, classes)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def features(self, batch: Batch) -> Tensor:
        return self.encoder(batch)[:, 0]

    def forward(self, batch: Batch) -> Tensor:
        return self.output(self.features(batch))

    def loss(self, batch: Batch, classes: Tensor) -> Tensor:
        """Summed over the batch."""
        return cross_entropy(self(batch).float(), classes, reduction="sum")


class Sequenced(Network):
    """Reads both records as one sequence."""

    def __init__(self, encoder: Encoder, schema: Schema) -> None:
        whole = encoder.mean_pooling or schema.pooling == "none"
        super().__init__(encoder, 2, whole + len(schema.left))
        self.schema, self.whole = schema, whole

    def features(self, batch: Batch) -> Tensor:
        sizes = [1, len(self.schema.left), len(self.schema.right)]
        whole, left, right = self.encoder(batch).split(sizes, dim=1)
        return torch.cat([whole[:, 0]] * self.whole + _pooled(self.schema, left, right), dim=1)


class Siamese(Network):
    """Reads each record alone, so that its vectors serve every pair that it is in."""

    def __init__(self, encoder: Encoder, schema: Schema) -> None:
        # With no pooling, only this difference would let the two records meet.
        difference = encoder.mean_pooling or schema.pooling == "none"
        super().__init__(encoder, 2, 2 + difference + len(schema.left))
        self.schema, self.difference = schema, difference

    def features(self, batch: Batch) -> Tensor:
        left, right = (
            {name.removeprefix(side): batch[name] for name in batch if name.startswith(side)}
            for side in ("left_", "right_")
        )
        return self.compare(self.encoder(left), self.encoder(right))

    def compare(self, left: Tensor, right: Tensor) -> Tensor:
        wholes = [left[:, 0], right[:, 0]] + [(left[:, 0] - right[:, 0]).abs()] * self.difference
        return torch.cat(wholes + _pooled(self.schema, left[:, 1:], right[:, 1:]), dim=1)


def _pooled(schema: Schema, left: Tensor, right: Tensor) -> list[Tensor]:
    return [POOLINGS[schema.pooling](left, right)] if schema.pooling in POOLINGS else []
