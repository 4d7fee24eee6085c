"""Compares records with all others, or, where both are many, with those that an index finds near.

The index is an inverted file. The others are sorted into cells by k-means, the records are
grouped by their nearest cell, and each group meets the cells that its records lie closest to.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from machop_pipeline.blocking.spaces import Space, Targets, top
from machop_pipeline.processing.embeddings import unit
from machop_pipeline.runtime.blas import one_blas_thread
from machop_pipeline.runtime.executor import Executor

CELLS_A_SHARD = 2_000_000
EXACT_UP_TO = 400_000_000  # pairs
_LEAST_MET, _MET_A_PARTNER, _MET_A_ROOT = 8192, 8, 32
_FAR_SAMPLE = 256
_LEAST_A_GROUP = 256  # where a cell has so many, since gathering what they meet is the cost
_SKETCHED_TERMS, _SIGNS = 256, np.array([-1, 1], np.float32)
_ROUNDS, _TRAINED_A_CELL, _VOTES = 6, 40, 24


class Block(NamedTuple):
    columns: NDArray  # the others that these records met
    similarity: NDArray[np.float32]  # (records, columns), and -inf from a record to itself
    stands_for: NDArray | float  # how many others each column represents


def search(
    space: Space,
    records: NDArray,
    others: NDArray,
    work: Callable[[Block], NDArray],
    executor: Executor,
    depth: int = 0,
) -> NDArray:
    """The row that `work` gives for each record. `depth` is how many partners it will pick."""
    met = max(_LEAST_MET, _MET_A_PARTNER * depth, _MET_A_ROOT * int(len(others) ** 0.5))
    if len(records) * len(others) <= EXACT_UP_TO or min(len(records), len(others)) <= 3 * met:
        return exactly(space, records, others, work, executor)
    return through_index(space, records, others, work, executor, met)


def exactly(
    space: Space,
    records: NDArray,
    others: NDArray,
    work: Callable[[Block], NDArray],
    executor: Executor,
) -> NDArray:
    targets = Targets(space[others])

    def shard(start: int, stop: int) -> NDArray:
        rows = records[start:stop]
        return work(_block(rows, others, targets.similarity_of(space[rows]), 1))

    size = CELLS_A_SHARD // len(others) + 1
    return np.concatenate(executor.map_shards(shard, len(records), size=size, title="Comparing"))


def through_index(
    space: Space,
    records: NDArray,
    others: NDArray,
    work: Callable[[Block], NDArray],
    executor: Executor,
    met: int,
) -> NDArray:
    """Each record meets the `met` others nearest to its group, and a sample of the rest."""
    chance = np.random.default_rng(0)
    shuffled = chance.permutation(others)
    sketch = _sketcher(space, chance)
    count = min(int(2 * len(others) ** 0.5), len(others))
    centres = _k_means(sketch(shuffled[: count * _TRAINED_A_CELL]), count)

    def nearest_cells(rows: NDArray, count: int) -> NDArray:
        def shard(start: int, stop: int) -> NDArray:
            return top(sketch(rows[start:stop]) @ centres.T, count).astype(np.int32)

        return np.concatenate(executor.map_shards(shard, len(rows), size=2048, title="Indexing"))

    homes, votes = nearest_cells(shuffled, 1)[:, 0], nearest_cells(records, min(_VOTES, count))
    members = _by_cell(homes, count)
    sizes, most = np.bincount(homes, minlength=count), max(CELLS_A_SHARD // met, _LEAST_A_GROUP)
    groups = [
        voters[start : start + most]
        for voters in _by_cell(votes[:, 0], count)
        for start in range(0, len(voters), most)
    ]

    def compare(group: NDArray) -> NDArray:
        weights = np.tile(1 / np.arange(1, votes.shape[1] + 1) ** 2, len(group))
        support = np.bincount(votes[group].ravel(), weights, count)
        cells = np.lexsort((-centres @ centres[votes[group[0], 0]], -support))
        cells = cells[: np.searchsorted(np.cumsum(sizes[cells]), met) + 1]
        near = np.concatenate([members[cell] for cell in cells])[: 2 * met]
        far = np.setdiff1d(np.arange(min(_FAR_SAMPLE, len(others))), near)
        stands_for = np.ones(len(near) + len(far), np.float32)
        stands_for[len(near) :] = (len(others) - len(near)) / max(len(far), 1)
        rows, columns = records[group], shuffled[np.append(near, far)]
        similarity = Targets(space[rows]).similarity_of(space[columns]).T.copy()
        return work(_block(rows, columns, similarity, stands_for))

    def shard(start: int, stop: int) -> NDArray:
        return np.concatenate([compare(group) for group in groups[start:stop]])

    found = np.concatenate(executor.map_shards(shard, len(groups), size=8, title="Comparing"))
    return found[np.argsort(np.concatenate(groups))]


def _block(
    rows: NDArray, columns: NDArray, similarity: NDArray, stands_for: NDArray | float
) -> Block:
    similarity[rows[:, None] == columns] = -np.inf
    return Block(columns, similarity, stands_for)


def _sketcher(space: Space, chance: np.random.Generator) -> Callable[[NDArray], NDArray]:
    """Gives records as dense vectors, their terms added into a few columns with random signs."""
    width = space.terms.shape[1]
    signs, columns = chance.choice(_SIGNS, width), np.arange(width) % _SKETCHED_TERMS
    folding = sparse.csr_array((signs, (np.arange(width), columns)), (width, _SKETCHED_TERMS))
    return lambda rows: np.hstack([space.meanings[rows], (space.terms[rows] @ folding).toarray()])


@one_blas_thread()
def _k_means(points: NDArray, count: int) -> NDArray[np.float32]:
    centres, places = unit(points[:count]), np.arange(len(points))
    for _ in range(_ROUNDS):
        parts = np.array_split(points, len(points) // 4096 + 1)
        homes = np.concatenate([(part @ centres.T).argmax(axis=1) for part in parts])
        holding = sparse.csr_array((np.ones_like(places), (homes, places)), (count, len(points)))
        centres = unit(holding.astype(np.float32) @ points + centres)
    return centres


def _by_cell(cells: NDArray, count: int) -> list[NDArray]:
    order = np.argsort(cells, kind="stable")
    return np.split(order, np.searchsorted(cells[order], np.arange(1, count)))
