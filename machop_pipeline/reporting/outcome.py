"""Everything that one run found, as the report needs it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from machop_pipeline.blocking.audit import BlockingAudit
from machop_pipeline.labels.locate import Located
from machop_pipeline.processing.pipeline import Processed
from machop_pipeline.reporting.explanation import Explanation
from machop_pipeline.resolution.resolve import Resolution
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
