"""Makes any number of job postings from the sentences of public ones, and takes real resumes.

A posting varies one public posting, its parent, and is relevant to the resume that was written
for that parent. Parents, employers and towns are drawn with skewed frequencies.
"""

import random
import re
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from scipy import sparse

from benchmarks.datasets import CACHE, path_of, read

RESUMES = 700
MEDIAN_LETTERS, SPREAD = 2150, 0.5  # log-normal, as the public postings are
FROM_PARENT, FROM_KIN = 0.35, 0.45  # of the text; the rest is the employer's own boilerplate
KIN = 40
REPOSTED, ONLY_A_LINK, IN_HTML = 0.04, 0.005, 0.03
_SOURCES = {
    "nyc-jobs.csv": ("Business Title", "Job Description", "Preferred Skills"),
    "glassdoor-data-science.csv": ("Job Title", "Job Description"),
    "emscad-sample.csv": ("title", "description", "requirements"),
    "google-job-skills.csv": ("Title", "Responsibilities", "Minimum Qualifications"),
}
_GRADES = ["Senior", "Junior", "Lead", "Associate", "Principal", "Sr.", "Entry Level", "Contract"]
_ENDINGS = ["I", "II", "III", "(Remote)", "(Part Time)", "- Nights", "- Full Time", "(Temporary)"]
_SYLLABLES = [a + b for a in "b br c d f g h k l m n p r s st t v w".split() for b in "aeiou"]
_FIRMS = ["Inc.", "LLC", "Group", "Systems", "Health", "& Sons", "Partners", "Services"]
_COLUMNS = ["id", "title", "company", "location", "description"]


@dataclass
class Parent:
    title: str
    sentences: list[str]


def inputs(count: int, seed: int = 0) -> Path:
    """The folder with postings.csv, resumes.csv and relevant.csv. It is made once."""
    folder = CACHE / f"postings-{count}-{seed}"
    if not (folder / "relevant.csv").exists():
        folder.mkdir(parents=True, exist_ok=True)
        _write(folder, count, seed)
    return folder


def _write(folder: Path, count: int, seed: int) -> None:
    triples = pd.read_json(path_of("rjdb", "test.jsonl", "jobs"), lines=True)
    resumes = triples["Resume-matched"][:RESUMES].str.strip()
    pd.DataFrame({"id": "r" + resumes.index.astype(str), "text": resumes}).to_csv(
        folder / "resumes.csv", index=False
    )
    board, relevant = _Board(_parents(triples), count, random.Random(seed)), []
    schema = pa.schema(dict.fromkeys(_COLUMNS, pa.string()))
    with pyarrow.csv.CSVWriter(folder / "postings.csv", schema) as writer:
        for start in range(0, count, 10_000):
            rows: list[tuple] = []
            for number in range(start, min(start + 10_000, count)):
                reposts = rows and board.chance.random() < REPOSTED
                rows.append((f"p{number}", *(board.repost(rows) if reposts else board.posting())))
            *columns, _ = zip(*rows, strict=True)
            writer.write_table(pa.table(columns, schema=schema))
            relevant += [(row[0], f"r{row[-1]}") for row in rows if 0 <= row[-1] < RESUMES]
    pd.DataFrame(relevant, columns=["posting", "resume"]).to_csv(
        folder / "relevant.csv", index=False
    )


def _sentences(text: str) -> list[str]:
    pieces = re.split(r"\n+|(?<=[a-z)][.!?])\s*(?=[A-Z])|â€¢|•", text)
    tidy = (piece.strip("-*# \t\r") for piece in pieces)
    return list(dict.fromkeys(piece for piece in tidy if 25 <= len(piece) <= 500))


def _parents(triples: pd.DataFrame) -> list[Parent]:
    """RJDB's come first, so that a resume has the number of its job."""
    parents = []
    for text in triples["Job-Description"]:
        title, _, body = re.sub(r"(?i)^\W*job title\W*", "", text).partition("\n")
        parents.append(Parent(title.strip(), _sentences(body)))
    for file, columns in _SOURCES.items():
        table = read("postings", file, "jobs")[list(columns)].drop_duplicates(columns[1])
        found = (Parent(title, _sentences("\n".join(texts))) for title, *texts in table.values)
        parents += [parent for parent in found if len(parent.sentences) >= 5]
    return parents


