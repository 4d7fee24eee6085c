"""The topics of a task, and the rules that find them in headings and sentences."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Protocol

import yaml

from machop_pipeline.runtime.settings import InjectionSettings, TopicSettings

NONE = "none"


class Classifier(Protocol):
    def predict(self, sentences: Sequence[str]) -> list[str]:
        """One topic a sentence, or NONE for a sentence that is of no use."""
        ...


@cache
def job_topics() -> dict[str, TopicSettings]:
    topics = yaml.safe_load(Path(__file__).with_name("job_topics.yaml").read_bytes())
    return {name: TopicSettings.model_validate(topic) for name, topic in topics.items()}


def own_topics(settings: InjectionSettings) -> dict[str, TopicSettings]:
    return {name.strip().lower(): topic for name, topic in settings.topics.items()}


class Rules:
    """A sentence goes to the topic with the most keywords in it. The user's keywords come first."""

    def __init__(self, settings: InjectionSettings) -> None:
        own = own_topics(settings)
        built_in = job_topics() if settings.job_topics else {}
        self.topics = [name for name in built_in | own if name != NONE]
        self._keywords = [
            {name: _pattern(topic.keywords) for name, topic in layer.items() if topic.keywords}
            for layer in (own, built_in)
        ]
        self._headings = [
            {name: _pattern([name, *topic.headings]) for name, topic in own.items()},
            {name: _pattern(topic.headings) for name, topic in built_in.items()},
        ]

    def predict(self, sentences: Sequence[str]) -> list[str]:
        return [self.topic_by_keywords(sentence) or NONE for sentence in sentences]

    def topic_by_keywords(self, sentence: str) -> str | None:
        """None where no keyword occurs."""
        sentence = sentence.lower().replace("’", "'")
        for layer in self._keywords:
            found = {name: pattern.findall(sentence) for name, pattern in layer.items()}
            if found.get(NONE):
                return NONE
            if any(found.values()):
                return max(found, key=lambda name: (len(found[name]), len("".join(found[name]))))
        return None

    def is_marked_none(self, sentence: str) -> bool:
        patterns = (layer[NONE] for layer in self._keywords if NONE in layer)
        suspect = any(pattern.search(sentence.lower()) for pattern in patterns)
        return suspect and self.topic_by_keywords(sentence) == NONE

    def topic_of_heading(self, heading: str) -> str | None:
        """The topic that a heading or a column's name points to, if it points to just one."""
        words = " ".join(re.findall(r"[^\W_]+", heading.lower()))
        for layer in self._headings:
            if found := {name: p.findall(words) for name, p in layer.items() if p.search(words)}:
                if len(found) > 1:  # `Residency requirement` is no qualification
                    found = {n: w for n, w in found.items() if not w[0].startswith("require")}
                return next(iter(found)) if len(found) == 1 else None
        return None


def _pattern(phrases: Sequence[str]) -> re.Pattern[str]:
    def pattern(phrase: str) -> str:
        words = r"\s+".join(map(re.escape, phrase.lower().rstrip("*").split()))
        return words + (r"\w*" if phrase.endswith("*") else "")

    # Scripts from U+2E80 on put no spaces between their words.
    letter = r"[^\W\u2e80-\U0010ffff]"
    longest_first = sorted(phrases, key=len, reverse=True)
    return re.compile(rf"(?<!{letter})(?:{'|'.join(map(pattern, longest_first))})(?!{letter})")
