"""One invented resume, written in each format that a recruiter may hold it in."""

import io
import json
from dataclasses import dataclass
from pathlib import Path

import docx
import pypdf
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject, NumberObject

DATA = Path(__file__).parents[2] / "shared" / "data"


@dataclass(frozen=True)
class Person:
    first: str
    last: str
    email: str
    phone: str
    address: str

    @property
    def name(self):
        return f"{self.first} {self.last}"


PEOPLE = [
    Person("Imogen", "Thackeray", "it88@example.com", "(206) 555-0142", "41 Maple Avenue, Tacoma"),
    Person(
        "José", "de la Peña-Ruiz", "jose.pena@example.org", "+34 612 345 678", "Calle Sol 9, Vigo"
    ),
    Person("Will", "O'Baker", "python@example.net", "07700 900123", "Flat 2, Leeds LS1 4AP"),
]


def resume_lines(person, job="Data Analyst", skills="Python, SQL"):
    return [
        f"# {person.name}",
        f"{person.email} | {person.phone}",
        person.address,
        "# Summary",
        f"{person.first} will take on any task. Write to {person.email} or call {person.phone}.",
        "# Work Experience",
        f"{job}, Alder Freight, March 2019 - Present",
        f"- Wrote {person.name}'s guide to the trade",
        "Clerk, Dunmore Bank, 2015 - 2019",
        "# Education",
        "BSc Economics, Fairlow University, 2011 - 2015",
        "# Skills",
        f"- {skills}",
        "# References",
        "Ottoline Marsh, her manager",
    ]


def json_resume(person, job="Data Analyst", skills="Python, SQL"):
    return {
        "basics": {
            "name": person.name,
            "email": person.email,
            "phone": person.phone,
            "location": {"address": person.address},
            "profiles": [{"network": "GitHub", "username": person.last.lower()}],
            "summary": f"{person.first} will take on any task. Mr. {person.last} can drive.",
        },
        "work": [{"name": "Alder Freight", "position": job, "startDate": "2019-03"}],
        "education": [{"institution": "Fairlow University", "studyType": "BSc Economics"}],
        "skills": [{"name": skills}],
        "references": [{"name": "Ottoline Marsh", "reference": f"Hire {person.first}."}],
    }


def write_resume(path, person, **career):
    if path.suffix == ".json":
        path.write_text(json.dumps(json_resume(person, **career)))
    else:
        write_document(path, resume_lines(person, **career))


def write_document(path, lines):
    plain = [line.removeprefix("# ") for line in lines]
    if path.suffix == ".pdf":
        pdf(plain).write(path)
    elif path.suffix == ".docx":
        document = docx.Document()
        for line in lines:
            style = {"# ": "Heading 1", "- ": "List Bullet"}.get(line[:2])
            document.add_paragraph(line[2:] if style else line, style)
        document.save(path)
    elif path.suffix == ".html":
        tags = [{"# ": "h2", "- ": "li"}.get(line[:2], "p") for line in lines]
        body = (f"<{t}>\n{s.lstrip('#- ')}</{t}>" for t, s in zip(tags, lines, strict=True))
        path.write_text(f"<style>p {{}}</style><script>track()</script>{''.join(body)}", "utf-8")
    else:
        path.write_text("\n".join(lines if path.suffix == ".md" else plain), "utf-8")


def pdf(lines):
    """With no lines, a page that is one picture, as a scanner makes it."""

    def names(**values):
        return {NameObject(f"/{key}"): NameObject(f"/{value}") for key, value in values.items()}

    writer = pypdf.PdfWriter()
    page, content, text = writer.add_blank_page(600, 800), DecodedStreamObject(), io.BytesIO()
    if lines:
        kind, resource = "/Font", DictionaryObject()
        resource.update(names(Subtype="Type1", BaseFont="Helvetica", Encoding="WinAnsiEncoding"))
        text.write(b"BT /R 10 Tf 14 TL 40 760 Td ")
        text.writelines(f"<{line.encode('cp1252').hex()}> Tj T* ".encode() for line in lines)
        text.write(b"ET")
    else:
        kind, resource = "/XObject", DecodedStreamObject()
        resource.update(names(Subtype="Image", ColorSpace="DeviceGray"))
        for key, value in (("/Width", 1), ("/Height", 1), ("/BitsPerComponent", 8)):
            resource[NameObject(key)] = NumberObject(value)
        resource.set_data(b"\x80")
        text.write(b"600 0 0 800 0 0 cm /R Do")
    content.set_data(text.getvalue())
    named = DictionaryObject({NameObject("/R"): writer._add_object(resource)})
    page[NameObject("/Resources")] = DictionaryObject({NameObject(kind): named})
    page.replace_contents(content)
    return writer
