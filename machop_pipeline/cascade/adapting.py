"""The cascade of a task that has sources: its transformer is DAME, with or without labels."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from machop_pipeline.adaptation.diagnostics import dropped_on_target
from machop_pipeline.adaptation.matcher import AdaptedMatcher
from machop_pipeline.adaptation.training import fine_tune
from machop_pipeline.cascade.fusion import Fusion
from machop_pipeline.cascade.matcher import Matcher, with_records
from machop_pipeline.matchers.light import LightMatcher
from machop_pipeline.matchers.neural.trainer import Labelled
from machop_pipeline.runtime.device import Device
from machop_pipeline.runtime.records import Sides


def adapted_cascade(
    light: LightMatcher,
    adapted: AdaptedMatcher,
    records: Sides,
    usable: pa.Table,
    scored: pa.Table,
    seed: int,
    device: Device,
    checkpoints: Path | None,
) -> Matcher:
    labels = usable.filter(np.asarray(usable["origin"]) != "sampled")[:3000]
    tuned = adapted
    if len(labels):
        examples = adapted.reader.read(*with_records(labels, records), device)
        labelled = Labelled(examples, np.array(labels["label"], np.int64))
        tuned = fine_tune(adapted, labelled, seed=seed, device=device, checkpoints=checkpoints)
        if np.bincount(labelled.classes, minlength=2).min() >= 10:
            dropped = dropped_on_target(adapted.network, labelled, device)
            tuned = replace(tuned, diagnostics=tuned.diagnostics | {"dropped": dropped})
    summary = light.summary | {
        "matcher": "dame",
        "sources": adapted.sources,
        "tuned_on": len(labels),
    }
    return Matcher("dame", light, light.threshold, summary, tuned, Fusion(0.75, 0.25, 0.0))
