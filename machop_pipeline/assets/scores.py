"""The candidates' scores. After a few changed rows, only those near them are worked out."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from machop_pipeline.assets.declaration import Result, Step, asset
from machop_pipeline.assets.features import load_features
from machop_pipeline.assets.generations import GROWTH, once
from machop_pipeline.assets.text import structured_records
from machop_pipeline.assets.training import cut_off, load_matcher
from machop_pipeline.runtime.records import pair_rows, pair_table

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from machop_pipeline.cascade.matcher import Matcher
    from machop_pipeline.stages.scoring import Scorer


def load_scorer(step: Step) -> Scorer:
    scored, logits = step.upstream.get("scored_pairs"), None
    if scored and scored.part(GROWTH).holds("steps") and not step.is_behind(scored):
        logits = np.array(scored.part(GROWTH).read("steps")["logit"])
    return _scorer(step, load_matcher(step), logits)


def _scorer(step: Step, matcher: Matcher, logits: NDArray | None) -> Scorer:
    from machop_pipeline.matchers.context import Context
    from machop_pipeline.stages.scoring import Scorer

    features = load_features(step, None if logits is None else Context.COLUMNS)
    texts = step.sides, structured_records(step), step.corpus
    scorer = Scorer(matcher, *texts, features, step.place, logits)
    versions = [step.upstream[name].data_version for name in ("trained_matcher", "pair_features")]
    scorer = replace(scorer, known_logits=scorer.logits)
    return replace(scorer, known_context=once("context", versions, lambda: scorer.context))


@asset("trained_matcher", "pair_features", "injected_structures", grows=True)
def scored_pairs(step: Step) -> Result:
    """One row per candidate, with its probability of being a match."""
    from machop_pipeline.stages.growing import carried_scores

    matcher, pairs = load_matcher(step), load_features(step, ["left", "right"])
    trained, injected = step.upstream["trained_matcher"], step.upstream["injected_structures"]
    notes = {
        "model": trained.facts["notes"]["model"],
        "inputs": [injected.facts["recipe"], step.upstream["pair_features"].facts["recipe"]],
    }
    logits, light, read = None, np.full(len(pairs), np.nan), np.full(len(pairs), np.nan, np.float32)
    if step.earlier and step.earlier.facts["notes"] == notes:
        earlier = step.earlier.part(GROWTH).read("steps")
        known, standing, read = carried_scores(pairs, earlier, step.renumbering)
        if step.settings.relation == "same":  # as with the features
            logits, light, new = known, standing, np.isnan(known)
            features = load_features(step, only=new)
            logits[new] = matcher.light.pair_logits(step.corpus, features, step.executor)
    unknown, unread = int(np.isnan(light).sum()), int(np.isnan(read).sum())
    scorer = _scorer(step, matcher, logits)
    scored = scorer.completed(light, read)
    step.draft.write(pairs=scored)
    steps = {"logit": scorer.logits, "light": light, "read": pa.array(read)}
    step.draft.part(GROWTH).write(steps=pair_table(*pair_rows(scored), **steps))
    counts = {
        "pairs": len(scored),
        "above the cut-off": pc.sum(pc.greater_equal(scored["score"], cut_off(step))).as_py() or 0,
        "by the transformer": pc.sum(scored["rescored"]).as_py() or None,
    }
    if step.earlier:
        counts["computed"] = unknown
        counts["read anew"] = unread - int(np.isnan(read).sum()) if matcher.transformer else None
    return Result(counts, notes=notes)
