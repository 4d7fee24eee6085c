"""Fills in the HTML templates, escaping every value."""

from __future__ import annotations

from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any


def render(template: str, **values: Any) -> str:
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
        "runs": lambda items, *by: [
            (key, list(run)) for key, run in groupby(items, attrgetter(*by))
        ],
    }
    return templates.get_template(template).render(**values)
