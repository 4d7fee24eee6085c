"""The cascade with default settings on fixed test pairs, and its cost against the Ditto preset.

python -m benchmarks.cascade [--token-budget N] [--layers N] [--slice PAIRS] [SET ... | ditto]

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
from machop_pipeline.cascade.training import settings_for, train_matcher
from machop_pipeline.labels.files import read_labels
from machop_pipeline.labels.locate import locate_labels
from machop_pipeline.labels.negatives import sample_negatives
from machop_pipeline.labels.training_set import build_training_set
from machop_pipeline.matchers.features import pair_features
from machop_pipeline.matchers.light import LightMatcher
from machop_pipeline.matchers.light_training import train_light
from machop_pipeline.matchers.neural.batches import CPU_TOKENS, length_buckets
from machop_pipeline.matchers.neural.matcher import train_transformer
from machop_pipeline.matchers.neural.settings import TransformerSettings, preset
from machop_pipeline.matchers.prior import Prior
from machop_pipeline.processing.corpus import Corpus, index_text
from machop_pipeline.runtime.files import read_text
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
_TIMED_CANDIDATES = 2000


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
    lines = read_text(datasets.path_of(name, "left.txt", "machamp")).removesuffix("\n").split("\n")
    abstracts = pd.DataFrame({"id": map(str, range(len(lines))), "abstract": lines})
    return abstracts, datasets.read(name, "right.csv", "machamp"), splits


def quality(name: str, settings: TransformerSettings) -> None:
    """The second row reuses the first one's transformer, as `auto` does between doublings.

    The `forced_` figures are what the cascade gives if it keeps its transformer regardless.
    """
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
        forced = previous = matcher.rejected or matcher
        scored = forced.rescore(light_scored, task.sides)
        light_f1, forced_f1 = (_f1(s, light.threshold, test) for s in (light_scored, scored))
        share = 100 * float(np.mean(scored["rescored"]))
        figures |= {
            "f1": forced_f1 if matcher is forced else light_f1,
            "light_f1": light_f1,
            "forced_f1": forced_f1,
            "matcher": matcher.kind,
            "test_rescored": share if matcher is forced else 0.0,
            "forced_test_rescored": share,
            "transformer_pairs": matcher.summary.get("transformer_pairs", 0),
            "transformer_tokens": matcher.summary.get("transformer_tokens", 0),
        }
        if name in datasets.TWO_TABLES:
            figures |= _scoring_speed(task, matcher)
        record("cascade", f"{'with context' if context else 'pair only'}/{name}", **figures)


def _f1(scored: pa.Table, threshold: float, test: pa.Table) -> float:
    return measures.decision_quality(np.asarray(scored["score"]) >= threshold, test["label"])["f1"]


def _scoring_speed(task: Task, matcher) -> dict[str, float]:
    """Features and light scores are timed on every candidate, and rescoring on a sample."""
    start = time.process_time()
    scored = matcher.light.score(task.corpus, pair_features(task.corpus, task.candidates))
    each = (time.process_time() - start) / len(scored)
    sample, start = _sample(scored, _TIMED_CANDIDATES), time.process_time()
    forced = matcher.rejected or matcher
    share = 100 * float(np.mean(forced.rescore(sample, task.sides)["rescored"]))
    both = each + (time.process_time() - start) / len(sample)
    return {
        "pairs_per_second": 1 / (both if matcher is forced else each),
        "candidates_rescored": share if matcher is forced else 0.0,
        "forced_pairs_per_second": 1 / both,
        "forced_candidates_rescored": share,
    }


def ditto(size: int) -> None:
    """Times one epoch of the preset on a slice, and scales it by tokens to all pairs and epochs.

    It is charged for no padding and no validation, which favours it.
    """
    settings, tasks = preset("ditto"), {name: load(name) for name in datasets.TWO_TABLES}
    first = tasks["amazon-google"]
    by_label = first.splits["train"].sort_by("label")
    some = by_label.take(np.linspace(0, len(by_label) - 1, size).astype(int))
    ends = []
    model = train_transformer(
        *with_records(some, first.sides),
        replace(settings, epochs=2),  # the first warms up
        on_epoch=lambda _: ends.append(time.process_time()),
    )

    def tokens(pairs: pa.Table, task: Task) -> list[int]:
        return [len(e["ids"]) for e in model.examples(*with_records(pairs, task.sides))]

    per_token = (ends[1] - ends[0]) / (size * max(tokens(some, first)))
    for name, task in tasks.items():
        sample, start = _sample(task.candidates, size), time.process_time()
        model.logits(*with_records(sample, task.sides))
        seconds, lengths = time.process_time() - start, np.array(tokens(sample, task))
        padded = sum(len(rows) * lengths[rows[0]] for rows in length_buckets(lengths, CPU_TOKENS))
        typical = np.mean(tokens(_sample(task.candidates, 500), task))
        trained = len(task.splits["train"]) * np.mean(
            tokens(_sample(task.splits["train"], 500), task)
        )
        record(
            "cascade",
            f"ditto/{name}",
            pairs_per_second=padded / seconds / typical,
            training_seconds=per_token * trained * settings.epochs,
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
            forced_scoring_pair_only=slow_pair / (1 / alone.forced_pairs_per_second).sum(),
            forced_scoring_with_context=slow_pair / (1 / context.forced_pairs_per_second).sum(),
            scoring_with_context=slow_pair / (1 / context.pairs_per_second).sum(),
        )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--token-budget", type=int, default=settings_for("auto").token_budget)
    parser.add_argument("--layers", type=int, default=settings_for("auto").layers)
    parser.add_argument("--slice", type=int, default=32, help="pairs that Ditto is timed on")
    options = parser.parse_args()
    for part in options.parts or [*(n for names in GROUPS.values() for n in names), "ditto"]:
        if part == "ditto":
            ditto(options.slice)
        else:
            quality(
                part, settings_for("auto", token_budget=options.token_budget, layers=options.layers)
            )
    means()
