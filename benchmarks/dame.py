"""DAME with default settings. Each of the twelve sets is the target of the other eleven.

OMP_NUM_THREADS=1 python -m benchmarks.dame [PART ...]

Times are CPU seconds.
"""

import logging
import resource
import sys
import time
from copy import copy
from dataclasses import asdict, replace
from functools import cache
from statistics import mean

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks import cascade, datasets, measures
from benchmarks.dame_data import EIGHT, THRESHOLD_PAIRS, TWELVE, f1, pair_set, share_of_labels
from benchmarks.results import record, saved
from machop_pipeline.adaptation.diagnostics import dropped_on_target
from machop_pipeline.adaptation.matcher import AdaptedMatcher
from machop_pipeline.adaptation.settings import dame_settings
from machop_pipeline.adaptation.training import Adapter, ReadSource, adapt, fine_tune
from machop_pipeline.cascade.domains import source_of, target_of
from machop_pipeline.cascade.matcher import Matcher, light_only, with_records
from machop_pipeline.cascade.training import settings_for, train_matcher
from machop_pipeline.labels.locate import with_ids
from machop_pipeline.labels.training_set import build_training_set
from machop_pipeline.matchers.light import LightMatcher
from machop_pipeline.matchers.light_training import train_light
from machop_pipeline.matchers.neural.batches import predict
from machop_pipeline.matchers.neural.matcher import margins, train_transformer
from machop_pipeline.matchers.neural.settings import TransformerSettings, preset
from machop_pipeline.matchers.neural.trainer import Labelled, best_f1
from machop_pipeline.runtime.device import AUTO
from machop_pipeline.runtime.records import pair_table
from machop_pipeline.runtime.settings import TaskSettings, TrainingSettings
from machop_pipeline.stages.outputs import settle

ABLATED = ["abt-buy", "amazon-google", "walmart-amazon", "dblp-scholar"]
FOLDS = [
    ABLATED,
    ["dblp-acm", "beer", "wdc-cameras", "wdc-computers"],
    ["itunes-amazon", "fodors-zagats", "wdc-shoes", "wdc-watches"],
]
ABLATIONS = {
    "default": {},
    "meta-target": {"meta_target": 1},
    "adversarial": {"adversarial": 0.001},
    "both": {"meta_target": 1, "adversarial": 0.001},
}
# Percent of the training pairs, and the epochs of a model that has only those to learn from.
SHARES = {5: 15, 25: 6}
PAPER_PAIRS, PAPER_TESTED = 600, 500
SEEDS = 3
READING_SECONDS: dict[str, float] = {}

task = cache(cascade.load)
adapter = cache(lambda: Adapter(dame_settings()))


@cache
def source(name: str) -> ReadSource:
    data, reader, start = pair_set(name), adapter(), time.process_time()
    read = reader.read_source(source_of(name, data.sides, data.train))
    READING_SECONDS[name] = time.process_time() - start
    return read


@cache
def target(name: str) -> tuple:
    return adapter().read_target(target_of(pair_set(name).sides, task(name).candidates))


def read(name: str, pairs: pa.Table) -> Labelled:
    examples = target(name)[0].read(*with_records(pairs, pair_set(name).sides), AUTO)
    return Labelled(examples, np.array(pairs["label"], np.int64))


tested = cache(lambda name: read(name, pair_set(name).test))
validating = cache(lambda name: read(name, pair_set(name).valid[:THRESHOLD_PAIRS]))


def trained(name: str, sources: list[ReadSource], seed: int = 0, **changes) -> AdaptedMatcher:
    (reader, unlabelled), changed = target(name), copy(adapter())
    changed.seed = seed
    changed.settings, start = replace(changed.settings, **changes), time.process_time()
    model = changed.train(sources, reader, unlabelled)
    model.summary["seconds"] = time.process_time() - start
    return model


def others(name: str, among: list[str] = TWELVE) -> list[ReadSource]:
    return [source(other) for other in among if other != name]


adapted = cache(lambda name: trained(name, others(name)))


def logits(model: AdaptedMatcher, labelled: Labelled) -> np.ndarray:
    return margins(predict(model.network, labelled.examples, AUTO.resolved()))


def alone(model: AdaptedMatcher, name: str, cut_off: float = 0) -> float:
    return f1(logits(model, tested(name)) >= cut_off, pair_set(name).test)


def shipped(name: str, context: bool, labels: pa.Table) -> tuple[Matcher, Matcher]:
    """The light matcher, and its cascade with DAME."""
    known, sides = task(name), pair_set(name).sides
    located = labels.append_column("origin", pa.repeat("outside", len(labels)))
    sampled = known.training_set.filter(np.asarray(known.training_set["origin"]) == "sampled")
    training_set = build_training_set(sides, located, sampled, 0)
    if name in datasets.WDC:  # pairs with no tables behind them give self-training nothing
        light = LightMatcher(known.prior, context=False, summary={"labels": 0, "matches": 0})
    else:
        settings = TrainingSettings(context=context)
        light = train_light(known.corpus, known.features, training_set, settings, known.prior)
    dame = {"adapted": adapted(name), "scored": light.score(known.corpus, known.features)}
    fused = train_matcher("auto", light, sides, training_set, settings_for("auto"), **dame)
    return light_only(light), fused


