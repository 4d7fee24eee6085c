import gzip
import json

import docx
import pytest
from documents import DATA, PEOPLE, pdf, write_document, write_resume

from machop_pipeline.processing.pipeline import process
from machop_pipeline.reading.collections import read_collection
from machop_pipeline.runtime.artifact_store import Tables, file_digest
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.records import Sides
from machop_pipeline.runtime.settings import TaskSettings

POSTING = ["# Night Nurse", "Café on site & more.", "- Give medicines"]


@pytest.mark.parametrize("suffix", [".pdf", ".docx", ".html", ".md", ".txt"])
def test_each_format_gives_its_text_and_its_title(tmp_path, suffix):
    (tmp_path / "ward").mkdir()
    write_document(tmp_path / "ward" / f"007{suffix}", POSTING)

    jobs = process(Sides(read_collection(tmp_path)), TaskSettings(preset="job-job"), tmp_path)

    assert jobs.sides.left.ids.to_pylist() == [f"ward/007{suffix}"]
    [job] = jobs.sides.left.records()
    assert job["title"] == "Night Nurse"
    assert job["text"].removeprefix("# ") == "Night Nurse\nCafé on site & more.\n- Give medicines"


def test_word_headers_and_tables_are_read(tmp_path):
    document = docx.Document()
    document.sections[0].header.add_paragraph("Top")
    document.add_table(1, 2).cell(0, 1).text = "In a cell"
    document.save(tmp_path / "a.docx")

    assert read_collection(tmp_path / "a.docx").records() == [{"text": "Top\nIn a cell"}]


def test_unreadable_files_are_dropped_with_their_reason_and_the_rest_go_on(tmp_path, caplog):
    folder = tmp_path / "files"
    folder.mkdir()
    write_document(folder / "good.pdf", POSTING)
    pdf([]).write(folder / "scan.pdf")
    locked = pdf(POSTING)
    locked.encrypt("secret")
    locked.write(folder / "locked.pdf")
    for name, content in {
        "cut.pdf": b"%PDF-1.4 and no more",
        "fake.docx": b"text",
        "old.doc": b"\xd0\xcf",
        "empty.txt": b"",
        "bad.json": b"{",
        ".DS_Store": b"\0",
        "~$open.docx": b"\0",
    }.items():
        (folder / name).write_bytes(content)
    stored = Tables(tmp_path)
    stored.write_sides(Sides(read_collection(folder)))

    processed = process(stored.read_sides(), TaskSettings(), tmp_path)

    assert processed.sides.left.ids.to_pylist() == ["good.pdf"]
    reasons = {row["id"]: row["reason"] for row in processed.dropped.to_pylist()}
    expected = {
        "scan.pdf": "is a scan",
        "locked.pdf": "password",
        "cut.pdf": "not a readable .pdf",
        "fake.docx": "not a readable .docx",
        "old.doc": "format",
        "empty.txt": "no text",
        "bad.json": "not valid JSON",
    }
    assert reasons.keys() == expected.keys()
    assert [name for name, cause in expected.items() if cause not in reasons[name]] == []
    assert "scan.pdf: is a scan" in caplog.text


def test_a_folder_with_nothing_readable_says_why(tmp_path):
    pdf([]).write(tmp_path / "scan.pdf")

    with pytest.raises(InputError, match="no readable document.*scan.pdf: is a scan"):
        read_collection(tmp_path)


def test_one_json_resume_is_one_record(tmp_path):
    write_resume(tmp_path / "a.json", PEOPLE[0])

    assert read_collection(tmp_path / "a.json").attributes["work.name"].to_pylist() == [
        "Alder Freight"
    ]


def test_a_folder_s_digest_follows_its_files(tmp_path):
    digests = []
    for name, text in [("a.txt", "one"), ("a.txt", "two"), ("b.txt", "two"), (".hidden", "x")]:
        (tmp_path / name).write_text(text)
        digests.append(file_digest(tmp_path))

    assert len(set(digests)) == 3
    assert digests[-1] == digests[-2]


@pytest.mark.skipif(not DATA.exists(), reason="needs the public data")
def test_real_web_pages_all_give_a_title_and_no_markup(tmp_path):
    with gzip.open(DATA / "jobs/postings/html-postings.jsonl.gz", "rt") as lines:
        for page in map(json.loads, list(lines)[:60]):
            (tmp_path / f"{page['id']}.html").write_text(page["html"], "utf-8")
    settings = TaskSettings(processors={"postings": True})

    jobs = process(Sides(read_collection(tmp_path)), settings, tmp_path).sides.left.records()

    assert len(jobs) == 60
    assert all(job["title"] and "</" not in job["text"] for job in jobs)
