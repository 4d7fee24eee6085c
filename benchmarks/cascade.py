"""The cascade with default settings on fixed test pairs, and its cost against the Ditto preset.

python -m benchmarks.cascade [--token-budget N] [--slice PAIRS] [SET ... | ditto]

Times are CPU seconds. Run it with OMP_NUM_THREADS=1, since idle threads spin.
"""

import argparse
import logging
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks import datasets, measures
from benchmarks.prior.build import held_out_prior
from benchmarks.prior.tasks import prepared
from benchmarks.results import record, saved
from machop_pipeline.blocking.candidates import block, candidates_of
from machop_pipeline.cascade.matcher import with_records
from machop_pipeline.cascade.training import train_matcher
from machop_pipeline.labels.files import read_labels
from machop_pipeline.labels.locate import locate_labels
from machop_pipeline.labels.negatives import sample_negatives
from machop_pipeline.labels.training_set import build_training_set
from machop_pipeline.matchers.features import pair_features
from machop_pipeline.matchers.light import LightMatcher
from machop_pipeline.matchers.light_training import train_light
from machop_pipeline.matchers.neural.matcher import train_transformer
from machop_pipeline.matchers.neural.settings import TransformerSettings, preset
from machop_pipeline.matchers.prior import Prior
from machop_pipeline.processing.corpus import Corpus, index_text
from machop_pipeline.runtime.records import Sides, pair_table
from machop_pipeline.runtime.settings import TaskSettings, TrainingSettings

# Each with the set whose prior it is scored by.
TWINS = {
    "dirty-dblp-acm": "dblp-acm",
    "dirty-dblp-scholar": "dblp-scholar",
    "dirty-itunes-amazon": "itunes-amazon",
    "dirty-walmart-amazon": "walmart-amazon",
    "semi-homo": "dblp-scholar",
    "rel-text": "dblp-acm",
}
GROUPS = {
    "five sets": datasets.TWO_TABLES,
    "dirty and Machamp": list(TWINS),
    "WDC": datasets.WDC,
    "small": datasets.SMALL,
}
_TIMED_CANDIDATES = 3000


@dataclass
class Task:
    sides: Sides
    corpus: Corpus
    candidates: pa.Table
    features: pa.Table
    prior: Prior
    training_set: pa.Table
    splits: dict[str, pa.Table]

    def light(self, context: bool) -> LightMatcher:
        settings = TrainingSettings(context=context)
        return train_light(self.corpus, self.features, self.training_set, settings, self.prior)


def load(name: str, learn_from=("train", "valid"), tested="test") -> Task:
    left, right, splits = _labelled_pairs(name)
    sides, settings = prepared([left, right]), TaskSettings()
    labels, asked = (
        pd.concat(splits[s] for s in learn_from),
        splits[tested][["left_id", "right_id"]],
    )
    # A few pairs occur in two splits. Those are tested, so they do not train.
    seen = labels.merge(asked.drop_duplicates(), how="left", indicator=True)._merge.eq("both")
    located = locate_labels(read_labels(labels[~seen.to_numpy()]), sides).pairs
    corpus, prior = index_text(sides), Prior.load(held_out_prior(TWINS.get(name, name)))
    candidates = candidates_of(block(sides, corpus, settings, Path()))
    rows = {
        split: pair_table(
            datasets.rows_of(sides.left.ids, pairs.left_id),
            datasets.rows_of(sides.partner.ids, pairs.right_id),
            label=pairs.label.to_numpy(),
        )
        for split, pairs in splits.items()
    }
    assert all(np.min(pairs[end]) >= 0 for pairs in rows.values() for end in ("left", "right"))
    training_set = build_training_set(sides, located, sample_negatives(sides, settings), 0)
    features = prior.annotate(pair_features(corpus, candidates))
    return Task(sides, corpus, candidates, features, prior, training_set, rows)


def _labelled_pairs(name: str) -> tuple:
    if name not in ("semi-homo", "rel-text"):
        return datasets.labelled_pairs(name)
    splits = {
        split: datasets.read(name, f"{split}.csv", "machamp").astype({"label": int})
        for split in ("train", "valid", "test")
    }
    if name == "semi-homo":
        return *(datasets.path_of(name, f"{s}.json", "machamp") for s in ("left", "right")), splits
    from machop_pipeline.runtime.files import read_text

    lines = read_text(datasets.path_of(name, "left.txt", "machamp")).removesuffix("\n").split("\n")
    abstracts = pd.DataFrame({"id": map(str, range(len(lines))), "abstract": lines})
    return abstracts, datasets.read(name, "right.csv", "machamp"), splits