def on_test_pairs(name: str, context: bool, labels: pa.Table) -> dict[str, float]:
    known, data = task(name), pair_set(name)
    figures = {}
    for title, matcher in zip(("light", "fused"), shipped(name, context, labels), strict=True):
        scored = matcher.score(known.corpus, known.features, data.sides, data.test)
        figures[f"{title}_f1"] = f1(np.asarray(scored["score"]) >= matcher.threshold, data.test)
    return figures


def zero_shot() -> None:
    for name in TWELVE:
        model, none = adapted(name), pair_set(name).train[:0]
        if name == TWELVE[0]:
            _cost(name)
        figures = {"f1": alone(model, name)} | on_test_pairs(name, False, none)
        if name in EIGHT:
            figures |= {f"context_{k}": v for k, v in on_test_pairs(name, True, none).items()}
        dropped = dropped_on_target(model.network, tested(name), AUTO)
        best = {
            "best_f1": 100 * dropped["curve"][-1]["f1"],
            "best_one_expert_f1": 100 * dropped["curve"][0]["f1"],
            "best_global_f1": 100 * dropped["global_f1"],
        }
        record("dame", f"zero-shot/{name}", **figures, **best)


def _cost(name: str) -> None:
    """The first adaptation of this process, against one model on the same pairs."""
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    record(
        "dame",
        "cost",
        pairs=adapted(name).summary["pairs"],
        reading_seconds=sum(READING_SECONDS[other.name] for other in others(name)),
        training_seconds=adapted(name).summary["seconds"],
        one_model_training_seconds=one_model(name, 0).summary["seconds"],
        megabytes=megabytes,
    )


@cache
def one_model(name: str, seed: int) -> AdaptedMatcher:
    """The same network and pairs, with the sources pooled into one."""

    def joined(parts: list[Labelled]) -> Labelled:
        examples = [example for part in parts for example in part.examples]
        return Labelled(examples, np.concatenate([part.classes for part in parts]))

    training, held_out = zip(*((s.training, s.held_out) for s in others(name)), strict=True)
    return trained(name, [ReadSource("pooled", joined(training), joined(held_out))], seed)


def pooled() -> None:
    """Over several seeds, since the two differ by about as much as two seeds do."""
    for name in TWELVE:
        mixtures = [adapted(name), *(trained(name, others(name), s) for s in range(1, SEEDS))]
        ours = [alone(model, name) for model in mixtures]
        theirs = [alone(one_model(name, seed), name) for seed in range(SEEDS)]
        by_seed = {f"lead_f1_{seed}": ours[seed] - theirs[seed] for seed in range(SEEDS)}
        record("dame", f"pooled/{name}", f1=mean(ours), pooled_f1=mean(theirs), **by_seed)


def pooled_transformer() -> None:
    """The `sequenced` transformer on DAME's backbone. Each fold is held out from both models."""
    for fold in FOLDS:
        _against_transformer(fold)


def _against_transformer(fold: list[str]) -> None:
    settings, names = dame_settings(), [name for name in TWELVE if name not in fold]
    left, right, parts = [], [], []
    for name in names:
        given = source_of(name, pair_set(name).sides, pair_set(name).train)
        splits = given.split(settings.pairs_per_source, np.random.default_rng(0))
        ends = [(np.add(p["left"], len(left)), np.add(p["right"], len(right))) for p in splits]
        parts.append([pair_table(*e, label=p["label"]) for e, p in zip(ends, splits, strict=True)])
        left, right = [*left, *given.left], [*right, *given.right]
    training, held_out = map(pa.concat_tables, zip(*parts, strict=True))
    plain = _transformer_settings(settings.epochs, pooling="none")
    model = train_transformer(left, right, training, plain, validation=held_out)
    mixture = trained(fold[0], others(fold[0], names))  # by default, the target plays no part
    for name in fold:
        data = pair_set(name)
        accepted = model.scores(*with_records(data.test, data.sides)) >= model.threshold
        dame = alone(mixture, name)
        record("dame", f"folds/{name}", f1=dame, transformer_f1=f1(accepted, data.test))


def _transformer_settings(epochs: int, **changes) -> TransformerSettings:
    layers = dame_settings().layers
    return preset(layers=layers, epochs=epochs, token_budget=0, learning_rate=2e-4, **changes)


