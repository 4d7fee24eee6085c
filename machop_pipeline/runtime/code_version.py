"""Tells one state of Machop's code from another, which a version number alone does not."""

from functools import cache
from pathlib import Path

from machop_pipeline.runtime.artifact_store import digest_of, file_digest


@cache
def code_version() -> str:
    package = Path(__file__).parents[1]
    files = (
        file
        for file in sorted(package.rglob("*"))
        if {"__pycache__", "web"}.isdisjoint(file.relative_to(package).parts)  # no asset runs these
    )
    return digest_of([file_digest(file) for file in files if file.is_file()])
