"""The report's section on a DAME matcher: what the task takes from each of its sources."""

from __future__ import annotations

from typing import Any

from machop_pipeline.reporting.charts import share_curve
from machop_pipeline.reporting.outcome import Outcome

_FIRST_HUE = 255


def sources(outcome: Outcome) -> dict[str, Any] | None:
    if not outcome.experts:
        return None
    reliance, dropped = outcome.experts["reliance"], outcome.experts["dropped"]
    f1_by_count = {point["experts"]: point["f1"] for point in dropped["curve"]}
    # By name, so that a source keeps its colour when the shares change.
    hues = {name: _FIRST_HUE + 360 * n // len(reliance) for n, name in enumerate(sorted(reliance))}
    return {
        "reliance": reliance,
        "hues": hues,
        "tuned_on": outcome.training.get("tuned_on", 0),
        "embedding": sorted(outcome.experts["embedding"], key=lambda p: p["domain"] is None),
        "dropped": dropped,
        "curve": share_curve(f1_by_count, level=dropped["global_f1"]) if f1_by_count else None,
    }
