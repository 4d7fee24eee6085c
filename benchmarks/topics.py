"""The two topic classifiers on postings from a source that neither has seen.

python -m benchmarks.topics
"""

import hashlib
import json
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.datasets import path_of, read
from benchmarks.measures import decision_quality
from benchmarks.results import record
from machop_pipeline.injection.sentences import split_sentences
from machop_pipeline.injection.topics import Rules
from machop_pipeline.matchers.topic_classifier import train_topic_classifier
from machop_pipeline.processing.pipeline import process
from machop_pipeline.reading.collections import read_collection
from machop_pipeline.runtime.records import Sides
from machop_pipeline.runtime.settings import InjectionSettings, TaskSettings

# The digests of sentences, each with the topic that a language model read in it.
MODEL_LABELS = Path(__file__).with_name("topic_labels.json")
SETTINGS = InjectionSettings(classifier="learned")
A_HEADING = 35
WITHOUT_HEADING = 105


def processed(postings: pd.DataFrame) -> Sides:
    return process(Sides(read_collection(postings)), TaskSettings(preset="job-job"), Path()).sides


def seen_postings() -> Sides:
    """Four sources as one table of text, with each section column under its name as a heading."""
    sections = {
        "emscad-sample": ["description", "company_profile", "requirements", "benefits"],
        "google-job-skills": ["Location", "Responsibilities", "Minimum Qualifications"],
        "nyc-jobs": ["Job Description", "Preferred Skills", "Hours/Shift"],
    }
    pages = pd.read_json(path_of("postings", "html-postings.jsonl", "jobs"), lines=True)
    texts = list(pages.html)
    for name, columns in sections.items():
        rows = read("postings", f"{name}.csv", "jobs")[columns].sample(400, random_state=0)
        for row in rows.to_dict("records"):
            texts.append("\n".join(f"# {key}\n{text}" for key, text in row.items() if text))
    return processed(pd.DataFrame({"text": texts}))


def digest(sentence: str) -> str:
    return hashlib.blake2b(sentence.encode(), digest_size=5).hexdigest()


def unseen_sentences(seen: Sides) -> dict[str, str | None]:
    """Glassdoor's sentences and their headings' topics, less any that the other sources hold."""
    rules = Rules(SETTINGS)
    postings = read("postings", "glassdoor-data-science.csv", "jobs")[["Job Description"]]
    texts = processed(postings).left.attributes["Job Description"].to_pylist()
    found = {s.text: s.heading_topic for text in texts for s in split_sentences(text, "", rules)}
    for text in seen.left.attributes["text"].drop_null().to_pylist():
        for sentence in split_sentences(text, "", rules):
            found.pop(sentence.text, None)
    return {sentence: found[sentence] for sentence in sorted(found, key=digest)}


def sampled(sentences: dict[str, str | None], limit: int, without_heading: int) -> list[str]:
    """As many under each kind of heading, since time and location are rare."""
    groups = defaultdict(list)
    for sentence, topic in sentences.items():
        groups[topic].append(sentence)
    chosen = (s for t, group in groups.items() for s in group[: limit if t else without_heading])
    return sorted(chosen, key=digest)


def quality(predicted: list[str], labels: list[str]) -> dict[str, float]:
    found, true = np.array(predicted), np.array(labels)

    def f1s(rows: np.ndarray) -> dict[str, float]:
        return {
            topic: decision_quality(found[rows] == topic, true[rows] == topic)["f1"]
            for topic in sorted(set(labels))
        }

    draws = np.random.default_rng(0).integers(len(true), size=(500, len(true)))
    low, high = np.percentile([np.mean([*f1s(rows).values()]) for rows in draws], [2.5, 97.5])
    by_topic = f1s(np.arange(len(true)))
    macro = np.mean([*by_topic.values()])
    return {"macro_f1": macro, "low": low, "high": high, "sentences": len(true), **by_topic}


def main() -> None:
    seen = seen_postings()
    unseen = unseen_sentences(seen)
    stored = json.loads(MODEL_LABELS.read_text())
    topic_of = {key: topic for topic, keys in stored.items() for key in keys.split()}
    tests = {
        "model-labelled": {s: topic_of[digest(s)] for s in unseen if digest(s) in topic_of},
        "heading labels": {s: str(unseen[s]) for s in sampled(unseen, 150, 0)},
    }
    start = time.process_time()
    learned = train_topic_classifier(seen, SETTINGS)
    summary = learned.summary
    record(
        "topics",
        "training",
        cpu_seconds=time.process_time() - start,
        validation_f1=100 * summary["validation_f1"],
        sources=summary["sources"],
    )
    for name, classifier in (("rules", Rules(SETTINGS)), ("learned", learned)):
        for source, labels in tests.items():
            figures = quality(classifier.predict(list(labels)), list(labels.values()))
            record("topics", f"{name}, {source}", **figures)


if __name__ == "__main__":
    main()
