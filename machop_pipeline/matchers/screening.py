"""The candidates' features. Of very many candidates, only those that could match are kept."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from machop_pipeline.blocking.affinity import RelatedCorpus
from machop_pipeline.matchers.features import SHARD, pair_features
from machop_pipeline.matchers.prior import Prior
from machop_pipeline.processing.corpus import Corpus
from machop_pipeline.runtime.executor import LOCAL, Executor

KEPT_WHOLE = 500_000  # candidates
_SAMPLE = 30_000
_LEAST_LIKELY = 300  # pairs of the sample that stand for the matches, where it holds fewer
_MAY_LOSE = 0.005
_HIGHEST_FLOOR = 0.4  # or many exact copies would hide the few inexact ones
_HOPELESS = -5.0  # a logit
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
        return features.filter(np.asarray(features[prior.column]) > _HOPELESS)

    return pa.concat_tables(executor.map_shards(shard, len(pairs), size=SHARD, title="Features"))


def similarity_floor(
    corpus: Corpus, blocked: pa.Table, prior: Prior, executor: Executor = LOCAL
) -> float:
    """The cosine under which a sample holds next to no match. 0 where all candidates are kept."""
    rows = np.flatnonzero(blocked["in_cut"])
    if len(rows) <= KEPT_WHOLE or isinstance(corpus, RelatedCorpus):
        return 0.0
    sample = blocked.take(rows[:: len(rows) // _SAMPLE + 1])
    features = prior.annotate(pair_features(corpus, sample, executor), executor)
    logits = np.asarray(features[prior.column])
    likely = logits >= min(0, np.sort(logits)[-_LEAST_LIKELY:][0])
    similarity = np.nan_to_num(sample["similarity"].to_numpy()[likely], nan=1)
    return float(np.clip(np.quantile(similarity, _MAY_LOSE), 1e-6, _HIGHEST_FLOOR))
