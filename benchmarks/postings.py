"""Job postings by 700 resumes, at the Machop paper's size or another, and what the shortlist costs.

python -m benchmarks.postings [ROW ...]

A row is a number of postings, which is timed as one process with nothing cached and needs an idle
machine; `recall`, which encodes 10,000 postings in full the first time and keeps the vectors; or
`titles`, the approximate index on short text.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.datasets import CACHE
from benchmarks.posting_inputs import RESUMES, inputs
from benchmarks.related_tasks import job_titles
from benchmarks.results import record
from benchmarks.stopwatch import cost
from machop_pipeline.api.inputs import read_sides
from machop_pipeline.blocking.affinity import RelatedCorpus
from machop_pipeline.blocking.dense_search import Block, exactly, through_index
from machop_pipeline.blocking.shortlist import in_turns, skim
from machop_pipeline.blocking.spaces import top
from machop_pipeline.processing.pipeline import process
from machop_pipeline.runtime.caches import user_cache
from machop_pipeline.runtime.device import AUTO
from machop_pipeline.runtime.executor import LOCAL
from machop_pipeline.runtime.settings import task_settings
from machop_pipeline.stages.preparing import Workplace, embedder, index_related

MACHOP = Path(sys.executable).with_name("machop")
PAPER, ENCODED_IN_FULL = 415_656, 10_000
TOP = 10
# With this many resumes, 10,000 postings are as many for each as at the paper's size.
GROUP = round(RESUMES * ENCODED_IN_FULL / PAPER)
SHORTLISTED_A_RESUME = (10, 30, 70)
INDEX_MEETS = 0.16  # of the records, as it does by default among 50,000


def relevant_in_top(ranked: pd.DataFrame, folder: Path) -> float:
    """Of each resume's first ten postings, the relevant ones, in percent of the most possible."""
    relevant = pd.read_csv(folder / "relevant.csv")
    found = ranked.groupby("resume").head(TOP).merge(relevant)
    return 100 * len(found) / int(relevant.groupby("resume").size().clip(upper=TOP).sum())


def timed(count: int) -> None:
    folder = inputs(count)
    with tempfile.TemporaryDirectory() as scratch:
        out, files = Path(scratch, "out"), (folder / "postings.csv", folder / "resumes.csv")
        command = [MACHOP, "match", *files, "--preset", "job-resume", "--out", out]
        figures = cost(command, env=os.environ | {"MACHOP_CACHE": scratch})
        ranked = pd.read_csv(out / "matches.csv", header=0, names=["posting", "resume", "score"])
    record(
        "postings",
        f"{count} postings",
        **figures,
        file_megabytes=files[0].stat().st_size // 10**6,
        shortlisted=ranked["posting"].nunique(),
        pairs=len(ranked),
        relevant_in_top_10=relevant_in_top(ranked, folder),
    )


def recall() -> None:
    folder = inputs(ENCODED_IN_FULL)
    task = task_settings(preset="job-resume", related={"max_encoded": ENCODED_IN_FULL})
    raw = read_sides(folder / "postings.csv", folder / "resumes.csv", None)
    sides = process(raw, task, Path()).sides
    place = Workplace(Path(), CACHE / "posting-vectors", AUTO)
    corpus = index_related(sides, task, place)
    postings, resumes = np.split(np.arange(len(corpus)), [corpus.left_count])
    scores = exactly(corpus.space, resumes, postings, lambda block: block.similarity, LOCAL)
    scores -= corpus.discounts[postings]
    best = top(scores, TOP)

    def quality(lists: np.ndarray) -> float:
        ids = sides.left.ids.take(lists.ravel()), sides.partner.ids.take(resumes_of.ravel())
        return relevant_in_top(pd.DataFrame({"posting": ids[0], "resume": ids[1]}), folder)

    resumes_of = np.indices(best.shape)[0]
    record("postings", "recall, all encoded", relevant_in_top_10=quality(best))
    embedded = embedder(corpus.encoder, corpus.passages, place)
    skimmed = skim(sides.left, sides.partner, 4 * max(SHORTLISTED_A_RESUME), embedded, LOCAL)
    order = np.random.default_rng(0).permutation(len(resumes))
    for each in SHORTLISTED_A_RESUME:
        listed = np.zeros(scores.shape, bool)
        for group in np.array_split(order, len(order) // GROUP):
            listed[np.ix_(group, in_turns(skimmed[0][group], skimmed[1], each * len(group)))] = True
        found = np.take_along_axis(listed, best, 1)
        record(
            "postings",
            f"recall, {each} a resume",
            share=100 * float(listed.mean()),
            recall_of_best=100 * float(found[:, 0].mean()),
            recall_of_top_10=100 * float(found.mean()),
            relevant_in_top_10=quality(top(np.where(listed, scores, -np.inf), TOP)),
        )
    _index_recall("postings", corpus)


def titles() -> None:
    sides = read_sides(job_titles("en")[1], None, None)
    place = Workplace(Path(), user_cache(), AUTO)
    _index_recall("job titles", index_related(sides, task_settings(relation="related"), place))


def _index_recall(name: str, corpus: RelatedCorpus) -> None:
    """The left records against each other."""
    records = np.arange(corpus.left_count)

    def best(block: Block) -> np.ndarray:
        return block.columns[top(block.similarity - corpus.discounts[block.columns], 40)]

    met, asked = int(INDEX_MEETS * len(records)), records[::10]
    found = through_index(corpus.space, records, records, best, LOCAL, met)[asked]
    exact = exactly(corpus.space, asked, records, best, LOCAL)
    hits = (exact[:, :, None] == found[:, None, :]).any(axis=2)
    figures = {f"recall_of_top_{k}": 100 * float(hits[:, :k].mean()) for k in (1, 10, 40)}
    record("postings", f"index, {name}", **figures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=["recall", "titles", str(PAPER)])
    for row in parser.parse_args().rows:
        timed(int(row)) if row.isdigit() else {"recall": recall, "titles": titles}[row]()
