"""`match`, `score` and `explain`: each in one call, with no Dagster."""

from machop_pipeline.api.matching import MatchResult, match
from machop_pipeline.api.scoring import explain, score

__all__ = ["MatchResult", "explain", "match", "score"]
