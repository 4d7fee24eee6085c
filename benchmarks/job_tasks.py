"""Labelled pairs of jobs and resumes: RJDB, New York's postings, and invented ones."""

import random
import re
from dataclasses import dataclass, field
from itertools import combinations

import pandas as pd

from benchmarks.datasets import path_of, read

SPLITS = ("train", "valid", "test")


@dataclass
class Task:
    """Each table has an id column, and the pairs are left_id, right_id, label."""

    preset: str
    left: pd.DataFrame
    right: pd.DataFrame | None
    pairs: dict[str, pd.DataFrame]
    max_length: int
    epochs: int
    rate: dict = field(default_factory=dict)  # where another validated better than the default


def _pairs(rows: list[tuple]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=["left_id", "right_id", "label"])


def _texts(texts: dict[str, str]) -> pd.DataFrame:
    return pd.DataFrame({"id": list(texts), "text": list(texts.values())})


def rjdb(size: float) -> Task:
    """Split by triple. Outer spaces, which give the label away, are stripped."""
    triples = pd.read_json(path_of("rjdb", "test.jsonl", "jobs"), lines=True)
    order = random.Random(0).sample(range(len(triples)), len(triples))
    chosen = order[300:][: int(500 * size)], order[200:300], order[:200]
    jobs, resumes, pairs = {}, {}, {}
    for split, rows in zip(SPLITS, chosen, strict=True):
        for row in rows:
            jobs[f"j{row}"] = triples["Job-Description"][row].strip()
            for label, column in enumerate(["Resume-unmatched", "Resume-matched"]):
                resumes[f"r{row}-{label}"] = triples[column][row].strip()
        pairs[split] = _pairs([(f"j{r}", f"r{r}-{n}", n) for r in rows for n in (0, 1)])
    return Task("job-resume", _texts(jobs), _texts(resumes), pairs, 160, 1)


def nyc(size: float) -> Task:
    """Jobs with one title code match. Half of the non-matches share a word of their titles."""
    jobs = read("postings", "nyc-jobs.csv", "jobs").drop_duplicates("Job ID")
    jobs = jobs.drop_duplicates("Job Description").sample(frac=1, random_state=0)
    jobs = jobs.set_index("Job ID")
    code = jobs["Title Code No"].to_dict()
    words = {id: set(re.findall(r"\w{4,}", t.lower())) for id, t in jobs["Business Title"].items()}
    ids, chance, pairs = list(jobs.index), random.Random(0), {}
    groups = ids[350:][: int(350 * size)], ids[220:350], ids[:220]
    for split, group, matches in zip(SPLITS, groups, (int(240 * size), 70, 150), strict=True):
        kinds: dict[str, list] = {"match": [], "near": [], "far": []}
        for a, b in combinations(group, 2):
            kind = "match" if code[a] == code[b] else "near" if words[a] & words[b] else "far"
            kinds[kind].append((a, b, int(kind == "match")))
        rows = [row for kind in kinds.values() for row in chance.sample(kind, matches)]
        pairs[split] = _pairs(chance.sample(rows, len(rows)))
    used = jobs.loc[[id for group in groups for id in group], ["Business Title", "Job Description"]]
    table = used.reset_index().set_axis(["id", "title", "description"], axis=1)
    return Task("job-job", table, None, pairs, 96, 1)


_SKILLS = """welding, payroll, Python, phlebotomy, Spanish, carpentry, auditing, Salesforce, baking,
    plumbing, radiography, Java, copywriting, forklifts, bookkeeping, AutoCAD, catering, Linux,
    fundraising, surveying, Photoshop, roofing, midwifery, French, statistics, recruiting, masonry,
    Excel, dentistry, landscaping, tailoring, Kubernetes, litigation, translation, machining,
    procurement, nursing, animation, geology, upholstery"""
_FIRMS = "Alder Brightwell Corvin Dunmore Elmstead Fairlow Garnet Holloway Ivers Juniper".split()
_BOILERPLATE = [
    "{firm} Group was founded in {year} and has grown every year since then.",
    "Our mission is to treat each of our {count} customers as a neighbour.",
    "We believe that honesty and patience are what a lasting business is made of.",
    "The story of {firm} began in a shed, with one desk and a borrowed van.",
    "{firm} now has {count} employees, many of whom have been with us since {year}.",
    "In {year} a trade magazine put us on its cover, and we still talk about it.",
    "Staff get dental insurance and {days} days of paid vacation.",
    "There is a picnic every summer, and a quiz night when the evenings draw in.",
    "{firm} is an equal opportunity employer and welcomes people of every background.",
    "We do not discriminate by race, religion, age, national origin or veteran status.",
    "To apply, upload your resume and quote the reference {count}.",
    "Only shortlisted people will be contacted, usually within {days} days.",
    "Our privacy policy explains how {firm} stores what you send for {days} months.",
    "Nothing in this notice is a contract, and {firm} may change it at any time.",
    "Applicants who need a reasonable accommodation should say so early.",
    "People who join {firm} tend to have a strong sense of humour.",
]
_DECIDING = [
    "You must have {years} years of experience in {skill}.",
    "A background in {skill} is required.",
    "Candidates need proven skills in {skill}.",
    "We can only consider people who are good at {skill}.",
    "Solid knowledge of {skill} is essential.",
    "You have worked in {skill} before.",
]
BOILERPLATE_WORDS = 520  # so more than 512 tokens, whatever the tokenizer


def boilerplate(size: float) -> Task:
    """One sentence names the skill wanted, and more boilerplate follows it.

    The test pairs ask for skills that no other pair does.
    """
    chance = random.Random(0)
    every = re.split(r",\s+", _SKILLS)

    def filler(words: int) -> str:
        text = ""
        while len(text.split()) < words:
            text += " " + chance.choice(_BOILERPLATE).format(
                firm=chance.choice(_FIRMS),
                year=chance.randrange(1950, 2015),
                count=chance.randrange(100, 9000),
                days=chance.randrange(10, 30),
            )
        return text.strip()

    jobs, resumes, pairs = {}, {}, {}
    groups = every[:24], every[24:30], every[30:]
    for split, skills, count in zip(SPLITS, groups, (int(250 * size), 50, 150), strict=True):
        rows = []
        for job in (f"{split}{number}" for number in range(count)):
            wanted, other, *shared = chance.sample(skills, 4)
            deciding = chance.choice(_DECIDING).format(skill=wanted, years=chance.randrange(2, 6))
            jobs[job] = f"Team member\n{filler(BOILERPLATE_WORDS)} {deciding} {filler(60)}"
            for label, skill in enumerate((other, wanted)):
                resumes[f"{job}-{label}"] = (
                    f"Experience\nAssistant, {chance.choice(_FIRMS)} Ltd, 2016 - 2021\n"
                    f"Skills\n{', '.join(chance.sample([skill, *shared], 3))}"
                )
                rows.append((job, f"{job}-{label}", label))
        pairs[split] = _pairs(rows)
    rate = {"learning_rate": 2e-4, "batch_size": 8}
    return Task("job-resume", _texts(jobs), _texts(resumes), pairs, 96, 4, rate)


TASKS = {"rjdb": rjdb, "boilerplate": boilerplate, "nyc": nyc}
