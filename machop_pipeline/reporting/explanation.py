"""Why a pair has its score: plain reasons, and what the transformer attended to."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from scipy.special import logit

from machop_pipeline.cascade.matcher import Matcher
from machop_pipeline.labels.locate import rows_of
from machop_pipeline.matchers.contributions import contributions
from machop_pipeline.matchers.features import pair_features
from machop_pipeline.processing.corpus import Corpus
from machop_pipeline.processing.pipeline import Processed
from machop_pipeline.reporting.pages import render
from machop_pipeline.reporting.reasons import RIVALS, TRANSFORMER, Reason, reasons_for
from machop_pipeline.reporting.side_by_side import PairView, view_pairs
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.records import Sides, pair_rows, pair_table

if TYPE_CHECKING:
    from machop_pipeline.matchers.neural.explanation import PairExplanation

LONGEST_VALUE = 1500
_SURE = 13.0  # scores are rounded, so logits past this cannot be told apart


@dataclass(frozen=True, repr=False)
class Explanation:
    view: PairView
    score: float
    threshold: float
    reasons: list[Reason]  # strongest first; none where a transformer scores alone
    attention: PairExplanation | None  # None without a transformer
    rescored: bool  # whether the transformer had a say in the score

    def __repr__(self) -> str:
        verdict = "at or above" if self.score >= self.threshold else "below"
        lines = [
            f"{self.view.left_id} and {self.view.right_id} score {self.score:.3f}, "
            f"{verdict} the cut-off of {self.threshold:.3f}.",
            *(f"  {weight:+5.1f}  {name}: {detail}" for name, detail, weight in self.reasons),
        ]
        if read := self.attention:
            for side, attributes in (("left", read.left_words), ("right", read.right_words)):
                words = dict.fromkeys(w.text for a in attributes for w in a.words if w.highlighted)
                shown = ", ".join([word for word in words if word.isalnum()][:12])
                lines.append(f"  Attended to on the {side}: {shown}")
        return "\n".join("".join(c if c.isprintable() else " " for c in line) for line in lines)

    def html(self) -> str:
        """A whole page, which needs no other file."""
        return render("explanation.html", explanation=self)


def explain_pairs(
    matcher: Matcher, corpus: Corpus, sides: Sides, records: Sides, scored: pa.Table
) -> list[Explanation]:
    """`scored` is a few rows from `matcher.score`. `records` is what the transformer reads."""
    if not len(scored):
        return []
    parts = contributions(matcher.light, corpus, pair_features(corpus, scored))
    scores, rescored = np.asarray(scored["score"]), np.asarray(scored["rescored"])
    rest = logit(scores).clip(-_SURE, _SURE) - np.clip(sum(parts.values()), -_SURE, _SURE)
    parts |= {TRANSFORMER: rest * rescored, RIVALS: parts.get(RIVALS, 0) + rest * ~rescored}
    views, explanations = view_pairs(sides, scored, longest=LONGEST_VALUE), []
    for row, (left, right) in enumerate(zip(*pair_rows(scored), strict=True)):
        reasons, attention = [], None
        if matcher.kind == "light" or matcher.is_cascade:
            [one], [other] = (
                side.take([place]).attributes.to_pylist()
                for side, place in ((sides.left, left), (sides.partner, right))
            )
            reasons = reasons_for({n: float(p[row]) for n, p in parts.items()}, one, other, corpus)
        if matcher.transformer:
            from machop_pipeline.matchers.neural.explanation import explain_pair

            pair = records.left.take([left]).records() + records.partner.take([right]).records()
            attention = explain_pair(matcher.transformer, *pair)
        verdict = float(scores[row]), matcher.threshold
        explanations.append(
            Explanation(views[row], *verdict, reasons, attention, bool(rescored[row]))
        )
    return explanations


def locate_pair(left_id: object, right_id: object, processed: Processed) -> pa.Table:
    sides, rows = processed.sides, []
    for side, id, records in (("left", left_id, sides.left), ("right", right_id, sides.partner)):
        rows.append(int(rows_of(pa.chunked_array([[str(id)]]), records)[0]))
        if rows[-1] >= 0:
            continue
        for gone in processed.dropped.filter(
            np.asarray(processed.dropped["id"]) == str(id)
        ).to_pylist():
            if sides.single or gone["side"] == side:
                raise InputError(
                    f"{records.name}: the record {str(id)!r} was dropped ({gone['reason']}), "
                    "so it has no score. Mend it, or loosen the processors."
                )
        raise InputError(
            f"{str(id)!r} is not an id in {records.name}. Write it as it is in matches.csv."
        )
    if sides.single and rows[0] == rows[1]:
        raise InputError(f"{str(left_id)!r} is given twice. Name two different records.")
    return pair_table(*([row] for row in (sorted(rows) if sides.single else rows)))
