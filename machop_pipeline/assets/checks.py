"""Asset checks, each one expectation that Great Expectations evaluates."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import pyarrow as pa

from machop_pipeline.assets.expectations import holds

LISTED_ROWS = 50


@dataclass(frozen=True)
class Check:
    """If it fails, `warn` informs, `fail` sets the exit status, and `block` also stops the run."""

    name: str
    description: str
    level: Literal["warn", "fail", "block"] = "warn"


@dataclass(frozen=True)
class Expectation:
    """A Great Expectations class by name, with its arguments and the data to try it on."""

    kind: str
    arguments: dict[str, Any]
    data: pa.Table
    message: str
    offenders: pa.Table | None = None
    only_warns: bool = False


@dataclass(frozen=True)
class Verdict:
    status: Literal["pass", "warn", "fail"]
    message: str
    expectation: str
    blocks: bool = False
    offenders: list[dict[str, Any]] = field(default_factory=list)


def between(
    values: Sequence[float | None],
    message: str,
    *,
    low: float | None = None,
    high: float | None = None,
    offenders: pa.Table | None = None,
    only_warns: bool = False,
) -> Expectation:
    """Every value that is not None lies within the bounds."""
    return Expectation(
        "ExpectColumnValuesToBeBetween",
        {"column": "value", "min_value": low, "max_value": high},
        pa.table({"value": pa.array(values, pa.float64())}),
        message,
        offenders,
        only_warns,
    )


def unique(rows: pa.Table, message: str) -> Expectation:
    return Expectation(
        "ExpectCompoundColumnsToBeUnique", {"column_list": rows.column_names}, rows, message
    )


def evaluate(
    checks: Sequence[Check], expected: Mapping[str, Expectation | Verdict]
) -> dict[str, Verdict]:
    return {check.name: _verdict(check, expected[check.name]) for check in checks}


def _verdict(check: Check, expected: Expectation | Verdict) -> Verdict:
    if isinstance(expected, Verdict):
        return expected
    if holds(expected.kind, expected.arguments, expected.data):
        return Verdict("pass", expected.message, expected.kind)
    level = "warn" if expected.only_warns else check.level
    return Verdict(
        "warn" if level == "warn" else "fail",
        expected.message,
        expected.kind,
        blocks=level == "block",
        offenders=expected.offenders[:LISTED_ROWS].to_pylist() if expected.offenders else [],
    )
