"""The light matcher with default settings, each set scored by a prior that never saw it.

python -m benchmarks.light [PART ...]
"""

import logging
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import datasets, measures
from benchmarks.datasets import path_of, read
from benchmarks.results import record

# Sets that played no part in choosing the design: name, files, and the twin to hold out.
_UNTUNED = [
    ("leipzig-abt-buy", "Abt.csv", "Buy.csv", "abt_buy_perfectMapping.csv", "abt-buy"),
    ("leipzig-dblp-acm", "DBLP2.csv", "ACM.csv", "DBLP-ACM_perfectMapping.csv", "dblp-acm"),
]


def speed() -> None:
    files = [path_of("walmart-amazon", f"{side}.csv") for side in ("left", "right")]
    with tempfile.TemporaryDirectory() as out:
        command = [Path(sys.executable).with_name("machop"), "match", *files, "--out", out]
        record("light", "speed/walmart-amazon", **measures.process_cost(command))


def _match(name: str, *files: object, context: bool = True, **options: object):
    # Imported late: a child process's peak memory starts from this one's.
    from benchmarks.prior.build import held_out_prior
    from machop_pipeline import match

    training = {"prior": held_out_prior(name), "context": context}
    return match(*files, matcher="light", training=training, **options)


def two_tables() -> None:
    def row(name: str) -> dict[str, float]:
        result = _match(name, path_of(name, "left.csv"), path_of(name, "right.csv"))
        return measures.pair_quality(result.matches, read(name, "matches.csv"))

    _with_mean("two tables", datasets.TWO_TABLES, row)


def one_table() -> None:
    def row(name: str) -> dict[str, float]:
        result = _match(name, path_of(name, "records.csv"))
        return measures.cluster_quality(result.clusters, read(name, "clusters.csv"))

    _with_mean("one table", datasets.ONE_TABLE, row)


def other_forms() -> None:
    for name, left, right, mapping, twin in _UNTUNED:
        gold = read(name, mapping).set_axis(["left_id", "right_id"], axis=1)
        result = _match(twin, path_of(name, left), path_of(name, right))
        record("light", f"other forms/{name}", **measures.pair_quality(result.matches, gold))
    name = "musicbrainz-116k"
    result = _match("musicbrainz-20k", path_of(name, "records.csv"))
    quality = measures.cluster_quality(result.clusters, read(name, "clusters.csv"))
    record("light", f"other forms/{name}", **quality)
    files = [path_of("semi-homo", f"{side}.json", "machamp") for side in ("left", "right")]
    found = _match("dblp-scholar", *files).matches
    record(
        "light",
        "other forms/semi-homo",
        **measures.pair_quality(found, read("dblp-scholar", "matches.csv")),
    )


def blocking() -> None:
    from benchmarks.prior.tasks import prepared
    from machop_pipeline.blocking.candidates import block, candidates_of
    from machop_pipeline.labels.locate import with_ids
    from machop_pipeline.processing.corpus import index_text
    from machop_pipeline.runtime.settings import TaskSettings

    for name in datasets.TWO_TABLES:
        frames = datasets.tables(name).frames
        sides = prepared(frames)
        found = candidates_of(block(sides, index_text(sides), TaskSettings(), Path()))
        quality = measures.pair_quality(
            with_ids(found, sides).to_pandas(), read(name, "matches.csv")
        )
        per_record = len(found) / min(map(len, frames))
        record("light", f"blocking/{name}", recall=quality["recall"], per_record=per_record)


def test_pairs() -> None:
    from machop_pipeline import score

    for title, context in (("test pairs, pair only", False), ("test pairs, with context", True)):

        def row(name: str, context: bool = context) -> dict[str, float]:
            left, right, splits = datasets.labelled_pairs(name)
            labels, test = pd.concat([splits["train"], splits["valid"]]), splits["test"]
            asked = test[["left_id", "right_id"]]
            # A few pairs occur in two splits. Those are tested, so they do not train.
            labels = labels[
                labels.merge(asked.drop_duplicates(), how="left", indicator=True)
                ._merge.eq("left_only")
                .to_numpy()
            ]
            with tempfile.TemporaryDirectory() as out:
                _match(name, left, right, labels, context=context, out=out)
                scored = score(left, right, asked, Path(out, "model"))
            return measures.decision_quality(scored["match"], test.label)

        _with_mean(title, datasets.TWO_TABLES, row)


def _with_mean(title: str, names: list[str], row) -> None:
    scores = []
    for name in names:
        figures = row(name)
        record("light", f"{title}/{name}", **figures)
        scores.append(figures["f1"])
    record("light", f"{title}/mean", f1=float(np.mean(scores)))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parts = [speed, two_tables, one_table, other_forms, blocking, test_pairs]
    for part in parts:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