def whole_tables() -> None:
    for name in datasets.TWO_TABLES:
        known, data, figures = task(name), pair_set(name), {}
        both = shipped(name, True, data.train[:0])
        for title, matcher in zip(("light", "fused"), both, strict=True):
            scored = matcher.score(known.corpus, known.features, data.sides)
            none = known.training_set[:0]
            matches = settle(data.sides, scored, none, matcher.threshold, TaskSettings()).matches
            found, gold = with_ids(matches, data.sides), datasets.read(name, "matches.csv")
            figures[f"{title}_f1"] = measures.pair_quality(found.to_pandas(), gold)["f1"]
        rescored = 100 * float(np.mean(scored["rescored"]))
        record("dame", f"whole tables/{name}", **figures, rescored=rescored)


def fine_tuned() -> None:
    """Both models get their cut-off from the same validation pairs."""
    for percent, epochs in SHARES.items():
        for name in EIGHT:
            labelled, valid = read(name, share_of_labels(name, percent)), validating(name)
            own = [ReadSource(name, labelled, valid)]
            tuning = dame_settings(tuning_epochs=epochs).for_tuning()
            bare = trained(name, own, **asdict(tuning))
            tuned = fine_tune(adapted(name), labelled)
            cut_off = best_f1(logits(tuned, valid), valid.classes == 1)[1]
            figures = {"f1": alone(tuned, name, cut_off), "no_sources_f1": alone(bare, name)}
            record("dame", f"{percent}% of labels/{name}", **figures, labels=len(labelled.classes))


def transformer_alone() -> None:
    """The `sequenced` transformer on DAME's backbone, all of whose layers it trains."""
    for name in EIGHT:
        data, labels = pair_set(name), share_of_labels(name, 5)
        asked = pa.concat_tables([labels, data.valid[:THRESHOLD_PAIRS]])
        left, right, both = with_records(asked, data.sides)
        model = train_transformer(left, right, both[: len(labels)], _transformer_settings(5))
        valid = both[len(labels) :]
        cut_off = best_f1(model.logits(left, right, valid), np.asarray(valid["label"]) == 1)[1]
        accepted = model.logits(*with_records(data.test, data.sides)) >= cut_off
        record("dame", f"transformer, 5% of labels/{name}", f1=f1(accepted, data.test))


def cascade_with_labels() -> None:
    for name in datasets.TWO_TABLES:
        figures = on_test_pairs(name, False, share_of_labels(name, 5))
        record("dame", f"cascade, 5% of labels/{name}", **figures)


def ablation() -> None:
    for name in ABLATED:
        for title, changes in ABLATIONS.items():
            model = trained(name, others(name), **changes) if changes else adapted(name)
            valid = pair_set(name).valid[:THRESHOLD_PAIRS]
            valid_f1 = f1(logits(model, validating(name)) >= 0, valid)
            record("dame", f"ablation, {title}/{name}", f1=alone(model, name), valid_f1=valid_f1)


def wdc() -> None:
    for name in datasets.WDC:
        model = trained(name, others(name, datasets.WDC))
        record("dame", f"three WDC sources/{name}", f1=alone(model, name))


def paper_form() -> None:
    """Four DistilBERTs at a size that one core can train, and the shared form on the same pairs."""
    name, *names = datasets.WDC
    data, tested_pairs = pair_set(name), pair_set(name).test[:PAPER_TESTED]
    sources = [source_of(n, pair_set(n).sides, pair_set(n).train[:PAPER_PAIRS]) for n in names]
    unlabelled = target_of(data.sides, data.train[: PAPER_PAIRS // 8])
    small = dame_settings("paper", epochs=1, learning_rate=3e-5, max_length=96)
    for settings in (dame_settings(), small):
        start = time.process_time()
        model = adapt(sources, unlabelled, settings)
        seconds = time.process_time() - start
        accepted = model.logits(*with_records(tested_pairs, data.sides)) >= 0
        record(
            "dame",
            f"small WDC run, {settings.form} form",
            f1=f1(accepted, tested_pairs),
            accepting_all_f1=f1(np.ones(len(accepted)), tested_pairs),
            pairs=sum(model.summary["sources"].values()),
            seconds=seconds,
        )


def means() -> None:
    rows = saved("dame")
    groups = {"five": datasets.TWO_TABLES, "eight": EIGHT, "twelve": TWELVE}
    only = {"ablation": ABLATED, "three WDC sources": datasets.WDC}
    for table in sorted({row.partition("/")[0] for row in rows}):
        four = only.get(table.partition(",")[0])
        for group, names in ({"four": four} if four else groups).items():
            if all(f"{table}/{name}" in rows for name in names):
                figures = pd.DataFrame(rows[f"{table}/{name}"] for name in names).filter(like="f1")
                record("dame", f"{table}/mean of {group}", **figures.dropna(axis=1).mean())


PARTS = [zero_shot, whole_tables, fine_tuned, pooled, ablation, wdc, cascade_with_labels]
PARTS += [paper_form, transformer_alone, pooled_transformer]

if __name__ == "__main__":
    logging.disable(logging.WARNING)
    named = {part.__name__: part for part in PARTS}
    for part in sys.argv[1:] or named:
        named[part]()
    means()
