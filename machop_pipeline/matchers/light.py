"""The light matcher: the prior, corrected by what the task's candidates and labels teach."""

from __future__ import annotations

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.special import expit

from machop_pipeline.matchers.context import Context
from machop_pipeline.matchers.features import SHARD, Features, pair_features
from machop_pipeline.matchers.linear import Linear, WordWeights
from machop_pipeline.matchers.prior import DAMAGE, Prior
from machop_pipeline.matchers.related import Feedback, RelatedStart
from machop_pipeline.matchers.trees import Trees
from machop_pipeline.processing.corpus import Corpus
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.executor import LOCAL, Executor
from machop_pipeline.runtime.records import pair_rows, pair_table

FORMAT_VERSION = 1
HOPELESS = -7.0  # no context lifts a pair from below this logit, so none is worked out
_CERTAIN = 15.0  # the logit of two exact copies
_CONTEXT_SHARE = 0.65  # the rest stays with the pair's own score, which errs differently
_PARTS: dict[str, Any] = {"adapted": Linear, "words": WordWeights, "trees": Trees, "final": Linear}
_PARTS["feedback"] = Feedback


class Survey(NamedTuple):
    """What a matcher makes of all the candidates."""

    corpus: Corpus
    features: pa.Table
    logits: NDArray
    context: Context | None


@dataclass(frozen=True)
class LightMatcher:
    """Each part adds to the logit of those before it."""

    prior: Prior
    context: bool = True
    adapted: Linear | None = None  # from the task's own candidates
    words: WordWeights | None = None  # this and the rest from labels
    trees: Trees | None = None
    final: Linear | None = None
    threshold: float = 0.5
    summary: dict[str, Any] = field(default_factory=dict)
    # Each labelled pair's `pair_logit` and final `logit` when it was held out. Not saved.
    held_out: pa.Table | None = None
    feedback: Feedback | None = None  # from labels of the relation `related`, in place of `words`
    survey: Survey | None = None  # left from choosing the cut-off, to spare scoring it. Not saved.

    def score(
        self,
        corpus: Corpus,
        features: pa.Table,
        pairs: pa.Table | None = None,
        executor: Executor = LOCAL,
        *,
        logits: NDArray | None = None,
        context: Context | None = None,
    ) -> pa.Table:
        """Score the candidates in `features`, or else the given pairs in their context.

        The candidates' `logits` and `context` are worked out unless given. With a `context`,
        `features` may be only some of the candidates.
        """
        if logits is None and (self.context or pairs is None):
            logits = self.pair_logits(corpus, features, executor)
        if self.context and context is None and logits is not None:
            context = Context(corpus, features, logits)
        if pairs is not None:
            features = pair_features(corpus, pairs, executor)
            logits = self.pair_logits(corpus, features, executor)
        assert logits is not None
        scores = expit(self.final_logits(corpus, context, features, logits, executor))
        # Rounded, so that last-bit noise cannot reorder ties.
        return pair_table(*pair_rows(features), score=scores.astype(np.float64).round(6))

    def without_context(self) -> LightMatcher:
        """For pairs that have no rivals to be weighed against."""
        return replace(self, context=False, final=None, survey=None) if self.context else self

    def pair_logits(self, corpus: Corpus, features: pa.Table, executor: Executor) -> NDArray:
        """Each pair judged alone."""
        features = self.prior.annotate(features, executor)

        def shard(start: int, stop: int) -> NDArray:
            rows = features[start:stop]
            logits = np.array(rows[self.prior.column], np.float64)
            if self.adapted:
                logits += self.adapted.logits(rows)
            if self.trees and self.words:
                words = self.words.logits(corpus, rows)
                logits += words + self.trees.logits(with_words(rows, words))
            if self.feedback:
                logits += self.feedback.logits(corpus, rows)
                logits += self.trees.logits(rows) if self.trees else 0
            return logits

        shards = executor.map_shards(shard, len(features), size=SHARD, title="Scoring", local=True)
        return np.concatenate(shards)

    def final_logits(
        self,
        corpus: Corpus,
        context: Context | None,
        features: pa.Table,
        logits: NDArray,
        executor: Executor,
    ) -> NDArray:
        a, b = (corpus.originals[rows] for rows in corpus.records_of(features))
        revised = np.where(a == b, _CERTAIN, logits)
        hopeful = np.flatnonzero((logits > HOPELESS) & (a != b))
        needed = features.select(Context.COLUMNS).take(hopeful)

        def shard(start: int, stop: int) -> NDArray:
            standing = self.standing(
                corpus, context, needed[start:stop], logits[hopeful[start:stop]]
            )
            return standing["revised"] + (self.final.logits(standing) if self.final else 0)

        shards = executor.map_shards(
            shard, len(hopeful), size=SHARD, title="Weighing rivals", local=True
        )
        revised[hopeful] = np.concatenate(shards)
        return revised

    def standing(
        self, corpus: Corpus, context: Context | None, features: pa.Table, logits: NDArray
    ) -> Features:
        """The context features, with the prior's verdict on them under `revised`."""
        if context is None:
            return {"logit": logits, "revised": logits}
        standing = context.features(features, logits)
        verdict = self.prior.network(corpus.single).logits(standing)
        return standing | {"revised": _CONTEXT_SHARE * verdict + (1 - _CONTEXT_SHARE) * logits}

    def save(self, folder: Path) -> None:
        # The prior is copied in, so that a later release's prior cannot change this model.
        self.prior.save(folder / "prior")
        stored = {
            "format": FORMAT_VERSION,
            "related": isinstance(self.prior, RelatedStart),
            "context": self.context,
            "threshold": self.threshold,
            "summary": self.summary,
        }
        stored |= {name: part.to_json() for name in _PARTS if (part := getattr(self, name))}
        (folder / "light.json").write_text(json.dumps(stored, indent=0))

    @classmethod
    def load(cls, folder: Path) -> LightMatcher:
        try:
            stored = json.loads((folder / "light.json").read_text())
            if stored.pop("format") > FORMAT_VERSION:
                raise InputError(f"{folder} was saved by a newer Machop. Upgrade machop-pipeline.")
            parts = {n: kind.from_json(stored[n]) for n, kind in _PARTS.items() if n in stored}
            prior = RelatedStart() if stored.pop("related", None) else Prior.load(folder / "prior")
            return cls(prior, **stored | parts)
        except DAMAGE as error:
            raise InputError(
                f"{folder} is damaged or incomplete. "
                "Give the model folder that 'machop match' wrote."
            ) from error


def with_words(features: pa.Table, word_logits: NDArray) -> pa.Table:
    return features.append_column("word_weights", pa.array(word_logits))
