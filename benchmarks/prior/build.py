"""Rebuilds the shipped prior, and the held-out priors that the benchmarks score with.

python -m benchmarks.prior.build
"""

import logging
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from pathlib import Path

from benchmarks.datasets import CACHE
from benchmarks.prior.fitting import context_sample, fit_network, fit_pair_trees
from benchmarks.prior.tasks import FOLDS, Task, fold_of, training_tasks
from machop_pipeline.matchers.prior import SHIPPED, Prior


def held_out_prior(name: str) -> Path:
    """The folder of a prior that never saw the named set, in either of its stages."""
    folder = CACHE / f"prior-without-fold-{fold_of(name)}"
    if not folder.exists():
        build(ship=False)
    return folder


def build(*, ship: bool) -> None:
    tasks, folds = list(training_tasks()), range(len(FOLDS))
    left_out = [frozenset(some) for size in range(3) for some in combinations(folds, size)]
    with ThreadPoolExecutor(2) as pool:
        fitted = pool.map(
            lambda out: fit_pair_trees([t for t in tasks if t.fold not in out]), left_out
        )
        trees = dict(zip(left_out, fitted, strict=True))
        for out in left_out[not ship : 1 + len(FOLDS)]:
            seen = [task for task in tasks if task.fold not in out]

            # The networks learn from the scores of trees that had not seen the task, since
            # that is how a user's task will look.
            def sample(task, out=out):
                return context_sample(task, trees[out | {task.fold}].logits(task.features))

            networks = {
                kind: fit_network(list(pool.map(sample, filter(teaches, seen))))
                for kind, teaches in (("link", _teaches_linking), ("duplicates", _teaches_clusters))
            }
            prior = Prior(trees[out], networks, sorted({task.source for task in seen}))
            prior.save(CACHE / f"prior-without-fold-{min(out)}" if out else SHIPPED)


def _teaches_linking(task: Task) -> bool:
    return task.corpus is not None and not task.corpus.single


def _teaches_clusters(task: Task) -> bool:
    # The trees know these generators from other folds, and a network that learnt to trust them
    # that far left the clusters of real tables split.
    familiar = task.source in ("invented-product", "invented-contact")
    return task.corpus is not None and task.corpus.single and not familiar


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    build(ship=True)
