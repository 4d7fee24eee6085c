"""Joins labels and sampled negatives into one table, with seeded splits."""

from __future__ import annotations

import hashlib
import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from machop_pipeline.labels.anchors import record_hashes
from machop_pipeline.labels.locate import with_ids
from machop_pipeline.processing.resumes import holds_resumes
from machop_pipeline.runtime.records import Collection, Sides, find_pairs

SPLITS = ("train", "train", "train", "valid", "test")
TRAINING_SET = pa.schema(
    {
        "left": pa.int32(),
        "right": pa.int32(),
        "label": pa.int8(),
        "origin": pa.string(),
        "split": pa.string(),
    }
)


def build_training_set(
    sides: Sides, located_pairs: pa.Table, negatives: pa.Table, seed: int
) -> pa.Table:
    """A pair's split depends on the seed and its ids alone, so a new label moves no old one."""
    keyed = Sides(*map(_keyed, sides.collections))
    named = with_ids(located_pairs.select(["left", "right"]), keyed)
    ids = zip(named["left_id"].to_pylist(), named["right_id"].to_pylist(), strict=True)
    splits = [_split(seed, sorted(pair) if sides.single else list(pair)) for pair in ids]
    labelled = [*located_pairs.select(TRAINING_SET.names[:-1]).columns, splits]

    unlabelled = negatives.filter(find_pairs(negatives, located_pairs) < 0)
    count = len(unlabelled)
    sampled = [unlabelled["left"], unlabelled["right"], np.zeros(count, np.int8)]
    sampled += [pa.repeat("sampled", count), pa.repeat("train", count)]
    return pa.concat_tables(pa.table(part, schema=TRAINING_SET) for part in (labelled, sampled))


def _keyed(records: Collection) -> Collection:
    """A resume's id is often its owner's name, which must not sway the model. Its content may."""
    if not holds_resumes(records):
        return records
    return replace(records, ids=pc.replace_substring_regex(record_hashes(records), r"-\d+$", ""))


def _split(seed: int, ids: list[str]) -> str:
    digest = hashlib.blake2b(json.dumps([seed, *ids]).encode(), digest_size=8).digest()
    return SPLITS[int.from_bytes(digest) % len(SPLITS)]
