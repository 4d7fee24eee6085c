import json
from pathlib import Path

import pandas as pd
import pytest
from documents import DATA, PEOPLE, resume_lines, write_resume

from machop_pipeline import match
from machop_pipeline.processing.pipeline import process
from machop_pipeline.reading.collections import read_collection
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.records import Sides
from machop_pipeline.runtime.settings import TaskSettings

FORMATS = [".pdf", ".docx", ".html", ".md", ".txt", ".json"]
CAREERS = {
    "Data Analyst": "Python, SQL",
    "Ward Nurse": "Triage, wound care",
    "Truck Driver": "Long haul, log books",
    "Pastry Chef": "Sugar work, bread",
    "Tax Accountant": "Audits, payroll",
    "Web Developer": "React, CSS",
}
JOBS = pd.DataFrame(
    {"id": job, "Job Title": job, "description": f"We need a {job}. Requirements: {skills}."}
    for job, skills in CAREERS.items()
)


def parsed(source, **settings):
    sides = Sides(read_collection(JOBS), read_collection(source))
    task = TaskSettings(preset="job-resume", **settings)
    return process(sides, task, Path()).sides.right.records()


def parsed_text(text):
    return parsed(pd.DataFrame({"resume": [text]}))[0]


@pytest.mark.parametrize("person", PEOPLE, ids=lambda person: person.first)
@pytest.mark.parametrize("suffix", FORMATS[:-1])
def test_a_resume_is_the_same_nested_record_in_any_format_and_name(tmp_path, suffix, person):
    write_resume(tmp_path / f"cv{suffix}", person)

    assert parsed(tmp_path) == [
        {
            "title": "Data Analyst",
            "summary": "will take on any task. Write to or call .",
            "education": [
                {"degree": "BSc Economics", "school": "Fairlow University", "dates": "2011 - 2015"}
            ],
            "experience": [
                {
                    "title": "Data Analyst",
                    "company": "Alder Freight",
                    "dates": "March 2019 - Present",
                    "details": "Wrote guide to the trade",
                },
                {"title": "Clerk", "company": "Dunmore Bank", "dates": "2015 - 2019"},
            ],
            "skills": ["Python, SQL"],
            "other": None,
        }
    ]


@pytest.mark.parametrize("person", PEOPLE, ids=lambda person: person.first)
def test_a_json_resume_keeps_its_career_and_loses_its_person(tmp_path, person):
    write_resume(tmp_path / "cv.json", person)

    assert parsed(tmp_path) == [
        {
            "title": "Data Analyst",
            "summary": "will take on any task. can drive.",
            "education": [{"degree": "BSc Economics", "school": "Fairlow University"}],
            "experience": [
                {"title": "Data Analyst", "company": "Alder Freight", "dates": "2019-03"}
            ],
            "skills": ["Python, SQL"],
            "other": None,
        }
    ]


