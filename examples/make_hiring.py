"""Writes the hiring example. Every person, employer, school and town in it is invented."""

import csv
import random
from pathlib import Path

FOLDER = Path(__file__).parent / "hiring"
rng = random.Random(11)

# What a posting calls the trade, what a resume may call it, its skills and its duties.
TRADES = [
    ("Nurse", "Ward Sister", "triage/wound care/medication rounds", "care for patients on a ward"),
    ("Software Developer", "Programmer", "Python/SQL/code review", "build and test web services"),
    ("Accountant", "Bookkeeper", "payroll/tax returns/audits", "prepare the monthly accounts"),
    ("Chef", "Cook", "pastry/menu planning/food hygiene", "prepare meals in a busy kitchen"),
    ("Electrician", "Wireman", "wiring/fault finding/switchgear", "install and repair circuits"),
    ("Teacher", "Tutor", "lesson planning/marking/phonics", "teach classes of young pupils"),
]
RANKS = [
    ("No experience is required, as you will be trained.", "Assisted senior colleagues to"),
    ("You must have worked without supervision.", "Worked independently to"),
    ("You must have experience of leading a team.", "Managed six people who"),
]
STARTS = ["Vel", "Quor", "Tarn", "Bris", "Olm", "Zeph", "Kest", "Mard", "Fen", "Hul"]
PERKS = ["a pension and 28 days of paid leave", "health insurance", "a yearly bonus and free meals"]


def invented(*endings):
    return rng.choice(STARTS) + rng.choice(endings)


def posting(trade, rank):
    title, _, skills, duty = TRADES[trade]
    employer = f"{invented('ixa', 'undo')} Group"
    sentences = [
        f"{employer} is a family company, founded in {rng.randint(1950, 2010)}.",
        "We are an equal opportunity employer.",
        f"You will {duty}.",
        f"We offer {rng.choice(PERKS)}.",
        f"This is a full-time post, located in {invented('wick', 'holt')}.",
        f"Knowledge of {' and '.join(rng.sample(skills.split('/'), 2))} is required.",
        RANKS[rank][0],
    ]
    return title, " ".join(sentences)


def resume(trade, rank):
    *titles, skills, duty = TRADES[trade]
    name, year = f"{invented('a', 'in', 'o')} {invented('sen', 'ley')}", rng.randint(2012, 2020)
    return (
        f"# {name}\n\n{name.replace(' ', '.').lower()}@mail.example\n\n"
        f"## Experience\n\n{rng.choice(titles)}, {invented('ixa', 'undo')} Ltd, {year} - 2025\n\n"
        f"- {RANKS[rank][1]} {duty}.\n\n"
        f"## Education\n\nDiploma, {invented('mere', 'stead')} College, {year - 1}\n\n"
        f"## Skills\n\n{', '.join(rng.sample(skills.split('/'), 2))}\n"
    )


def write(name, header, rows):
    with (FOLDER / name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([header.split(), *rows])


if __name__ == "__main__":
    (FOLDER / "resumes").mkdir(parents=True, exist_ok=True)
    kinds = [(trade, rank) for trade in range(len(TRADES)) for rank in range(len(RANKS))]
    jobs = {f"J{n:02}": kind for n, kind in enumerate(rng.sample(kinds, 18), 1)}
    people = {f"r{n:02}.md": kind for n, kind in enumerate(rng.sample(kinds * 4, 72), 1)}
    write("jobs.csv", "id title description", [[id, *posting(*kind)] for id, kind in jobs.items()])
    for id, kind in people.items():
        (FOLDER / "resumes" / id).write_text(resume(*kind), encoding="utf-8")

    pairs = [(job, person) for job in jobs for person in people]
    near = [(job, person) for job, person in pairs if jobs[job][0] == people[person][0]]
    answers = [(job, person) for job, person in near if jobs[job][1] <= people[person][1]]
    asked = rng.sample(near, 150) + rng.sample(sorted({*pairs} - {*near}), 150)
    write("labels.csv", "left_id right_id label", [[*p, int(p in answers)] for p in sorted(asked)])
    write("answers.csv", "left_id right_id", answers)
