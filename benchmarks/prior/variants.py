"""Reshapes a labelled data set into many tasks, so that the prior meets the variety users bring:
tiny and large tables, few or many matches, one or many partners, missing and merged columns.
"""

import numpy as np
import pandas as pd

from benchmarks.datasets import Tables


def variant(source: Tables, single: bool, rng: np.random.Generator) -> Tables:
    tables = _some_entities(source, int(rng.choice([12, 30, 80, 400, 1500, 1500, 2500, 4000])), rng)
    if rng.random() < 0.12:
        tables = _plain_copies(tables, rng)
    if len(tables.frames) == 1 and not single:
        tables = _split_in_two(tables, rng)
    tables = _fewer_matches(tables, rng.choice([0, 0, 0, 0.2, 0.4, 0.6, 0.8, 0.95]), rng)
    if len(tables.frames) == 2 and single:
        joined = pd.concat(tables.frames, ignore_index=True)
        tables = Tables([joined], [np.concatenate(tables.entities)])
    frames = _reshaped(tables.frames, rng)
    if rng.random() < 0.15:
        frames = _with_prose(frames, tables.entities, rng)
    return Tables(frames, tables.entities)


def _with_prose(
    frames: list[pd.DataFrame], entities: list[np.ndarray], rng: np.random.Generator
) -> list[pd.DataFrame]:
    """Add a long description, which an entity's records share in some tasks and not in others."""
    vocabulary = " ".join(frames[0].to_numpy().ravel()).split() or ["text"]
    shared, seed = rng.choice([0, 0.3, 0.9]), rng.integers(2**31)

    def prose(entity: int, length: int) -> str:
        usual = np.random.default_rng([seed, entity]).integers(len(vocabulary), size=length)
        words = usual if rng.random() < shared else rng.integers(len(vocabulary), size=length)
        return " ".join(vocabulary[word] for word in words) if rng.random() < 0.9 else ""

    lengths = rng.choice([25, 60, 120], len(frames))
    return [
        frame.assign(about=[prose(entity, length) for entity in of_row])
        for frame, of_row, length in zip(frames, entities, lengths, strict=True)
    ]


def _kept(tables: Tables, keep: list[np.ndarray]) -> Tables:
    return Tables(
        [frame[rows] for frame, rows in zip(tables.frames, keep, strict=True)],
        [entities[rows] for entities, rows in zip(tables.entities, keep, strict=True)],
    )


def _some_entities(tables: Tables, records: int, rng: np.random.Generator) -> Tables:
    sizes = np.bincount(np.concatenate(tables.entities))
    records *= 4 if sizes.sum() > 5 * min(map(len, tables.frames)) else 1
    wanted = max(8, round(np.count_nonzero(sizes) * records / sizes.sum()))
    chosen = np.zeros(len(sizes), bool)
    chosen[rng.permutation(np.flatnonzero(sizes))[:wanted]] = True
    return _kept(tables, [chosen[entities] for entities in tables.entities])


def _plain_copies(tables: Tables, rng: np.random.Generator) -> Tables:
    """One record an entity, and unchanged copies of some: an export that was loaded twice."""
    _, firsts = np.unique(tables.entities[-1], return_index=True)
    rows = np.repeat(firsts, rng.choice([1, 2, 2, 3], len(firsts)))
    return Tables([tables.frames[-1].iloc[rows]], [tables.entities[-1][rows]])


def _split_in_two(tables: Tables, rng: np.random.Generator) -> Tables:
    order = rng.permutation(len(tables.frames[0]))
    frame, entities = tables.frames[0].iloc[order], tables.entities[0][order]
    copy = pd.Series(entities).groupby(entities).cumcount().to_numpy()
    sides = [
        [copy == 0, copy == 1],
        [copy == 0, copy == 1],
        [copy == 0, (copy > 0) & (copy < 12)],
        [(copy % 2 == 0) & (copy < 10), (copy % 2 == 1) & (copy < 10)],
    ][rng.integers(4)]
    return _kept(Tables([frame, frame], [entities, entities]), sides)


def _fewer_matches(tables: Tables, share: float, rng: np.random.Generator) -> Tables:
    """Leave a share of the entities with records on one side only, or with one record."""
    count = max(entities.max(initial=0) for entities in tables.entities) + 1
    lonely, side = rng.random(count) < share, rng.integers(2, size=count)
    if len(tables.frames) == 1:
        entities = tables.entities[0]
        copy = pd.Series(entities).groupby(entities).cumcount().to_numpy()
        most = rng.choice([2, 4, 40, 40])
        return _kept(tables, [copy < np.where(lonely[entities], 1, most)])
    return _kept(tables, [~lonely[e] | (side[e] == n) for n, e in enumerate(tables.entities)])


def _reshaped(frames: list[pd.DataFrame], rng: np.random.Generator) -> list[pd.DataFrame]:
    frames = [frame.drop(columns="id").reset_index(drop=True) for frame in frames]
    names, change = list(frames[0].columns), rng.random()
    if change < 0.3 and len(names) > 3:
        # The fullest column stays, or the task could not be solved by anyone.
        names.remove(max(names, key=lambda name: frames[0][name].nunique()))
        dropped = rng.choice(names, rng.integers(1, len(names) // 2 + 1), replace=False)
        frames = [frame.drop(columns=dropped) for frame in frames]
    elif change < 0.45:
        for side in range(rng.integers(len(frames)), len(frames)):
            text = [" ".join(row) for row in frames[side].to_numpy()]
            frames[side] = pd.DataFrame({"text": text}, dtype=str)
    if rng.random() < 0.2:
        # A column that says nothing of the entity, such as when the row was entered.
        levels = rng.choice([3, 50, 3000])
        frames = [f.assign(entered=rng.integers(levels, size=len(f)).astype(str)) for f in frames]
    return frames
