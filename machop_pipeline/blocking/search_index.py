"""Finds the records that share most of a record's rarest keys, in a time that has a bound."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from machop_pipeline.blocking.search_keys import KeyMaker, Keys
from machop_pipeline.runtime.compiled import compiled
from machop_pipeline.runtime.executor import LOCAL, Executor
from machop_pipeline.runtime.instructions import AHEAD, inlined, prefetch

# An entry is one word: the top of a key, then a record's number, then a weight.
_RECORD_BITS, _WEIGHT_BITS = 27, 5
_KEY_SHIFT = _RECORD_BITS + _WEIGHT_BITS
MAX_RECORDS = 2**_RECORD_BITS
_WEIGHT_STEP = 1.2
_WEIGHTS = (_WEIGHT_STEP ** -np.arange(2.0**_WEIGHT_BITS)).astype(np.float32)
_SHARD = 16_384


@dataclass(frozen=True)
class SearchIndex:
    entries: NDArray[np.uint64]  # sorted
    directory: NDArray[np.int64]  # where the entries with each value of the top bits start
    records: int

    @classmethod
    def build(
        cls, maker: KeyMaker, rows: NDArray[np.int32], executor: Executor = LOCAL
    ) -> SearchIndex:
        def pack(start: int, stop: int) -> list[NDArray]:
            return [_entries(keys, rows[start:stop]) for keys in maker.keys(rows[start:stop])]

        shards = executor.map_shards(pack, len(rows), size=_SHARD, title="Indexing", local=True)
        entries = np.concatenate([part for shard in shards for part in shard])
        del shards
        entries.sort()
        bits = max(len(entries).bit_length() - 2, 1)
        return cls(entries, _directory(entries, bits), int(rows.max(initial=0)) + 1)

    def search(
        self, sought: list[Keys], own: NDArray[np.int32], budget: int, count: int
    ) -> NDArray[np.int32]:
        """Up to `count` records for each row, or -1, after reading at most `budget` entries.

        `own` is each row's number in the index, which is not returned, or -1.
        """
        rows = np.concatenate([np.repeat(np.arange(len(own)), np.diff(k.offsets)) for k in sought])
        keys, weights = (np.concatenate([part[field] for part in sought]) for field in (1, 2))
        begins, sizes = _locate(self.entries, self.directory, keys)
        # Each row's keys from the rarest, less those that lead only to the row itself.
        places = np.flatnonzero(sizes > (own[rows] >= 0))
        order = rows[places] << 46 | np.minimum(sizes[places], 2**18 - 1) << 28 | places
        places = np.sort(order) & 2**28 - 1
        offsets = np.append(0, np.cumsum(np.bincount(rows[places], minlength=len(own))))
        located = offsets, begins[places], sizes[places], weights[places]
        return _best_met(self.entries, self.records, located, own, budget, count)


@compiled
def _entries(filed: Keys, rows: NDArray) -> NDArray[np.uint64]:
    offsets, keys, weights = filed
    entries = np.empty(len(keys), np.uint64)
    for number, row in enumerate(rows):
        for place in range(offsets[number], offsets[number + 1]):
            level = min(0.5 - np.log(weights[place]) / np.log(_WEIGHT_STEP), len(_WEIGHTS) - 1)
            key = keys[place] >> uint64(_KEY_SHIFT) << uint64(_KEY_SHIFT)
            entries[place] = key | uint64(row) << uint64(_WEIGHT_BITS) | uint64(level)
    return entries


@compiled
def _directory(entries: NDArray, bits: int) -> NDArray[np.int64]:
    directory = np.zeros(2**bits + 1, np.int64)
    for entry in entries:
        directory[(entry >> uint64(64 - bits)) + uint64(1)] += 1
    for place in range(1, len(directory)):
        directory[place] += directory[place - 1]
    return directory


@compiled
def _locate(entries: NDArray, directory: NDArray, keys: NDArray) -> tuple:
    """Where each key's entries begin, and how many there are."""
    shift = uint64(64 - round(np.log2(len(directory) - 1)))
    begins, sizes = np.zeros(len(keys), np.int64), np.zeros(len(keys), np.int64)
    for place in range(len(keys)):
        if place + 2 * AHEAD < len(keys):
            prefetch(directory, keys[place + 2 * AHEAD] >> shift)
            prefetch(entries, directory[keys[place + AHEAD] >> shift])
        key, bucket = keys[place] >> uint64(_KEY_SHIFT), keys[place] >> shift
        end = directory[bucket + uint64(1)]
        begins[place] = _first_from(entries, directory[bucket], end, key)
        sizes[place] = _first_from(entries, begins[place], end, key + uint64(1)) - begins[place]
    return begins, sizes


@inlined
def _first_from(entries: NDArray, low: int, high: int, key: np.uint64) -> int:
    while low < high:
        middle = (low + high) >> 1
        is_before = entries[uint64(middle)] >> uint64(_KEY_SHIFT) < key
        low, high = (middle + 1, high) if is_before else (low, middle)
    return low


@compiled
def _best_met(
    entries: NDArray, records: int, located: tuple, own: NDArray, budget: int, count: int
) -> NDArray[np.int32]:
    offsets, begins, sizes, weights = located
    best, totals = np.full((len(own), count + 1), -1, np.int32), np.zeros(count + 1, np.float32)
    partial, met = np.zeros(records, np.float32), np.zeros(budget + 1, np.uint32)
    for row in range(len(own)):
        seen, left_to_read = 0, budget
        for key in range(offsets[row], offsets[row + 1]):
            prefetch(entries, begins[min(key + AHEAD, len(begins) - 1)])
            begin, end = begins[key], begins[key] + sizes[key]
            if sizes[key] > left_to_read:
                if left_to_read < budget:
                    break
                # Even the rarest key is common. Sorted order puts like records close together.
                wanted = entries[begin] >> uint64(_KEY_SHIFT) << uint64(_KEY_SHIFT)
                wanted |= uint64(max(own[row], 0)) << uint64(_WEIGHT_BITS)
                middle = begin + np.searchsorted(entries[begin:end], wanted)
                begin = min(max(begin, middle - budget // 2), end - budget)
                end = begin + budget
            left_to_read -= end - begin
            for place in range(uint64(begin), uint64(end)):
                record = entries[place] >> uint64(_WEIGHT_BITS) & uint64(MAX_RECORDS - 1)
                met[uint64(seen)] = record
                seen += partial[record] == 0
                level = entries[place] & uint64(len(_WEIGHTS) - 1)
                partial[record] += weights[key] * _WEIGHTS[level]
        listed = 0
        for place in range(seen):
            record = met[place]
            total, partial[record] = partial[record], 0
            if record != own[row] and (listed < count or total > totals[count - 1]):
                spot, listed = listed, min(listed + 1, count)
                while spot > 0 and totals[spot - 1] < total:
                    best[row, spot], totals[spot] = best[row, spot - 1], totals[spot - 1]
                    spot -= 1
                best[row, spot], totals[spot] = record, total
    return best[:, :count].copy()
