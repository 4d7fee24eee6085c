"""A task's health, as data and as lines for the console."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from machop_pipeline.assets.declaration import Workbench
from machop_pipeline.assets.graph import task_assets
from machop_pipeline.orchestration.planner import stale_assets

SHOWN_ROWS = {"warn": 3, "fail": 10}


def task_status(bench: Workbench) -> dict[str, Any]:
    """Checks, counts and quality are those of each asset's latest version, stale or not."""
    facts = {
        asset.name: artifact.facts
        for asset in task_assets(bench.settings)
        if (artifact := bench.current(asset.name))
    }
    checks = {
        name: {"asset": asset, **verdict}
        for asset, known in facts.items()
        for name, verdict in known["checks"].items()
    }
    counts = {asset: known["counts"] for asset, known in facts.items()}
    return {
        "stale": stale_assets(bench),
        "failed_checks": [name for name, check in checks.items() if check["status"] == "fail"],
        "checks": checks,
        "counts": counts,
        "quality": {
            "blocking_recall": counts.get("blocking_audit", {}).get("recall"),
            "validation_f1": counts.get("trained_matcher", {}).get("validation F1"),
        },
        "seconds": {asset: known["seconds"] for asset, known in facts.items()},
        "out": str(bench.task.out),
    }


def counts_line(asset: str, counts: dict[str, Any]) -> str:
    shown = (
        f"{name} {value}" if isinstance(value, str) else f"{name} {round(value, 3):,}"
        for name, value in counts.items()
        if value is not None
    )
    return f"  {asset:<19} {', '.join(shown)}"


def check_lines(status: dict[str, Any], level: str) -> Iterator[str]:
    for name, check in status["checks"].items():
        if check["status"] != level:
            continue
        yield f"  {'FAILED' if level == 'fail' else 'warning'} {name}: {check['message']}"
        for row in check["offenders"][: SHOWN_ROWS[level]]:
            cells = (f"{column} {value!r}" for column, value in row.items() if value is not None)
            yield f"    {', '.join(cells)}"
