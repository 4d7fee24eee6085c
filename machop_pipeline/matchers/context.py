"""How a pair stands among the other candidates of its two records.

Only the candidates count as rivals, so a pair's context is the same whichever other pairs
are scored with it.
"""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.special import expit

from machop_pipeline.matchers.features import Features
from machop_pipeline.matchers.graph import adjacency, best_partners, shared_partners
from machop_pipeline.processing.bags import overlap
from machop_pipeline.processing.corpus import Corpus

_NO_RIVAL = np.float32(-9)
_LEVEL_SAMPLE = 50_000
_LEVELS = np.linspace(-10, 10, 81)
_NEAR = np.exp(-0.5 * ((_LEVELS[:, None] - _LEVELS) / 0.75) ** 2)
_ABOVE = expit(3 * (_LEVELS - _LEVELS[:, None]))


class Context:
    """Standing under the pair model's score, and under plain similarity as a second opinion."""

    COLUMNS = ("left", "right", "core_grams_cosine", "core_words_cosine")

    def __init__(
        self, corpus: Corpus, candidates: pa.Table, logits: NDArray, earlier: Context | None = None
    ) -> None:
        """An `earlier` context of the same candidates saves all that the logits do not change."""
        self._corpus = corpus
        if earlier:
            self._pairs: _Pairs = earlier._pairs
            self._by_similarity: Rivals = earlier._by_similarity
            self._by_model = Rivals(corpus, self._pairs, logits)
            return
        self._pairs = _distinct_pairs(corpus, candidates)
        with ThreadPoolExecutor(1) as aside:
            by_model = aside.submit(Rivals, corpus, self._pairs, logits)
            self._by_similarity = Rivals(corpus, self._pairs, _similarity(candidates))
            self._by_model = by_model.result()

    def features(self, pairs: pa.Table, logits: NDArray) -> Features:
        a, b = (self._corpus.originals[rows] for rows in self._corpus.records_of(pairs))
        plain = self._by_similarity.features(a, b, _similarity(pairs))
        return self._by_model.features(a, b, logits) | {f"plain_{n}": v for n, v in plain.items()}


def _similarity(pairs: pa.Table) -> NDArray:
    """Cosine on about the scale of a logit."""
    return 8 * np.nan_to_num(np.add(pairs["core_grams_cosine"], pairs["core_words_cosine"])) - 8


class _Pairs(NamedTuple):
    rows: NDArray[np.bool_]  # of the candidates
    a: NDArray[np.int32]
    b: NDArray[np.int32]
    graph: tuple[NDArray, NDArray, NDArray]


def _distinct_pairs(corpus: Corpus, candidates: pa.Table) -> _Pairs:
    """Copies are no rivals."""
    (a, b), distinct = corpus.records_of(candidates), corpus.is_original
    rows = distinct[a] & distinct[b]
    return _Pairs(rows, a[rows], b[rows], adjacency(len(corpus), a[rows], b[rows]))


