"""What active learning asks of a transformer: pair embeddings, and scores under dropout."""

from __future__ import annotations

from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from torch import nn

from machop_pipeline.matchers.neural.batches import Output, predict
from machop_pipeline.matchers.neural.matcher import Records, TransformerMatcher
from machop_pipeline.matchers.neural.trainer import seeded
from machop_pipeline.runtime.device import Device


class _WithDropout(nn.Sequential):
    def train(self, mode: bool = True) -> Self:
        return super().train(True)


def pair_embeddings(
    matcher: TransformerMatcher, left: Records, right: Records, pairs: pa.Table, device: Device
) -> NDArray:
    """(pairs, width): what the output layer sees."""
    examples = list(matcher.examples(left, right, pairs))
    features = Output(matcher.network, type(matcher.network).features)
    with device.claimed() as device:
        return predict(features, examples, device).numpy()


def dropout_scores(
    matcher: TransformerMatcher,
    left: Records,
    right: Records,
    pairs: pa.Table,
    device: Device,
    *,
    passes: int,
    seed: int,
) -> NDArray:
    """(passes, pairs): the probability of a match, with other units dropped in each pass."""
    examples, network = list(matcher.examples(left, right, pairs)), _WithDropout(matcher.network)
    with device.claimed() as device, seeded(seed):
        logits = [predict(network, examples, device) for _ in range(passes)]
    matcher.network.eval()
    return np.array([one.double().softmax(dim=1)[:, 1].numpy() for one in logits])