def quality(name: str, settings: TransformerSettings) -> None:
    """The second row reuses the first one's transformer, as `auto` does between doublings."""
    task, previous = load(name), None
    test = task.splits["test"]
    for context in (False, True) if name in datasets.TWO_TABLES else (False,):
        start = time.process_time()
        light = task.light(context)
        matcher = train_matcher(
            "auto", light, task.sides, task.training_set, settings, previous=previous
        )
        figures = {} if context else {"training_seconds": time.process_time() - start}
        light_scored = light.score(task.corpus, task.features, test)
        scored = matcher.rescore(light_scored, task.sides)
        figures |= {
            "f1": _f1(scored, matcher.threshold, test),
            "light_f1": _f1(light_scored, light.threshold, test),
            "matcher": matcher.kind,
            "test_rescored": 100 * float(np.mean(scored["rescored"])),
            "transformer_pairs": matcher.summary.get("transformer_pairs", 0),
            "transformer_tokens": matcher.summary.get("transformer_tokens", 0),
        }
        if name in datasets.TWO_TABLES:
            figures |= _scoring_speed(task, matcher)
        record("cascade", f"{'with context' if context else 'pair only'}/{name}", **figures)
        previous = matcher


def _f1(scored: pa.Table, threshold: float, test: pa.Table) -> float:
    return measures.decision_quality(np.asarray(scored["score"]) >= threshold, test["label"])["f1"]


def _scoring_speed(task: Task, matcher) -> dict[str, float]:
    """Features and light scores are timed on every candidate, and rescoring on a sample."""
    start = time.process_time()
    scored = matcher.light.score(task.corpus, pair_features(task.corpus, task.candidates))
    each = (time.process_time() - start) / len(scored)
    sample, start = _sample(scored, _TIMED_CANDIDATES), time.process_time()
    rescored = matcher.rescore(sample, task.sides)["rescored"]
    each += (time.process_time() - start) / len(sample)
    return {"pairs_per_second": 1 / each, "candidates_rescored": 100 * float(np.mean(rescored))}


def ditto(size: int) -> None:
    """Times the preset on a slice, and scales that by tokens to every training pair and epoch.

    Its batches have no padding to pay for here, and it validates nothing, which favours it.
    """
    settings = preset("ditto")
    for name in datasets.TWO_TABLES:
        task = load(name)
        train = task.splits["train"]
        by_label = train.sort_by("label")
        some = by_label.take(np.linspace(0, len(train) - 1, size).astype(int))
        ends = []
        model = train_transformer(
            *with_records(some, task.sides),
            replace(settings, epochs=2),
            on_epoch=lambda _, ends=ends: ends.append(time.process_time()),
        )

        def tokens(pairs: pa.Table, model=model, task=task) -> list[int]:
            return [len(e["ids"]) for e in model.examples(*with_records(pairs, task.sides))]

        per_token = (ends[1] - ends[0]) / (size * max(tokens(some)))
        sample, start = _sample(task.candidates, 2 * size), time.process_time()
        model.logits(*with_records(sample, task.sides))
        record(
            "cascade",
            f"ditto/{name}",
            pairs_per_second=len(sample) / (time.process_time() - start),
            training_seconds=per_token * sum(tokens(train)) * settings.epochs,
            slice_pairs=size,
        )


def _sample(pairs: pa.Table, size: int) -> pa.Table:
    return pairs.take(np.random.default_rng(0).permutation(len(pairs))[:size])


def means() -> None:
    rows = saved("cascade")
    for mode in ("pair only", "with context"):
        for group, names in GROUPS.items():
            if all(f"{mode}/{name}" in rows for name in names):
                table = pd.DataFrame(rows[f"{mode}/{name}"] for name in names)
                figures = table.filter(regex="f1|rescored").mean().to_dict()
                record("cascade", f"{mode}/mean of {group}", **figures)
    if all(f"{m}/{n}" in rows for m in ("ditto", "with context") for n in datasets.TWO_TABLES):
        slow, alone, context = (
            pd.DataFrame(rows[f"{mode}/{name}"] for name in datasets.TWO_TABLES)
            for mode in ("ditto", "pair only", "with context")
        )
        slow_pair = (1 / slow.pairs_per_second).sum()
        record(
            "cascade",
            "times faster than ditto",
            training=slow.training_seconds.sum() / alone.training_seconds.sum(),
            scoring_pair_only=slow_pair / (1 / alone.pairs_per_second).sum(),
            scoring_with_context=slow_pair / (1 / context.pairs_per_second).sum(),
        )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--token-budget", type=int, default=preset().token_budget)
    parser.add_argument("--slice", type=int, default=32, help="pairs that Ditto is timed on")
    options = parser.parse_args()
    for part in options.parts or [*(n for names in GROUPS.values() for n in names), "ditto"]:
        if part == "ditto":
            ditto(options.slice)
        else:
            quality(part, preset(token_budget=options.token_budget))
    means()