class Rivals:
    """The candidates of each record, under one score."""

    def __init__(self, corpus: Corpus, pairs: _Pairs, logits: NDArray) -> None:
        self._corpus = corpus
        a, b, logits = pairs.a, pairs.b, logits[pairs.rows]
        self._offsets, self._partners, edges = pairs.graph
        scores = logits.astype(np.float32)
        self._chances = expit(scores)[edges]
        self._top_partner, top = best_partners(self._offsets, self._partners, scores[edges], 3)
        self._top = np.maximum(top, _NO_RIVAL)
        self._tables = [self._table(rows) for rows in self._sides()]
        self._levels = self._level_curves(a, b, logits)

    def features(self, a: NDArray, b: NDArray, logits: NDArray) -> Features:
        ends = [self._end(a, b, logits), self._end(b, a, logits)]
        features: dict[str, Any] = {"logit": logits}
        if self._corpus.single:
            features |= self._tables[0]
        else:
            # The side whose records have fewer partners comes first, whichever file it is.
            order = np.argsort([table["table_crowding"] for table in self._tables], kind="stable")
            for role, side in zip(("strict", "loose"), order, strict=True):
                found = ends[side] | self._tables[side]
                features |= {f"{role}_{name}": values for name, values in found.items()}
        for name in ends[0]:
            features[f"least_{name}"] = np.fmin(ends[0][name], ends[1][name])
            features[f"most_{name}"] = np.fmax(ends[0][name], ends[1][name])
        if self._corpus.single:
            features |= self._triangles(a, b)
        level = _level(logits)
        features |= {f"level_{name}": curve[level] for name, curve in self._levels.items()}
        return {n: np.full(len(a), v, np.float32) for n, v in features.items()}

    def _triangles(self, a: NDArray, b: NDArray) -> Features:
        graph = self._offsets, self._partners, self._chances
        shared, disputed, own, other, bridge = shared_partners(*graph, a, b)
        return {
            "shared": np.log1p(shared),
            "disputed": disputed / (disputed + shared + 0.3),
            "bridge": bridge,
            "shared_within": shared / (np.minimum(own, other) + 0.1),
            "shared_covering": shared / (np.maximum(own, other) + 0.1),
            "fewer_partners": np.log1p(np.minimum(own, other)),
            "more_partners": np.log1p(np.maximum(own, other)),
        }

    def _level_curves(self, a: NDArray, b: NDArray, logits: NDArray) -> Features:
        """What the candidates at each score are like. Where matches end, they thin out, start
        to compete and stop closing triangles, and that shows the cut-off without labels."""
        step = max(len(a) // _LEVEL_SAMPLE, 1)
        a, b, logits = a[::step], b[::step], logits[::step]
        level, records = _level(logits), min(map(len, self._sides())) / step + 1
        counts = np.bincount(level, minlength=len(_LEVELS))
        near, above = _NEAR @ counts, _ABOVE @ counts
        curves = {
            "above": np.log((above + 1) / records + 0.03),
            "near": np.log((near + 1) / records + 0.01),
            "density": np.log((near + 1) / (above + 3)),
        }
        margins = [
            logits - self._top[self._rival_place(*ends), ends[0]] for ends in ((a, b), (b, a))
        ]
        least, most = np.minimum(*margins), np.maximum(*margins)
        traits = {
            "mutual": expit(4 * least),
            "favoured": expit(4 * most),
            "clear": expit(least - 2),
            "half_clear": expit(most - 2),
        }
        if self._corpus.single:
            triangles = self._triangles(a, b)
            traits |= {n: triangles[n] for n in ("shared_within", "shared_covering", "disputed")}
        for name, values in traits.items():
            sums = np.bincount(level, values, len(_LEVELS))
            curves[f"{name}_near"] = (_NEAR @ sums + 0.5) / (near + 1)
            curves[f"{name}_above"] = (_ABOVE @ sums + 0.5) / (above + 1)
        return curves

    def _sides(self) -> list[NDArray]:
        rows = np.flatnonzero(self._corpus.is_original)
        return [rows] if self._corpus.single else np.split(rows, [self._corpus.left_count])

    def _table(self, rows: NDArray) -> dict[str, float]:
        """What a side's records are like as a whole."""
        best, second = self._top[0, rows], self._top[1, rows]
        sure = expit(best) * (self._top_partner[0, self._top_partner[0, rows]] == rows)
        loyal = self._top_partner[0, self._top_partner[1, rows]] == rows
        crowded = sure * expit(second) * loyal * expit(second - best + 2)
        return {
            "table_matched": expit(best).mean(),
            "table_crowding": crowded.sum() / (sure.sum() + 2),
        }

    def _rival_place(self, record: NDArray, partner: NDArray) -> NDArray[np.intp]:
        return (self._top_partner[0, record] == partner).astype(np.intp)

    def _end(self, record: NDArray, partner: NDArray, logits: NDArray) -> Features:
        place = self._rival_place(record, partner)
        in_top_two = place | (self._top_partner[1, record] == partner)
        rival, rival_score = self._top_partner[place, record], self._top[place, record]
        # The kernel is quicker where its first argument repeats.
        ends = sorted((rival, partner), key=lambda rows: np.count_nonzero(rows[1:] != rows[:-1]))
        shared, own, other = overlap(self._corpus.core_grams, *ends)[3:6]
        elsewhere = self._top[self._rival_place(rival, record), rival]
        return {
            "margin": logits - rival_score,
            "second_margin": logits - self._top[1 + in_top_two, record],
            "rival": rival_score,
            "rival_likeness": shared / np.sqrt(own * other + 1e-9),
            "rival_taken": np.where(rival < 0, 0, elsewhere - rival_score),
        }


def _level(logits: NDArray) -> NDArray[np.intp]:
    return np.rint((logits.clip(-10, 10) + 10) * 4).astype(np.intp)
