"""What records need before matching, besides processing: sentence vectors and topics."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from machop_pipeline.blocking.affinity import (
    RelatedCorpus,
    only_rows,
    relate,
    takes_all_pairs,
    with_guests,
)
from machop_pipeline.blocking.shortlist import Embed, shortlist
from machop_pipeline.blocking.top_k import top_k_pairs
from machop_pipeline.matchers.neural.backbone import load_backbone
from machop_pipeline.matchers.prior import Prior
from machop_pipeline.matchers.related import RelatedStart
from machop_pipeline.processing.corpus import Corpus, index_text
from machop_pipeline.processing.embeddings import embed, letters_read, record_texts
from machop_pipeline.runtime.device import Device
from machop_pipeline.runtime.encoders import SentenceEncoder, choose_encoder
from machop_pipeline.runtime.executor import LOCAL, Executor
from machop_pipeline.runtime.records import Collection, Sides, evenly_spaced, pair_rows
from machop_pipeline.runtime.settings import TaskSettings

if TYPE_CHECKING:
    from machop_pipeline.injection.structures import Injected
    from machop_pipeline.matchers.topic_classifier import LearnedTopics

log = logging.getLogger(__name__)

INJECT_ALL_UP_TO = 5000
MOST_ENCODED = 50_000
_FEW, _SHORTLISTED_A_RECORD = 5000, 8
_LETTERS_ENCODED = 8_000_000  # about five minutes on two cores
_SAMPLED_TEXTS = 500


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


def index_related(sides: Sides, task: TaskSettings, place: Workplace) -> RelatedCorpus:
    """Indexes and encodes the records. Of a side that dwarfs the other, only a shortlist."""
    name = task.related.encoder
    if name == "auto":
        name = choose_encoder([_sampled_texts(records) for records in sides.collections])
    embedded = embedder(name, task.related.passages, place)
    rows = [np.arange(len(records)) for records in sides.collections]
    if size := shortlist_size(sides, task):
        larger = int(len(sides.partner) > len(sides.left))
        many, few = sides.collections[:: 1 - 2 * larger]
        rows[larger] = shortlist(many, few, size, embedded, place.executor)
        log.warning(
            f"{many.name}: only the {size:,} most promising of {len(many):,} records are ranked. "
            "Raise related.max_encoded to rank more."
        )
    # A refusal should come before the records are encoded.
    takes_all_pairs(list(map(len, rows)), sides.single, task.blocking.k, task.related.all_pairs)
    corpus = index_text(only_rows(sides, rows), keep_constants=task.keep_constants)
    every = np.concatenate(rows)
    chosen = _to_encode(corpus, task, place.executor)
    encoded = _vectors(sides, corpus, every, chosen, embedded)
    vectors = np.zeros((len(corpus), encoded.shape[1]), np.float32)
    vectors[chosen] = encoded
    return relate(corpus, every, vectors, name, task.related.passages, place.executor)


def covering(corpus: Corpus, sides: Sides, pairs: pa.Table, place: Workplace) -> Corpus:
    """A corpus that can score these pairs, also where they reach outside its shortlist."""
    if not isinstance(corpus, RelatedCorpus) or corpus.single:
        return corpus
    held = corpus.held_rows
    rows = [np.union1d(*both) for both in zip(held, pair_rows(pairs), strict=True)]
    is_new = np.concatenate([~np.isin(*both) for both in zip(rows, held, strict=True)])
    if not is_new.any():
        return corpus
    is_guest = is_new.copy()
    is_guest[~is_new] = ~corpus.is_member
    wider = index_text(only_rows(sides, rows), uncounted=is_guest, layout=corpus.layout)
    embedded, every = embedder(corpus.encoder, corpus.passages, place), np.concatenate(rows)
    vectors = _vectors(sides, wider, every, np.flatnonzero(is_new), embedded)
    return with_guests(corpus, wider, every, is_new, vectors, place.executor)


def shortlist_size(sides: Sides, task: TaskSettings) -> int | None:
    """How many records of the larger side are ranked, if not all."""
    few, many = sorted((sides.left, sides.partner), key=len)
    # Without top_k, the rules alone say which pairs are wanted.
    if len(few) > _FEW or not any(rule.top_k for rule in task.blocking.rules.leaves()):
        return None
    if size := task.related.max_encoded:
        return size if len(few) <= size < len(many) else None
    affordable = int(_LETTERS_ENCODED / max(letters_read(many, task.related.passages), 1))
    size = max(affordable, _SHORTLISTED_A_RECORD * len(few))
    is_small = len(many) <= 2 * size or len(many) * len(few) <= task.related.all_pairs
    return None if is_small and len(many) <= MOST_ENCODED else min(size, MOST_ENCODED)


def _sampled_texts(records: Collection) -> list[str]:
    rows = evenly_spaced(len(records), _SAMPLED_TEXTS)
    return list(map(" ".join, record_texts(records, rows)))


def embedder(name: str, passages: int, place: Workplace) -> Embed:
    source = model_source(name, place.root)
    encoder = SentenceEncoder(source, place.cache, cache(load_backbone), place.device)
    return lambda records, rows: embed(record_texts(records, rows), encoder, passages)


def _vectors(
    sides: Sides, corpus: Corpus, rows: NDArray, records: NDArray, embedded: Embed
) -> NDArray[np.float32]:
    """For some of a corpus's records, whose rows in the collections are `rows`."""
    ends = np.split(rows[records], [np.searchsorted(records, corpus.left_count)])
    named = zip((sides.left, sides.partner), ends, strict=True)
    return np.vstack([embedded(collection, some) for collection, some in named if len(some)])


def _to_encode(corpus: Corpus, task: TaskSettings, executor: Executor) -> NDArray:
    """Where a side is still very large, the records of it that are best ranked by rare terms."""
    most = task.related.max_encoded or MOST_ENCODED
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
