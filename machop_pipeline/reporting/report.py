"""report.html: one self-contained page about a run."""

from __future__ import annotations

from pathlib import Path

from machop_pipeline.reporting import sections
from machop_pipeline.reporting.outcome import Outcome
from machop_pipeline.reporting.publish import whole_file

# Each name is a template in templates/. A section whose function returns None is left out.
SECTIONS = {
    "summary": sections.summary,
    "funnel": sections.funnel,
    "scores": sections.scores,
    "blocking": sections.blocking,
    "labels": sections.labels,
    "dropped": sections.dropped,
    "samples": sections.samples,
}


def write_report(outcome: Outcome, path: Path) -> None:
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "number": "{:,}".format,
        "percent": "{:.1%}".format,
        "file_name": lambda name: Path(name).name,
    }
    facts = {name: section(outcome) for name, section in SECTIONS.items()}
    page = templates.get_template("report.html").render(
        sides=outcome.processed.sides,
        sections={name: section for name, section in facts.items() if section is not None},
    )
    with whole_file(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")
