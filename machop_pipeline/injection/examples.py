"""Gathers the sentences that a topic classifier learns from, each with the source of its label."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from machop_pipeline.injection.sentences import long_attributes, split_sentences
from machop_pipeline.injection.topics import NONE, Rules, job_topics, own_topics
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.records import Sides
from machop_pipeline.runtime.settings import InjectionSettings

# Most trusted first.
USER, BUILT_IN, HEADING, KEYWORD, NO_KEYWORD = SOURCES = (
    "the user's examples",
    "built-in examples (model-labelled)",
    "section headings (weak)",
    "keyword rules (weak)",
    "no keyword (weak)",
)
MAX_RECORDS = 2000
_KEYWORD_SHARE = 0.3


@dataclass(frozen=True)
class Example:
    text: str
    topic: str
    source: str


def gather_examples(sides: Sides, settings: InjectionSettings, seed: int = 0) -> list[Example]:
    """All written examples, and weak labels up to `sentences_a_topic`, in a seeded order."""

    def chance(example: Example) -> bytes:
        return hashlib.blake2b(f"{seed} {example.text}".encode()).digest()

    rules = Rules(settings)
    found = [*_written(settings), *_weakly_labelled(sides, settings, rules)]
    chosen: dict[str, Example] = {}
    counts: Counter[str] = Counter()
    for example in sorted(found, key=lambda e: (SOURCES.index(e.source), chance(e), e.topic)):
        # Keywords only top up a scarce topic, or the model would just learn the rules again.
        room = settings.sentences_a_topic * (_KEYWORD_SHARE if example.source == KEYWORD else 1)
        if example.text not in chosen and (example.source == USER or counts[example.topic] < room):
            chosen[example.text] = example
            counts[example.topic] += 1
    if missing := [topic for topic in rules.topics if not counts[topic]]:
        raise InputError(
            f"injection.topics: no sentence shows the topic {missing[0]!r}. "
            "Give it examples, or keywords or headings that occur in the records."
        )
    return sorted(chosen.values(), key=chance)


def _written(settings: InjectionSettings) -> Iterator[Example]:
    built_in = job_topics() if settings.job_topics else {}
    for source, topics in ((USER, own_topics(settings)), (BUILT_IN, built_in)):
        for name, topic in topics.items():
            yield from (Example(text, name, source) for text in topic.examples)


def _weakly_labelled(sides: Sides, settings: InjectionSettings, rules: Rules) -> Iterator[Example]:
    own = own_topics(settings)
    # Where nothing says what is of no use, it is whatever the keywords of every topic miss.
    guesses_none = not settings.job_topics and NONE not in own
    guesses_none &= all(topic.keywords for topic in own.values())
    names_by_side = long_attributes(sides, settings)
    for records, names in zip((sides.left, sides.partner), names_by_side, strict=False):
        for name in names:
            for text in records.attributes[name].to_pylist()[:: len(records) // MAX_RECORDS + 1]:
                for sentence in split_sentences(text or "", name, rules):
                    heading, keyword = (
                        sentence.heading_topic,
                        rules.topic_by_keywords(sentence.text),
                    )
                    if keyword == NONE or (keyword and (not heading or keyword in own)):
                        yield Example(sentence.text, keyword, KEYWORD)
                    elif heading:
                        yield Example(sentence.text, heading, HEADING)
                    elif guesses_none:
                        yield Example(sentence.text, NONE, NO_KEYWORD)
