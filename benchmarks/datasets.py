"""Loads the public data sets. MACHOP_DATA names their folder."""

import gzip
import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from scipy.sparse.csgraph import connected_components

DATA = Path(os.environ.get("MACHOP_DATA", Path(__file__).parents[2] / "shared" / "data"))
CACHE = Path(__file__).parent / ".cache"
TWO_TABLES = ["abt-buy", "amazon-google", "walmart-amazon", "dblp-acm", "dblp-scholar"]
ONE_TABLE = ["cora", "febrl3", "splink-fake-1000", "splink-historical-50k", "musicbrainz-20k"]
WDC = ["wdc-cameras", "wdc-computers", "wdc-shoes", "wdc-watches"]
SMALL = ["beer", "itunes-amazon", "fodors-zagats"]


@dataclass
class Tables:
    """One or two tables, and for each the entity that every row describes."""

    frames: list[pd.DataFrame]
    entities: list[np.ndarray]


def path_of(name: str, file: str, kind: str = "tables") -> Path:
    plain = DATA / kind / name / file
    return plain if plain.exists() else plain.with_name(f"{file}.gz")


def read(name: str, file: str, kind: str = "tables") -> pd.DataFrame:
    return pd.read_csv(path_of(name, file, kind), dtype=str, keep_default_na=False)


def tables(name: str) -> Tables:
    if path_of(name, "records.csv").exists():
        records = read(name, "records.csv")
        clusters = read(name, "clusters.csv").set_index("id").cluster[records.id]
        return Tables([records], [pd.factorize(clusters)[0]])
    left, right, gold = (read(name, f"{file}.csv") for file in ("left", "right", "matches"))
    ends = (
        pd.Index(left.id).get_indexer(gold.left_id),
        pd.Index(right.id).get_indexer(gold.right_id) + len(left),
    )
    size = len(left) + len(right)
    _, entities = connected_components(sparse.coo_array((np.ones(len(gold)), ends), (size, size)))
    return Tables([left, right], np.split(entities, [len(left)]))


def labelled_pairs(name: str) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, pd.DataFrame]]:
    """Two tables and their train, valid and test pairs."""
    splits = ("train", "valid", "test")
    if path_of(name, "left.csv").exists():
        pairs = {split: read(name, f"{split}.csv").astype({"label": int}) for split in splits}
        return read(name, "left.csv"), read(name, "right.csv"), pairs
    sides: tuple[dict[str, str], ...] = ({}, {})
    pairs = {}
    for split in splits:
        text = gzip.decompress(path_of(name, f"{split}.txt", "pairs").read_bytes()).decode()
        rows = []
        for line in text.strip("\n").split("\n"):
            *records, label = line.split("\t")
            ids = [
                side.setdefault(r, str(len(side))) for side, r in zip(sides, records, strict=True)
            ]
            rows.append((*ids, int(label)))
        pairs[split] = pd.DataFrame(rows, columns=["left_id", "right_id", "label"])
    left, right = (
        pd.DataFrame([{"id": id, **_ditto_record(text)} for text, id in side.items()])
        for side in sides
    )
    return left, right, pairs


def _ditto_record(text: str) -> dict[str, str]:
    parts = re.split(r"(?:^| )COL (\S+) VAL(?= |$)", text)
    return {name: value.strip() for name, value in zip(parts[1::2], parts[2::2], strict=True)}


def rows_of(ids: pa.Array, wanted: pd.Series) -> np.ndarray:
    return pd.Index(ids.to_pylist()).get_indexer(wanted)
