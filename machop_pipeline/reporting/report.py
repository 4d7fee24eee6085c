"""Self-contained pages: report.html about a run, and the explanation of one pair."""

from __future__ import annotations

from pathlib import Path

from machop_pipeline.reporting import experts, sections
from machop_pipeline.reporting.explanation import Explanation
from machop_pipeline.reporting.outcome import Outcome
from machop_pipeline.reporting.pages import render
from machop_pipeline.runtime.drafts import whole_file

# Each name is a template in templates/. A section whose function returns None is left out.
SECTIONS = {
    "summary": sections.summary,
    "partners": sections.partners,
    "funnel": sections.funnel,
    "scores": sections.scores,
    "blocking": sections.blocking,
    "sources": experts.sources,
    "labels": sections.labels,
    "dropped": sections.dropped,
    "explanations": sections.explanations,
    "samples": sections.samples,
}


def write_report(outcome: Outcome, path: Path) -> None:
    facts = {name: section(outcome) for name, section in SECTIONS.items()}
    shown = {name: section for name, section in facts.items() if section is not None}
    sides = outcome.processed.sides
    _write(render("report.html", sides=sides, ranks=outcome.ranks, sections=shown), path)


def write_explanation(explanation: Explanation, path: Path) -> None:
    _write(explanation.html(), path)


def _write(page: str, path: Path) -> None:
    with whole_file(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")
