"""The candidates' features. Of very many candidates, only those that could match are kept."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
from scipy.special import expit

from machop_pipeline.blocking.affinity import RelatedCorpus
from machop_pipeline.matchers.features import SHARD, pair_features
from machop_pipeline.matchers.light import HOPELESS
from machop_pipeline.matchers.prior import Prior
from machop_pipeline.processing.corpus import Corpus
from machop_pipeline.runtime.executor import LOCAL, Executor

KEPT_WHOLE = 250_000  # candidates
_SAMPLE = 30_000
_MAY_LOSE = 0.002  # of the matches that the prior expects
_ALONE = Executor(1)


def candidate_features(
    corpus: Corpus,
    blocked: pa.Table,
    prior: Prior,
    executor: Executor = LOCAL,
    *,
    floor: float | None = None,
) -> pa.Table:
    """With the prior's logits. `floor` stands in for `similarity_floor` of these pairs."""
    if floor is None:
        floor = similarity_floor(corpus, blocked, prior, executor)
    in_cut = np.asarray(blocked["in_cut"])
    if not floor:
        return prior.annotate(pair_features(corpus, blocked.filter(in_cut), executor), executor)
    # A pair that only a rule found has no similarity, and stays.
    too_far = blocked["similarity"].to_numpy() < floor
    pairs = blocked.select(["left", "right"]).filter(in_cut & ~too_far)

    def shard(start: int, stop: int) -> pa.Table:
        features = prior.annotate(pair_features(corpus, pairs[start:stop], _ALONE), _ALONE)
        return features.filter(np.asarray(features[prior.column]) > HOPELESS)

    return pa.concat_tables(executor.map_shards(shard, len(pairs), size=SHARD, title="Features"))


def similarity_floor(
    corpus: Corpus, blocked: pa.Table, prior: Prior, executor: Executor = LOCAL
) -> float:
    """The cosine under which a sample holds next to no match. 0 where all candidates are kept."""
    rows = np.flatnonzero(blocked["in_cut"])
    if len(rows) <= KEPT_WHOLE or isinstance(corpus, RelatedCorpus):
        return 0.0
    sample = blocked.take(rows[:: len(rows) // _SAMPLE])
    logits = prior.annotate(pair_features(corpus, sample, executor), executor)[prior.column]
    similarity = np.nan_to_num(sample["similarity"].to_numpy(), nan=1)
    order = np.argsort(similarity, kind="stable")
    lost = np.cumsum(expit(logits)[order])
    return max(float(similarity[order[np.searchsorted(lost, _MAY_LOSE * lost[-1])]]), 1e-6)
