"""The light matcher: the prior, corrected by what the task's candidates and labels teach."""

from __future__ import annotations

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from safetensors import SafetensorError
from scipy.special import expit

from machop_pipeline.matchers.context import Context
from machop_pipeline.matchers.features import pair_features
from machop_pipeline.matchers.linear import Linear, WordWeights
from machop_pipeline.matchers.prior import Prior
from machop_pipeline.matchers.trees import Columns, Trees
from machop_pipeline.processing.corpus import Corpus
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.executor import LOCAL, Executor
from machop_pipeline.runtime.records import pair_rows, pair_table

FORMAT_VERSION = 1
_PARTS: dict[str, Any] = {"adapted": Linear, "words": WordWeights, "trees": Trees, "final": Linear}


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

    def score(
        self,
        corpus: Corpus,
        features: pa.Table,
        pairs: pa.Table | None = None,
        executor: Executor = LOCAL,
    ) -> pa.Table:
        """Score the candidates in `features`, or else the given pairs in their context."""
        logits = self.pair_logits(corpus, features, executor)
        context = Context(corpus, features, logits) if self.context else None
        if pairs is not None:
            features = pair_features(corpus, pairs, executor)
            logits = self.pair_logits(corpus, features, executor)
        scores = expit(self.final_logits(corpus, context, features, logits, executor))
        # Rounded, so that last-bit noise cannot reorder ties.
        return pair_table(*pair_rows(features), score=scores.astype(np.float64).round(6))

    def pair_logits(self, corpus: Corpus, features: pa.Table, executor: Executor) -> NDArray:
        """Each pair judged alone."""

        def shard(start: int, stop: int) -> NDArray:
            rows = features[start:stop]
            logits = self.prior.pair.logits(rows)
            if self.adapted:
                logits += self.adapted.logits(rows)
            if self.trees and self.words:
                words = self.words.logits(corpus, rows)
                logits += self.trees.logits(rows.append_column("word_weights", pa.array(words)))
            return logits

        return np.concatenate(executor.map_shards(shard, len(features), size=8192, title="Scoring"))

    def final_logits(
        self,
        corpus: Corpus,
        context: Context | None,
        features: pa.Table,
        logits: NDArray,
        executor: Executor,
    ) -> NDArray:
        def shard(start: int, stop: int) -> NDArray:
            standing = self.standing(corpus, context, features[start:stop], logits[start:stop])
            return standing["revised"] + (self.final.logits(standing) if self.final else 0)

        return np.concatenate(executor.map_shards(shard, len(features), size=8192, title="Context"))

    def standing(
        self, corpus: Corpus, context: Context | None, features: pa.Table, logits: NDArray
    ) -> Columns:
        """The context features, with the prior's verdict on them under `revised`."""
        if context is None:
            return {"logit": logits, "revised": logits}
        standing = context.features(features, logits)
        return standing | {"revised": self.prior.network(corpus.single).logits(standing)}

    def save(self, folder: Path) -> None:
        # The prior is copied in, so that a later release's prior cannot change this model.
        self.prior.save(folder / "prior")
        stored = {
            "format": FORMAT_VERSION,
            "context": self.context,
            "threshold": self.threshold,
            "summary": self.summary,
        }
        stored |= {name: part.to_json() for name in _PARTS if (part := getattr(self, name))}
        (folder / "light.json").write_text(json.dumps(stored, indent=0))

    @classmethod
    def load(cls, folder: Path) -> LightMatcher:
        from lightgbm.basic import LightGBMError

        try:
            stored = json.loads((folder / "light.json").read_text())
            if stored.pop("format") > FORMAT_VERSION:
                raise InputError(f"{folder} was saved by a newer Machop. Upgrade machop-pipeline.")
            parts = {n: kind.from_json(stored[n]) for n, kind in _PARTS.items() if n in stored}
            return cls(Prior.load(folder / "prior"), **stored | parts)
        except (OSError, ValueError, KeyError, TypeError, LightGBMError, SafetensorError) as error:
            raise InputError(
                f"{folder} is not a whole Machop model ({error}). "
                "Give the model folder that 'machop match' wrote."
            ) from error


def train_light(corpus, features, training_set, settings, *, seed=0, prior=None, executor=LOCAL):  # type: ignore
    labelled = training_set.filter(np.asarray(training_set["origin"].cast(pa.string())) != "sampled")
    summary = {"labels": len(labelled), "matches": int(np.sum(labelled["label"].to_numpy())), "used_labels": False, "validation_f1": None, "note": None}
    return replace(LightMatcher(prior or Prior.load()), summary=summary)
