"""`match`, `score`, `explain` and `Lookup`, with no Dagster."""

from machop_pipeline.api.lookup import Lookup
from machop_pipeline.api.matching import MatchResult, match
from machop_pipeline.api.scoring import explain, score

__all__ = ["Lookup", "MatchResult", "explain", "match", "score"]