def _kin(parents: list[Parent]) -> np.ndarray:
    """For each parent, the others that share most of its rare words."""
    texts = pd.Series([" ".join([p.title] * 3 + p.sentences).lower() for p in parents])
    words = texts.str.findall(r"[a-z]{3,}").explode()
    counts = sparse.csr_array((np.ones(len(words)), (words.index, pd.factorize(words)[0])))
    rarity = np.log(len(parents) / np.bincount(counts.indices))
    counts.data = np.log1p(counts.data) * rarity[counts.indices]
    vectors = sparse.diags_array(1 / np.sqrt((counts * counts).sum(axis=1))) @ counts
    return np.argsort(-(vectors @ vectors.T).toarray(), axis=1, kind="stable")[:, 1 : KIN + 1]


class _Skewed:
    """Draws from a list by Zipf's law, in an order of its own."""

    def __init__(self, items: list, power: float, chance: random.Random) -> None:
        self.items, self.chance = chance.sample(items, len(items)), chance
        self.weights = list(accumulate((rank + 10) ** -power for rank in range(len(items))))

    def draw(self):
        return self.chance.choices(self.items, cum_weights=self.weights)[0]


class _Board:
    def __init__(self, parents: list[Parent], count: int, chance: random.Random) -> None:
        self.parents, self.chance = parents, chance
        self.kin_sentences = [
            [sentence for other in kin for sentence in parents[other].sentences]
            for kin in _kin(parents)
        ]
        self.jobs = _Skewed(list(range(len(parents))), 0.7, chance)
        self.towns = _Skewed([self._name() for _ in range(3000)], 1.1, chance)
        profiles = read("postings", "emscad-sample.csv", "jobs")[["company_profile", "benefits"]]
        stock = _sentences("\n".join(profiles.values.ravel()))
        employers = [
            (f"{self._name()} {chance.choice(_FIRMS)}", chance.sample(stock, 12))
            for _ in range(count // 8 + 1)
        ]
        self.employers = _Skewed(employers, 0.9, chance)

    def posting(self) -> tuple[str, str, str, str, int]:
        """Title, company, location, description, and the parent's number."""
        chance, job, town = self.chance, self.jobs.draw(), self.towns.draw()
        (company, boilerplate), parent = self.employers.draw(), self.parents[job]
        reference = chance.randrange(10**7)
        link = f"https://jobs.example.com/{reference}"
        if chance.random() < ONLY_A_LINK:
            return "", "", "", link, -1
        title = parent.title
        if chance.random() < 0.35:
            title = f"{chance.choice(_GRADES)} {title}"
        if chance.random() < 0.35:
            title += f" {chance.choice([*_ENDINGS, f'- {town}', f'- {town}', f'at {company}'])}"
        letters = MEDIAN_LETTERS * chance.lognormvariate(0, SPREAD)
        duties = self._some(parent.sentences, FROM_PARENT * letters)
        wanted = (FROM_PARENT + FROM_KIN) * letters - sum(map(len, duties))
        duties += self._some(self.kin_sentences[job], wanted)
        chance.shuffle(duties)
        about = self._some(boilerplate, (1 - FROM_PARENT - FROM_KIN) * letters)
        third, bullet = len(duties) // 3, chance.choice(["- ", "• ", "* ", ""])
        lines = [
            " ".join([f"{company} is hiring in {town}.", *about[:1], *duties[:third]]),
            *(bullet + duty for duty in duties[third:]),
            " ".join(about[1:]),
            f"Pay from ${chance.randrange(25, 160)},000. Reference {reference}, at {link}",
        ]
        in_html = chance.random() < IN_HTML
        text = "".join(f"<p>{line}</p>" for line in lines) if in_html else "\n".join(lines)
        return title, company, town, text, job

    def repost(self, rows: list[tuple]) -> tuple:
        _, title, company, town, text, job = self.chance.choice(rows)
        return title, company, town and self.towns.draw(), text, job

    def _some(self, sentences: list[str], letters: float) -> list[str]:
        chosen = []
        for sentence in self.chance.sample(sentences, min(len(sentences), int(letters / 60) + 1)):
            if letters <= len(sentence) / 2:
                break
            chosen.append(sentence)
            letters -= len(sentence)
        return chosen

    def _name(self) -> str:
        return "".join(self.chance.choices(_SYLLABLES, k=self.chance.randint(2, 4))).title()
