"""A task's health, as data and as lines for the console."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from machop_pipeline.assets.advice import load_estimate, load_progress
from machop_pipeline.assets.declaration import Workbench
from machop_pipeline.assets.graph import task_assets
from machop_pipeline.orchestration.planner import stale_assets
from machop_pipeline.runtime.errors import visible
from machop_pipeline.runtime.label_store import ORIGINS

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
    stale = stale_assets(bench)
    failures = {asset: bench.artifacts.failure(bench.task.name, asset) for asset in stale}
    estimate = load_estimate(bench.current("matches"))
    progress = load_progress(bench.current("label_queue"))
    return {
        "stale": stale,
        "failed_steps": {asset: cause for asset, cause in failures.items() if cause},
        "failed_checks": [name for name, check in checks.items() if check["status"] == "fail"],
        "checks": checks,
        "counts": counts,
        "quality": {
            "blocking_recall": counts.get("blocking_audit", {}).get("recall"),
            "validation_f1": counts.get("trained_matcher", {}).get("validation F1"),
            "audit": estimate and asdict(estimate) | {"message": str(estimate)},
        },
        "labels": {origin: counts.get("labels", {}).get(origin, 0) for origin in ORIGINS},
        "progress": progress and asdict(progress) | {"message": progress.message},
        "seconds": {asset: known["seconds"] for asset, known in facts.items()},
        "out": str(bench.task.out),
    }


def health_lines(status: dict[str, Any]) -> Iterator[str]:
    if status["stale"]:
        yield f"  stale: {', '.join(status['stale'])}"
    if status["stale"] == ["adapted_model"]:
        yield "  A source has changed. The results go by the last model until 'machop run'."
    for asset, counts in status["counts"].items():
        yield f"{counts_line(asset, counts)} ({status['seconds'][asset]:.1f} s)"
    if audit := status["quality"]["audit"]:
        yield f"  Among the candidates, with 95% intervals: {audit['message']}."
    elif "matches" in status["counts"]:
        yield "  To measure precision and recall, give audit labels on the page or in review.xlsx."
    if status["progress"]:
        yield f"  {status['progress']['message']}"
    yield from check_lines(status, "warn")
    yield from check_lines(status, "fail")
    for asset, cause in status["failed_steps"].items():
        yield f"  FAILED to make {asset}: {visible(' '.join(cause.splitlines()))}"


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
        yield visible(f"  {'FAILED' if level == 'fail' else 'warning'} {name}: {check['message']}")
        for row in check["offenders"][: SHOWN_ROWS[level]]:
            cells = (f"{column} {value!r}" for column, value in row.items() if value is not None)
            yield f"    {', '.join(cells)}"
