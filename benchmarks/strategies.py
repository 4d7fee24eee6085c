"""All eight strategies: test-pair F1 of the light matcher after one selection from a pool.

python -m benchmarks.strategies [--layers N] [--seeds [SEED ...]]

As in the DAME paper, selection starts from models that have seen no label of the set. The
transformer learns the light matcher's guesses on the pool.
"""

import argparse
import logging
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.labeller import SEEDS, labelling
from benchmarks.line_chart import line_charts
from benchmarks.results import record, saved
from machop_pipeline.cascade.matcher import with_records
from machop_pipeline.matchers.neural.matcher import train_transformer
from machop_pipeline.matchers.neural.settings import preset
from machop_pipeline.runtime.records import pair_rows, pair_table
from machop_pipeline.selection.probe import TransformerProbe
from machop_pipeline.selection.queue import POOL, label_queue
from machop_pipeline.selection.strategies import STRATEGIES

SETS = ("amazon-google", "wdc-watches")  # those with the shortest texts
BUDGETS = (100, 500)  # 5% and 25% of the pool
PLOT = Path(__file__).parents[1] / "docs" / "images" / "strategies.svg"


class Remembered:
    """Every selection reads the same pool in the same order, so the transformer reads it once."""

    def __init__(self, probe: TransformerProbe) -> None:
        self.probe, self.answers = probe, {}

    def __getattr__(self, name: str):
        def ask(pairs: pa.Table) -> np.ndarray:
            key = name, np.array(pair_rows(pairs)).tobytes()
            if key not in self.answers:
                self.answers[key] = getattr(self.probe, name)(pairs)
            return self.answers[key]

        return ask


def compare(name: str, seed: int, layers: int) -> None:
    task = labelling(name, whole=False)
    pool = task.offered.take(np.random.default_rng(seed).permutation(len(task.offered))[:POOL])
    none = task.answer(pool[:0])
    start = task.train(none, seed, context=False)
    scored = task.score(start, pool)
    guesses = pair_table(*pair_rows(pool), label=np.asarray(scored["score"]) >= start.threshold)
    settings = preset(layers=layers, epochs=1, token_budget=0)
    transformer = train_transformer(*with_records(guesses, task.sides), settings, seed=seed)
    probe = Remembered(TransformerProbe(transformer, task.sides, seed=seed))

    def f1(strategy: str, count: int) -> float:
        asked = label_queue(
            scored, none, start.threshold, count, strategy=strategy, probe=probe, seed=seed
        )
        return round(task.test_f1(task.train(task.answer(asked), seed, context=False)), 2)

    unlabelled = round(task.test_f1(start), 2)
    curves = {way: [unlabelled, *(f1(way, count) for count in BUDGETS)] for way in STRATEGIES}
    record("strategies", f"{name}/layers {layers}/seed {seed}", **curves)


def plot(layers: int) -> None:
    panels = {}
    for name in SETS:
        runs = [
            row for key, row in saved("strategies").items() if f"{name}/layers {layers}/" in key
        ]
        curves = {way: np.mean([run[way] for run in runs], axis=0) for way in STRATEGIES}
        print(name, {way: curve.round(1).tolist() for way, curve in curves.items()})
        panels[f"{name} ({curves['random'][0]:.1f} with no labels)"] = curves
    ticks = {0: "0"} | {count: f"{count} ({count / POOL:.0%})" for count in BUDGETS}
    PLOT.parent.mkdir(exist_ok=True)
    PLOT.write_text(line_charts(panels, ticks, "labels", "test-pair F1"))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=1, help="of the backbone; 0 for all")
    parser.add_argument("--seeds", type=int, nargs="*", default=SEEDS, help="none, only to draw")
    options = parser.parse_args()
    for seed in options.seeds:
        for name in SETS:
            compare(name, seed, options.layers)
    plot(options.layers)
