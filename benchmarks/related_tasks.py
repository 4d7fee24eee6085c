"""Ranking tasks: two collections and the pairs that are relevant."""

import pandas as pd

from benchmarks.datasets import path_of

IDS = ["left_id", "right_id"]
Task = tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]


def job_titles(language: str) -> Task:
    def read(file: str, names: list[str]) -> pd.DataFrame:
        path = path_of(f"job-titles/{language}", file, "jobs")
        return pd.read_csv(path, sep="\t", names=names, dtype=str, na_filter=False, quoting=3)

    left, right = (read(file, ["id", "text"]) for file in ("queries.tsv", "corpus_documents.tsv"))
    gold = read("annotations.tsv", ["left_id", "zero", "right_id", "one"])[IDS]
    return left.drop_duplicates("id"), right.drop_duplicates("id"), gold.drop_duplicates()


def talentclef() -> Task:
    left, right = (
        pd.read_json(path_of("talentclef-dev-ro", file, "jobs"), lines=True, dtype=False)
        for file in ("jobs.jsonl", "resumes.jsonl")
    )
    gold = pd.read_csv(path_of("talentclef-dev-ro", "labels.csv", "jobs"), dtype=str)
    return left, right, gold[IDS]


def nyc(count: int = 250) -> Task:
    """Postings by title and description. Those that share a title code count as related."""
    jobs = pd.read_csv(path_of("postings", "nyc-jobs.csv", "jobs"), dtype=str)
    jobs = jobs.drop_duplicates("Job ID").drop_duplicates("Job Description")
    common = jobs["Title Code No"].map(jobs["Title Code No"].value_counts()).between(8, 40)
    jobs = jobs[common].sample(count, random_state=0)
    names = {"Job ID": "id", "Business Title": "title", "Job Description": "description"}
    left, right = jobs[: count // 5], jobs[count // 5 :]
    gold = left.merge(right, on="Title Code No")[["Job ID_x", "Job ID_y"]].set_axis(IDS, axis=1)
    return *(side[list(names)].rename(columns=names) for side in (left, right)), gold


def rjdb(count: int = 100) -> Task:
    """Each job's own resume, among those of the other jobs."""
    triples = pd.read_json(path_of("rjdb", "test.jsonl", "jobs"), lines=True)[:count]
    ids = triples.index.astype(str)
    left, right = (
        pd.DataFrame({"id": ids, "text": triples[column].str.strip()})
        for column in ("Job-Description", "Resume-matched")
    )
    return left, right, pd.DataFrame(dict.fromkeys(IDS, ids))


TASKS = {
    "job-titles/de": lambda: job_titles("de"),
    "nyc": nyc,
    "rjdb": rjdb,
    "job-titles/es": lambda: job_titles("es"),
    "job-titles/en": lambda: job_titles("en"),
    "talentclef-dev-ro": talentclef,
}
