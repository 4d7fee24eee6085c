"""Everything that one run found, as the report needs it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from machop_pipeline.blocking.audit import BlockingAudit
from machop_pipeline.labels.locate import Located
from machop_pipeline.processing.pipeline import Processed
from machop_pipeline.reporting.explanation import Explanation
from machop_pipeline.resolution.resolve import Resolution
from machop_pipeline.runtime.records import find_pairs, pair_keys
from machop_pipeline.runtime.settings import TaskSettings
from machop_pipeline.selection.estimate import Estimate
from machop_pipeline.selection.past_cut import PastCut


@dataclass(frozen=True)
class Outcome:
    settings: TaskSettings
    processed: Processed
    blocked: pa.Table
    located: Located
    audit: BlockingAudit
    threshold: float
    training: dict[str, Any]  # the matcher's summary
    scored: pa.Table
    resolution: Resolution
    estimate: Estimate | None
    past_cut: PastCut | None
    explain: Callable[[pa.Table], list[Explanation]]  # takes rows of `scored`
    experts: dict[str, Any] | None = None  # the diagnostics of a DAME matcher

    @property
    def ranks(self) -> bool:
        """Whether the result is each record's ranked partners, in place of clusters."""
        return self.settings.relation == "related"

    @cached_property
    def matches(self) -> pa.Table:
        """Sorted by pair. Of a ranking, the pairs that reach the cut-off, each once."""
        listed = self.resolution.matches
        if self.ranks:
            listed = listed.filter(pc.field("score") >= self.threshold)
            if self.processed.sides.single:
                listed = listed.filter(pc.field("left") < pc.field("right"))
        return listed.take(np.argsort(pair_keys(listed)))

    @cached_property
    def accepted(self) -> NDArray[np.bool_]:
        """Which rows of `scored` are among the `matches`."""
        return find_pairs(self.scored, self.matches) >= 0
