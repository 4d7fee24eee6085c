"""Rewrites the figures of docs/scaling.md from the saved results.

python -m benchmarks.scaling_page
"""

import re
from collections.abc import Iterable
from pathlib import Path

from benchmarks.results import saved

PAGE = Path(__file__).parents[1] / "docs" / "scaling.md"
INPUTS = {
    "help": "`machop --help`",
    "people-100": "100 people",
    "historical-50k": "splink-historical-50k",
    "people-100k": "100,000 people",
    "people-1m": "1,000,000 people",
}
TOOLS = {
    "machop": "Machop",
    "machop-dask": "Machop, local Dask",
    "splink": "Splink",
    "splink-tuned": "Splink, tuned",
    "goldenmatch": "goldenmatch",
}
SHAPES = {
    "short": "3 short columns",
    "wide": "200 columns",
    "nested": "Nested JSON",
    "documents": "1,500 words",
    "block": "One surname and address",
}
GOAL, CORES = 100_000_000, 256


def table(heads: str, rows: Iterable[Iterable[object]]) -> str:
    lines = [heads.split("|"), ["---"] * len(heads.split("|")), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def cells(row: dict, **formats: str) -> list[str]:
    return [format(row[key], form) if key in row else "" for key, form in formats.items()]


def busy(row: dict) -> str:
    """Marks a row whose process spent much of its time waiting for a core."""
    return " (machine busy)" * (row["seconds"] > 1.25 * row["cpu_seconds"] + 0.05)


def peers() -> str:
    rows = saved("scale")
    shown = {"seconds": ".2f", "cpu_seconds": ".1f", "megabytes": ",.0f"}
    shown |= dict.fromkeys(["precision", "recall", "f1"], ".1f") | {"runs": "d"}
    return table(
        "Input|Tool|Seconds|CPU seconds|Peak MB|Precision|Recall|F1|Runs",
        (
            [INPUTS[name], TOOLS[tool] + busy(row), *cells(row, **shown)]
            for name in INPUTS
            for tool in TOOLS
            if (row := rows.get(f"{name}/{tool}"))
        ),
    )


def shapes() -> str:
    rows, lines = saved("shapes"), []
    for shape, size in ((shape, size) for shape in SHAPES for size in ("small", "large")):
        cli, api, run, page = (
            rows.get(f"{shape}/{size}/{interface}", {})
            for interface in ("cli", "api", "run", "page")
        )
        seconds = [cell for row in (cli, api, run, page) for cell in cells(row, cpu_seconds=".1f")]
        rest = cells(page, press_cpu_ms=".0f") + cells(cli, megabytes=",d", f1=".1f")
        if cli:
            lines.append([SHAPES[shape], *cells(cli, records=",d"), *seconds, *rest])
    return table("Shape|Records|`match`|Python|`run`|Page start|Key press, ms|Peak MB|F1", lines)


def shards() -> str:
    run = saved("shard_costs")["run"]
    shown = {"shards": ",d", "cpu_seconds": ".1f"}
    shown |= dict.fromkeys(["sent_megabytes", "returned_megabytes"], ",.0f")
    return table(
        f"Step, for {run['records']:,} people|Shards|CPU seconds|MB to each worker|MB back",
        [
            *([title, *cells(step, **shown)] for title, step in run["steps"].items()),
            ["All that stays on the driver", "", f"{run['driver_cpu_seconds']:.1f}", "", ""],
        ],
    )


def goal() -> str:
    run = saved("shard_costs")["run"]
    times, steps = GOAL / run["records"], run["steps"].values()
    work = times * sum(step["cpu_seconds"] for step in steps) / 60
    driver = times * run["driver_cpu_seconds"] / 60
    sent = times * sum(step["sent_megabytes"] for step in steps) / 1000
    largest = times * max(step["largest_megabytes"] for step in steps) / 1000
    back = times * sum(step["returned_megabytes"] for step in steps) / 1000
    held = times * run["growth_megabytes"] / 1000
    return table(
        f"For {GOAL:,} records|Estimate",
        [
            [
                "Work for the workers",
                f"{work:,.0f} core-minutes: {work / CORES:.1f} minutes on {CORES} cores",
            ],
            ["Work for the driver", f"{driver:,.0f} core-minutes"],
            ["Most that any cluster saves", f"{work / (work + driver):.0%} of the CPU time"],
            [
                "Sent to each worker",
                f"{sent:,.0f} GB: {sent * 8 / 10 / 60:.1f} minutes at 10 Gbit/s",
            ],
            ["Returned to the driver", f"{back:,.0f} GB"],
            ["Memory of the driver", f"{held:,.0f} GB"],
            ["Memory of the scheduler", f"{2 * largest:,.0f} GB"],
            ["Memory of each worker process", f"{4 * largest:,.0f} GB"],
        ],
    )


def rendered(page: str) -> str:
    for part in (peers, shapes, shards, goal):
        start, end = f"<!-- {part.__name__} -->", f"<!-- /{part.__name__} -->"
        page = re.sub(f"{start}.*{end}", f"{start}\n{part()}\n{end}", page, flags=re.S)
    return page


if __name__ == "__main__":
    PAGE.write_text(rendered(PAGE.read_text()))