LAYOUTS = [
    "{name}\n{email}\nNurse with ten years of triage.",
    "{name}\nNurse with ten years of triage. {first} drives.",
    "{upper}\nWard Nurse\n{address}\n{phone}\nSkills: triage\nEducation: BSN",
    "{first}\n{last}\n{address}\nSKILLS\ntriage\nSUMMARY\nMs. {last} leads a ward.",
    "Curriculum Vitae\n{name}, RN\nSkills\ntriage\nProfile\n{first} leads a ward.",
    "Resume of {name} - Ward Nurse\nSkills\ntriage\nProfile\n{first} leads a ward.",
    "Ward Nurse | {name}\nSkills\ntriage\nProfile\n{first} leads a ward.",
    "Skills\ntriage\nContact\n{name}\n{address}\n{phone}\nProfile\n{first} leads a ward.",
    "## Personal Information\n**Name:** {name}\n**Email:** {email}\n## Skills\n* triage",
    "Name: {name}, Email: {email}, Phone: {phone}, Skills: triage",
    "Name: {name}. Ward nurse, good at triage.",
    "{name}, {email}, {phone}. Ward nurse, good at triage.",
    "{name} is a nurse who is good at triage. {first} can be reached on {phone}.",
    "My name is {name} and I am good at triage.",
    "{name}\nSkills\ntriage\n{name} | {email} | {address}\n{name} - Page 1 of 2\nwound care",
    "{name}\nSkills\ntriage\nAddress: {address}\nDate of birth: {phone}",
    "{name}\n{address}\n{phone}\nKOULUTUS\nSairaanhoitaja, triage, {last}",
    "{name}, nurse, triage",
    "Name: {name}<br/>\nEmail: {email}\nSkills\ntriage",
    "- Personal Information: {name}\n{email}\n- Skills:\n- triage\n- Profile:\n{last} drives.",
    "<p>{name}</p><p>{email}</p><h2>Skills</h2><ul><li>triage</li></ul>",
]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_no_layout_lets_the_person_through(layout):
    first, *others = (
        parsed_text(layout.format(name=p.name, upper=p.name.upper(), **vars(p))) for p in PEOPLE
    )

    assert others == [first, first]
    assert "triage" in json.dumps(first)


def test_skills_jobs_and_figures_that_resemble_personal_details_stay():
    resume = parsed_text(
        "Ruby Cook\nExperience\nCook, Elm Diner, 01/2014 - 03/2019\n"
        "- Raised sales from 1,200,000 to $2 500 000 in 2016-2018, and learnt to cook\n"
        "Skills\nRuby, ASP.NET, Socket.io, ISO 9001"
    )

    assert resume["skills"] == ["Ruby, ASP.NET, Socket.io, ISO 9001"]
    assert resume["experience"] == [
        {
            "title": "Cook",
            "company": "Elm Diner",
            "dates": "01/2014 - 03/2019",
            "details": "Raised sales from 1,200,000 to $2 500 000 in 2016-2018, and learnt to cook",
        }
    ]


def table_of(person):
    return pd.DataFrame(
        {
            "First Name": person.first,
            "surname": person.last,
            "E-mail": person.email,
            "Cell": person.phone,
            "who": person.name,
            "Current Title": job,
            "skills": skills,
            "clearance": "secret",
            "resume_text": f"Summary\n{person.first} works hard, says {person.last}.",
        }
        for job, skills in CAREERS.items()
    )


def test_a_table_keeps_only_columns_known_to_tell_of_a_career(caplog):
    first, *others = (parsed(table_of(person)) for person in PEOPLE)

    assert others == [first, first]
    assert (first[0]["summary"], first[0]["other"]) == ("works hard, says .", None)
    assert {resume["title"]: resume["skills"][0] for resume in first} == CAREERS
    assert "clearance, who" in caplog.text


def test_names_are_found_under_any_column_name():
    rows = [
        {"who": p.name, "title": title, "summary": f"Nursing is what {p.last} does."}
        for p, title in zip(PEOPLE, ["Ms", "Mr.", "DR"], strict=True)
    ]
    whole = pd.DataFrame({"profile": ["\n".join(resume_lines(p)) for p in PEOPLE]})

    assert {(r["title"], r["summary"]) for r in parsed(pd.DataFrame(rows))} == {
        (None, "Nursing is what does.")
    }
    assert parsed(whole) == parsed(whole.rename(columns={"profile": "resume"}))


def test_a_file_s_name_and_a_home_town_take_no_words_from_the_career(tmp_path):
    resume = {
        "basics": {"name": "Ann Lee", "location": {"city": "San Diego"}},
        "work": [{"name": "San Diego Zoo", "summary": "Machine Learning"}],
    }
    (tmp_path / "machine-learning.json").write_text(json.dumps(resume))

    assert parsed(tmp_path)[0]["experience"] == [
        {"company": "San Diego Zoo", "details": "Machine Learning"}
    ]


