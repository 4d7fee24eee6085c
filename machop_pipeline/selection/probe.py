"""Lets the strategies ask a task's transformer about pairs of its records."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa
from numpy.typing import NDArray

from machop_pipeline.cascade.matcher import with_records
from machop_pipeline.runtime.device import AUTO, Device
from machop_pipeline.runtime.records import Sides

if TYPE_CHECKING:
    from machop_pipeline.matchers.neural.matcher import TransformerMatcher

DROPOUT_PASSES = 5


@dataclass(frozen=True)
class TransformerProbe:
    transformer: TransformerMatcher
    records: Sides  # as the transformer reads them
    device: Device = AUTO
    seed: int = 0

    def dropout_scores(self, pairs: pa.Table) -> NDArray:
        from machop_pipeline.matchers.neural.probing import dropout_scores

        read = with_records(pairs, self.records)
        return dropout_scores(
            self.transformer, *read, self.device, passes=DROPOUT_PASSES, seed=self.seed
        )

    def embeddings(self, pairs: pa.Table) -> NDArray:
        from machop_pipeline.matchers.neural.probing import pair_embeddings

        return pair_embeddings(self.transformer, *with_records(pairs, self.records), self.device)
