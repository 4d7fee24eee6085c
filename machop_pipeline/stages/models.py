"""A task's model: how it is trained, and the folder that holds it."""

from __future__ import annotations

import json
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pyarrow as pa

from machop_pipeline.adaptation.settings import dame_settings
from machop_pipeline.cascade.domains import target_of
from machop_pipeline.cascade.matcher import Matcher
from machop_pipeline.cascade.training import CASCADE_FROM, settings_for, train_matcher
from machop_pipeline.matchers.light_training import train_light
from machop_pipeline.matchers.prior import Prior
from machop_pipeline.processing.corpus import Corpus
from machop_pipeline.runtime.caches import CHECKPOINTS
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.records import Sides
from machop_pipeline.runtime.settings import TaskSettings
from machop_pipeline.runtime.user_code import load_function
from machop_pipeline.stages.preparing import Workplace, model_source

if TYPE_CHECKING:
    from machop_pipeline.adaptation.domains import Source
    from machop_pipeline.adaptation.matcher import AdaptedMatcher
    from machop_pipeline.matchers.topic_classifier import LearnedTopics

TASK_FILE, TOPICS = "task.json", "topics"
TASK_FORMAT = 2


class _FirstFormat(TaskSettings):
    """Such a model learnt its weights with every column compared, and needs them to score."""

    keep_constants: ClassVar[bool] = True


@dataclass(frozen=True)
class Model:
    """The matcher, with all that is needed to prepare other records in the same way."""

    matcher: Matcher
    settings: TaskSettings
    one_collection: bool
    topics: LearnedTopics | None = None

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.matcher.save(folder)
        if self.topics and self.matcher.transformer:
            self.topics.save(folder / TOPICS)
        local = {"left", "right", "labels", "sources", "device"}
        task = {
            "format": TASK_FORMAT,
            "one_collection": self.one_collection,
            "settings": self.settings.model_dump(mode="json", exclude=local),
        }
        (folder / TASK_FILE).write_text(json.dumps(task, indent=1))
        for weights in folder.rglob("*.safetensors"):  # written for their owner's eyes alone
            shutil.copymode(folder / TASK_FILE, weights)


def may_use_transformer(task: TaskSettings, training_set: pa.Table) -> bool:
    if task.matcher == "auto" and not task.adapts:
        return bool((np.asarray(training_set["origin"]) != "sampled").sum() >= CASCADE_FROM)
    return task.matcher != "light"


def adapt_model(
    task: TaskSettings,
    sources: Sequence[Source],
    records: Sides,
    candidates: pa.Table,
    place: Workplace,
) -> AdaptedMatcher:
    """None of the task's labels comes in here, so the result outlasts any change in them."""
    from machop_pipeline.adaptation.training import adapt

    return adapt(
        sources,
        target_of(records, candidates),
        dame_settings(**_with_backbone(task.dame.model_dump(exclude_none=True), place)),
        seed=task.seed,
        serializer=_serializer(task, place.root),
        device=place.device,
        checkpoints=place.cache / CHECKPOINTS,
    )


def _with_backbone(given: dict[str, Any], place: Workplace) -> dict[str, Any]:
    if "backbone" not in given:
        return given
    return given | {"backbone": model_source(given["backbone"], place.root)}


def train_model(
    task: TaskSettings,
    corpus: Corpus,
    features: pa.Table,
    training_set: pa.Table,
    prior: Prior,
    records: Sides,
    place: Workplace,
    *,
    topics: LearnedTopics | None = None,
    previous: Matcher | None = None,
    adapted: AdaptedMatcher | None = None,
) -> Model:
    """`records` is what a transformer reads. Its training resumes if it was interrupted."""
    light = train_light(
        corpus,
        features,
        training_set,
        task.training,
        prior,
        seed=task.seed,
        executor=place.executor,
    )
    apart = {"preset", "serializer", "max_rescored"}
    given = task.transformer.model_dump(exclude_none=True, exclude=apart)
    given["aligned"] = [(pair.left, pair.right) for pair in task.transformer.aligned]
    scored = cache(lambda: light.score(corpus, features, None, place.executor))
    matcher = train_matcher(
        task.matcher,
        light,
        records,
        training_set,
        settings_for(task.matcher, task.transformer.preset, **_with_backbone(given, place)),
        threshold=task.training.threshold,
        seed=task.seed,
        previous=previous,
        serializer=_serializer(task, place.root),
        device=place.device,
        checkpoints=place.cache / CHECKPOINTS,
        adapted=adapted,
        scored=scored() if adapted else None,
    )
    if matcher.is_cascade and 0 < (most := task.transformer.max_rescored) < len(features):
        matcher = matcher.rescoring_at_most(most, scored())
    if encoder := getattr(corpus, "encoder", None):  # `auto` might choose another for other records
        related = task.related.model_copy(update={"encoder": encoder})
        task = task.model_copy(update={"related": related})
    return Model(matcher, task, corpus.single, topics)


def read_task(folder: Path) -> tuple[TaskSettings, bool]:
    """A saved model's settings, and whether it was made from one collection."""
    if not (folder / TASK_FILE).is_file():
        raise InputError(
            f"{folder}: no saved model is there. "
            "Give the 'model' folder that 'machop match' wrote inside its --out folder."
        )
    try:
        task = json.loads((folder / TASK_FILE).read_bytes())
        if task["format"] > TASK_FORMAT:
            raise InputError(f"{folder}: a newer Machop saved this model. Upgrade machop-pipeline.")
        kind = _FirstFormat if task["format"] == 1 else TaskSettings
        return kind.model_validate(task["settings"]), task["one_collection"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise _damaged(folder) from error


def _damaged(folder: Path) -> InputError:
    return InputError(
        f"{folder}: the model is damaged or incomplete. Make it again with 'machop match'."
    )


def load_matcher(folder: Path, task: TaskSettings, root: Path) -> Matcher:
    """This runs the serializer that `task` names, so the settings must be trusted."""
    if not (folder / "matcher.json").is_file():
        raise _damaged(folder)
    return Matcher.load(folder, _serializer(task, root))


def load_adapted(folder: Path, task: TaskSettings, root: Path) -> AdaptedMatcher:
    from machop_pipeline.adaptation.matcher import AdaptedMatcher

    return AdaptedMatcher.load(folder, _serializer(task, root))


def load_topics(folder: Path, task: TaskSettings) -> LearnedTopics | None:
    if task.injection.classifier != "learned":
        return None
    from machop_pipeline.matchers.topic_classifier import LearnedTopics

    return LearnedTopics.load(folder / TOPICS)


def _serializer(task: TaskSettings, root: Path) -> Callable[..., Any] | None:
    name = task.transformer.serializer
    return load_function(name, root) if name else None
