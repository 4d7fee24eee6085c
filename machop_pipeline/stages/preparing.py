"""What records need before matching, besides processing: sentence vectors and topics."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from machop_pipeline.blocking.affinity import RelatedCorpus, relate
from machop_pipeline.blocking.top_k import top_k_pairs
from machop_pipeline.matchers.neural.backbone import load_backbone
from machop_pipeline.matchers.prior import Prior
from machop_pipeline.matchers.related import RelatedStart
from machop_pipeline.processing.corpus import Corpus
from machop_pipeline.processing.embeddings import embed, record_texts
from machop_pipeline.runtime.device import Device
from machop_pipeline.runtime.encoders import SentenceEncoder, choose_encoder
from machop_pipeline.runtime.executor import LOCAL, Executor
from machop_pipeline.runtime.records import Sides, pair_rows
from machop_pipeline.runtime.settings import TaskSettings

if TYPE_CHECKING:
    from machop_pipeline.injection.structures import Injected
    from machop_pipeline.matchers.topic_classifier import LearnedTopics

INJECT_ALL_UP_TO = 5000


@dataclass(frozen=True)
class Workplace:
    """Where a task runs. Nothing here changes its result."""

    root: Path  # where the paths in the settings start
    cache: Path
    device: Device
    executor: Executor = LOCAL


def model_source(name: str, root: Path) -> str:
    """A folder's full path, or else the name on the hub."""
    folder = root / Path(name).expanduser()
    return str(folder.resolve()) if folder.is_dir() else name


def starting_point(task: TaskSettings, root: Path) -> Prior:
    if task.relation == "related":
        return RelatedStart()
    return Prior.load(task.training.prior and root / task.training.prior)


def embed_records(
    sides: Sides, corpus: Corpus, task: TaskSettings, place: Workplace
) -> RelatedCorpus:
    shortlist = _shortlist(corpus, task, place.executor)
    texts = [record_texts(sides.left.take(shortlist[shortlist < corpus.left_count]))]
    if sides.right is not None:
        rows = shortlist[shortlist >= corpus.left_count] - corpus.left_count
        texts.append(record_texts(sides.right.take(rows)))
    name = task.related.encoder
    if name == "auto":
        name = choose_encoder([list(map(" ".join, side)) for side in texts])
    source = model_source(name, place.root)
    encoder = SentenceEncoder(source, place.cache, load_backbone, place.device)
    encoded = embed([text for side in texts for text in side], encoder, task.related.passages)
    vectors = np.zeros((len(corpus), encoded.shape[1]), np.float32)
    vectors[shortlist] = encoded
    return RelatedCorpus(**vars(corpus), encoder=name, **relate(corpus, vectors, place.executor))


def _shortlist(corpus: Corpus, task: TaskSettings, executor: Executor) -> NDArray:
    """The records to encode: of a very large collection, those best ranked by rare terms."""
    most = task.related.max_encoded
    sides = np.split(np.arange(len(corpus)), [corpus.left_count])
    if max(map(len, sides)) <= most:
        return np.arange(len(corpus))
    near = top_k_pairs(corpus, task.blocking.k, executor)
    ranks = np.full(len(corpus), np.inf)
    for records in corpus.records_of(near):
        np.minimum.at(ranks, records, np.asarray(near["rank"]) - np.asarray(near["similarity"]))
    return np.concatenate([np.sort(s[np.argsort(ranks[s], kind="stable")[:most]]) for s in sides])


def learn_topics(sides: Sides, task: TaskSettings, place: Workplace) -> LearnedTopics:
    from machop_pipeline.matchers.topic_classifier import train_topic_classifier

    backbone = model_source(task.injection.backbone, place.root)
    settings = task.injection.model_copy(update={"backbone": backbone})
    return train_topic_classifier(sides, settings, seed=task.seed, device=place.device)


def inject_topics(
    sides: Sides, task: TaskSettings, topics: LearnedTopics | None, pairs: pa.Table
) -> Injected:
    """Of a large collection, only the records in `pairs` are split into topics."""
    from machop_pipeline.injection.structures import inject

    if max(len(sides.left), len(sides.partner)) <= INJECT_ALL_UP_TO:
        return inject(sides, task.injection, topics)
    left, right = pair_rows(pairs)
    rows = (np.union1d(left, right), None) if sides.single else (np.unique(left), np.unique(right))
    return inject(sides, task.injection, topics, rows=rows)
