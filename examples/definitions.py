"""The example project, as workspace.yaml loads it."""

from pathlib import Path

from machop_pipeline.definitions import build_definitions

defs = build_definitions(Path(__file__).parent)
