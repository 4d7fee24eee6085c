"""Scores pairs in the context of the candidates, working out nothing that is known already."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from machop_pipeline.cascade.matcher import Matcher
from machop_pipeline.matchers.context import Context
from machop_pipeline.matchers.light import Survey
from machop_pipeline.processing.corpus import Corpus
from machop_pipeline.reporting.explanation import Explanation, explain_pairs
from machop_pipeline.resolution.resolve import Resolution
from machop_pipeline.runtime.device import Device
from machop_pipeline.runtime.records import Record, Sides, pair_rows, pair_table
from machop_pipeline.selection.past_cut import PastCut, sample_past_cut
from machop_pipeline.stages.preparing import Workplace, covering

if TYPE_CHECKING:
    from machop_pipeline.matchers.neural.matcher import TransformerMatcher


@dataclass(frozen=True)
class Scorer:
    """A matcher, with the records and the candidates that its scores depend on."""

    matcher: Matcher
    sides: Sides
    records: Sides  # as the transformer reads them
    corpus: Corpus
    features: pa.Table
    place: Workplace
    known_logits: NDArray | None = None  # with these, `features` needs only Context.COLUMNS
    known_context: Context | None = None

    @property
    def _survey(self) -> Survey | None:
        found = self.matcher.light.survey
        fits = found and found.corpus is self.corpus and found.features is self.features
        return found if fits else None

    @cached_property
    def logits(self) -> NDArray:
        """Each candidate judged alone."""
        if self.known_logits is not None:
            return self.known_logits
        if self._survey:
            return self._survey.logits
        return self.matcher.light.pair_logits(self.corpus, self.features, self.place.executor)

    @cached_property
    def context(self) -> Context | None:
        if not self.matcher.light.context:
            return None
        known = self.known_context or self._survey and self._survey.context
        return known or Context(self.corpus, self.features, self.logits)

    def score(self, pairs: pa.Table | None = None) -> pa.Table:
        """left, right, score, rescored, for the given pairs or else the candidates."""
        corpus = self.corpus
        if pairs is not None:
            corpus = covering(corpus, self.sides, pairs, self.place)
        light = self._light(corpus, self.features, self.logits, pairs)
        return self.matcher.rescore(light, self.records, self.place.device)

    def completed(self, light: NDArray, read: NDArray) -> pa.Table:
        """The candidates' scores, from their light scores and the transformer's logits.

        Where one of those is NaN and needed, it is worked out and filled in.
        """
        unknown = np.isnan(light)
        features = self.features.select(Context.COLUMNS).filter(unknown)
        light[unknown] = self._light(self.corpus, features, self.logits[unknown])["score"]
        matcher, scored = self.matcher, pair_table(*pair_rows(self.features), score=light)
        if matcher.transformer:
            matcher = replace(matcher, transformer=cast(Any, _Reader(matcher.transformer, read)))
            scored = scored.append_column("row", pa.array(np.arange(len(scored))))
        return matcher.rescore(scored, self.records, self.place.device)

    def _light(
        self, corpus: Corpus, features: pa.Table, logits: NDArray, pairs: pa.Table | None = None
    ) -> pa.Table:
        return self.matcher.light.score(
            corpus, features, pairs, self.place.executor, logits=logits, context=self.context
        )

    def explain(self, scored: pa.Table) -> list[Explanation]:
        corpus = covering(self.corpus, self.sides, scored, self.place)
        return explain_pairs(self.matcher, corpus, self.sides, self.records, scored)

    def past_cut(self, blocked: pa.Table, resolution: Resolution, seed: int) -> PastCut | None:
        return sample_past_cut(blocked, resolution, self.score, seed)


@dataclass(frozen=True)
class _Reader:
    """Stands in for a transformer, and gives it only the pairs that it has not read."""

    transformer: TransformerMatcher
    read: NDArray[np.float32]

    def logits(
        self, left: list[Record], right: list[Record], pairs: pa.Table, device: Device
    ) -> NDArray:
        rows = np.asarray(pairs["row"])
        if (new := np.isnan(self.read[rows])).any():
            self.read[rows[new]] = self.transformer.logits(left, right, pairs.filter(new), device)
        return self.read[rows]
