"""The matcher of a task, whatever its kind."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.special import expit, logit

from machop_pipeline.cascade.fusion import UNSURE, Fusion, from_cut_off, unsure
from machop_pipeline.matchers.light import LightMatcher
from machop_pipeline.matchers.neural.serializer import Serializer
from machop_pipeline.matchers.prior import DAMAGE
from machop_pipeline.processing.corpus import Corpus
from machop_pipeline.runtime.device import AUTO, Device
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.executor import LOCAL, Executor
from machop_pipeline.runtime.records import Record, Sides, pair_rows, pair_table

if TYPE_CHECKING:
    from machop_pipeline.matchers.neural.matcher import TransformerMatcher

FORMAT_VERSION = 1
_DESCRIPTION, _TRANSFORMER = "matcher.json", "transformer"


@dataclass(frozen=True)
class Attempt:
    """The last training of a transformer, whether or not it was kept."""

    labels: int
    recipe: str  # its settings and seed


@dataclass(frozen=True)
class Matcher:
    kind: str  # what scores: light, cascade, dame, sequenced or siamese
    light: LightMatcher
    threshold: float
    summary: dict[str, Any]
    transformer: TransformerMatcher | None = None
    fusion: Fusion | None = None
    attempt: Attempt | None = None
    rejected: Matcher | None = None  # a cascade that validated no better; not saved
    band: float = UNSURE  # how near to the cut-off's logit a cascade rescores

    @property
    def is_cascade(self) -> bool:
        return self.kind in ("cascade", "dame")

    @property
    def diagnostics(self) -> dict[str, Any] | None:
        """DAME's, for the report."""
        return getattr(self.transformer, "diagnostics", None)

    def score(
        self,
        corpus: Corpus,
        features: pa.Table,
        records: Sides,
        pairs: pa.Table | None = None,
        executor: Executor = LOCAL,
        device: Device = AUTO,
    ) -> pa.Table:
        """left, right, score, rescored: the candidates in `features`, or else the given pairs."""
        return self.rescore(self.light.score(corpus, features, pairs, executor), records, device)

    def rescore(self, scored: pa.Table, records: Sides, device: Device = AUTO) -> pa.Table:
        """The light matcher's scores, with the transformer's word on those that need it."""
        scores = scored["score"].to_numpy().copy()
        chosen = np.full(len(scores), self.transformer is not None)
        if self.transformer and self.fusion:
            light = light_logits(scored)
            if self.is_cascade:
                chosen = unsure(light, self.threshold, self.band)
            read = self.transformer.logits(*with_records(scored.filter(chosen), records), device)
            scores[chosen] = expit(self.fusion.logits(light[chosen], read)).round(6)
        return pair_table(*pair_rows(scored), score=scores, rescored=chosen)

    def rescoring_at_most(self, most: int, scored: pa.Table) -> Matcher:
        """Narrows the band to fit the candidates' light scores.

        The band is saved, so that a pair's score never depends on which others are asked for.
        """
        distances = from_cut_off(light_logits(scored), self.threshold)
        if (distances < self.band).sum() <= most:
            return self
        note = (
            f"The light matcher is unsure of {(distances < self.band).sum():,} pairs. The "
            f"transformer rescores at most {most:,} (transformer.max_rescored), the least sure."
        )
        band = float(np.partition(distances, most)[most])
        return replace(self, band=band, summary=self.summary | {"note": note})

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.light.save(folder)
        if self.transformer:
            self.transformer.save(folder / _TRANSFORMER)
        stored = {
            "format": FORMAT_VERSION,
            "kind": self.kind,
            "threshold": self.threshold,
            "band": self.band,
            "summary": self.summary,
            "fusion": self.fusion and asdict(self.fusion),
            "attempt": self.attempt and asdict(self.attempt),
        }
        (folder / _DESCRIPTION).write_text(json.dumps(stored, indent=1))

    @classmethod
    def load(cls, folder: Path, serializer: Serializer | None = None) -> Matcher:
        light, transformer, fusion = LightMatcher.load(folder), None, None
        if not (folder / _DESCRIPTION).exists() and not (folder / _TRANSFORMER).exists():
            return light_only(light)
        try:
            stored = json.loads((folder / _DESCRIPTION).read_bytes())
            if stored["format"] > FORMAT_VERSION:
                raise InputError(f"{folder} was saved by a newer Machop. Upgrade machop-pipeline.")
            if stored["kind"] != "light":
                from machop_pipeline.adaptation.matcher import AdaptedMatcher
                from machop_pipeline.matchers.neural.matcher import TransformerMatcher

                kind = AdaptedMatcher if stored["kind"] == "dame" else TransformerMatcher
                transformer = kind.load(folder / _TRANSFORMER, serializer)
                fusion = Fusion(**stored["fusion"])
            attempt = stored["attempt"] and Attempt(**stored["attempt"])
            described = stored["threshold"], stored["summary"]
            loaded = cls(stored["kind"], light, *described, transformer, fusion, attempt)
            return replace(loaded, band=stored.get("band", UNSURE))
        except DAMAGE as error:
            raise InputError(
                f"{folder} is damaged or incomplete. Train the model again."
            ) from error


def light_logits(scored: pa.Table) -> NDArray:
    return logit(scored["score"].to_numpy().clip(1e-6, 1 - 1e-6))


def light_only(light: LightMatcher, attempt: Attempt | None = None, **summary: Any) -> Matcher:
    summary = light.summary | {"matcher": "light"} | summary
    return Matcher("light", light, light.threshold, summary, attempt=attempt)


def with_records(pairs: pa.Table, sides: Sides) -> tuple[list[Record], list[Record], pa.Table]:
    """Only the records that the pairs need, and the pairs with rows of those two lists."""
    ends = pair_rows(pairs)
    if sides.right is None:
        used, places = np.unique(np.append(*ends), return_inverse=True)
        left = right = sides.left.take(used).records()
        a, b = np.split(places, 2)
    else:
        (ours, a), (theirs, b) = (np.unique(rows, return_inverse=True) for rows in ends)
        left, right = sides.left.take(ours).records(), sides.right.take(theirs).records()
    others = {name: pairs[name] for name in pairs.column_names if name not in ("left", "right")}
    return left, right, pair_table(a, b, **others)