def test_a_kept_column_counts_but_a_name_cannot_be_kept():
    keep = {"resumes": {"keep": ["Clearance", "surname"]}}

    assert parsed(table_of(PEOPLE[0]), processors=keep)[0]["other"] == "clearance\nsecret"


def test_resumes_are_found_on_the_left_too():
    resumes = pd.DataFrame({"text": ["\n".join(resume_lines(PEOPLE[0]))]})
    sides = Sides(read_collection(resumes), read_collection(JOBS))

    done = process(sides, TaskSettings(preset="job-resume"), Path()).sides

    assert done.left.records() == parsed(resumes)
    assert set(done.right.attributes["title"].to_pylist()) == set(CAREERS)


def test_a_column_of_names_marks_the_resumes_where_nothing_else_does():
    people = pd.DataFrame({"name": ["Mardo Velley", "Ilsa Quorn"], "skills": ["SQL", "Triage"]})
    jobs = pd.DataFrame({"title": ["Data Analyst", "Ward Nurse"], "skills": ["SQL", "Triage"]})
    sides = Sides(read_collection(people), read_collection(jobs))

    done = process(sides, TaskSettings(preset="job-resume"), Path()).sides

    assert "Velley" not in str(done.left.records())
    assert done.left.records() == parsed(people)


def test_job_resume_refuses_one_collection():
    with pytest.raises(InputError, match="two collections"):
        process(Sides(read_collection(JOBS)), TaskSettings(preset="job-resume"), Path())


def test_own_settings_are_laid_over_the_preset():
    task = TaskSettings(preset="Job-Resume", processors={"Clean": False}, injection="none")

    assert (task.relation, task.injection.classifier) == ("related", "none")
    assert task.processors.resumes.enabled and not task.processors.clean
    assert TaskSettings(**task.model_dump()) == task


@pytest.mark.parametrize("matcher", ["light", "sequenced"])
def test_changing_names_and_contact_details_changes_no_score(tmp_path, matcher):
    def scores(turn):
        folder, career_of = tmp_path / str(turn), {}
        folder.mkdir()
        for number, (job, skills) in enumerate([*CAREERS.items()] * 3):
            person = PEOPLE[(number + turn) % len(PEOPLE)]
            name = f"{person.name} {number}{FORMATS[number % len(FORMATS)]}"
            write_resume(folder / name, person, job=job, skills=f"{skills}, level {number}")
            career_of[name] = (job, number)
        labels = pd.DataFrame(
            {"left_id": job, "right_id": name, "label": int(job == career)}
            for name, (career, number) in career_of.items()
            for job in CAREERS
            if number < 15
        )
        tiny = {"layers": 1, "epochs": 1, "max_length": 64}
        settings = {"matcher": matcher, "transformer": tiny, "injection": {"classifier": "rules"}}
        found = match(JOBS, folder, labels, preset="job-resume", **settings)
        return {(job, career_of[name]): score for job, name, score in found.matches.to_numpy()}

    before = scores(0)

    assert len(set(before.values())) > 5
    assert scores(1) == before


@pytest.mark.skipif(not DATA.exists(), reason="needs the public data")
def test_real_pdfs_give_their_degrees_and_jobs_and_no_name():
    from_pdfs = [r for r in parsed(DATA / "jobs/resumes") if r["title"] == "Co-Founder & CTO"]

    assert len(from_pdfs) == 3
    for resume in from_pdfs:
        assert [e["school"] for e in resume["education"]][0] == "Princeton University"
        assert [e["company"] for e in resume["experience"]][:2] == ["Nexus AI", "NVIDIA Research"]
        assert [word for word in ("John", "Doe", "@") if word in json.dumps(resume)] == []


@pytest.mark.parametrize(("matcher", "classifier"), [("auto", "rules"), ("Sequenced", "learned")])
def test_a_preset_learns_its_topics_only_for_a_transformer_asked_by_name(matcher, classifier):
    injection = TaskSettings(preset="job-resume", matcher=matcher).injection

    assert (injection.classifier, "benefit" in injection.leave_out) == (classifier, True)
