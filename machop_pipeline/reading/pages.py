"""Takes the text out of a PDF, Word, HTML, Markdown or text file.

Where the format knows them, a heading starts with `# ` and a list item with `- `.
"""

from __future__ import annotations

import io
import logging
import re
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from machop_pipeline.runtime import limits
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.files import read_bytes, read_text, zipped_sizes

_HEADINGS = ("title", "h1", "h2", "h3", "h4", "h5", "h6")
_BLOCKS = """p div br hr ul ol dl dt dd tr td th table section article header footer main aside
    address blockquote pre""".split()
_MARKUP = re.compile(r"</(?:p|div|li|h[1-6]|td|body|html)>", re.IGNORECASE)


def html_text(markup: str) -> str:
    import lxml.html

    page = lxml.html.document_fromstring(
        f"{markup}<p>".encode(), lxml.html.HTMLParser(encoding="utf-8", remove_comments=True)
    )
    for element in list(page.iter("script", "style", "nav", "noscript", "template", "svg")):
        element.drop_tree()
    for element in page.iter():
        if not any(parent.tag == "pre" for parent in (element, *element.iterancestors())):
            element.text = _one_line(element.text)
            element.tail = _one_line(element.tail)
    for element in page.iter("li", *_HEADINGS, *_BLOCKS):
        mark = "# " if element.tag in _HEADINGS else "- " if element.tag == "li" else ""
        element.text = f"\n{mark}{element.text or ''}"
        element.tail = f"\n{element.tail or ''}"
    lines = _tidy(re.sub(r"(?m)^([#-]) \s+", r"\1 ", page.text_content())).split("\n")
    # A page's title is often repeated as its first heading.
    return "\n".join(lines[lines[:1] == lines[1:2] :])


def without_markup(text: str) -> str:
    """A cell's text, whether or not it was scraped as HTML."""
    return html_text(text) if _MARKUP.search(text) else re.sub(r"(?i)<br\s*/?>", "\n", text)


def _one_line(text: str | None) -> str:
    return re.sub(r"[\s\x00-\x1f\ufffe\uffff]+", " ", text or "")


def _tidy(text: str) -> str:
    lines = (" ".join(line.split()) for line in text.splitlines())
    return "\n".join(line for line in lines if line.strip("#- "))


def _pdf_text(path: Path) -> str:
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.ERROR)  # its notes on repairs name no file
    reader = pypdf.PdfReader(io.BytesIO(read_bytes(path)))
    if reader.is_encrypted and not reader.decrypt(""):
        raise InputError(f"{path}: is locked with a password. Save a copy without one.")
    try:
        with pypdf.apply_configuration(zlib_maximum_output_length=limits.DOCUMENT_SIZE.most):
            size = 0
            for page in reader.pages:
                content = page.get_contents()
                size += 0 if content is None else len(content.get_data())
                limits.DOCUMENT_SIZE.check(size, path)
            text = "\n".join(page.extract_text() for page in reader.pages)
    except pypdf.errors.LimitReachedError:
        raise limits.DOCUMENT_SIZE.passed(path) from None
    # A scanner may stamp each page with a few words of its own.
    is_sparse = len(text.split()) < 10 * len(reader.pages)
    if is_sparse and any(len(page.images) for page in reader.pages):
        raise InputError(f"{path}: is a scan, with pictures in place of text. Run OCR on it.")
    text = unicodedata.normalize("NFKC", text.encode(errors="ignore").decode())  # ligatures
    text = re.sub(r"(?m)^[\uf0a7\uf0b7\x7f]", "-", text)
    return re.sub(r"(?<=[a-z])-\n(?=[a-z])|[\ue000-\uf8ff]", "", text)  # hyphenation, icons


def _docx_text(path: Path) -> str:
    import docx

    data = read_bytes(path)
    markup = (size for part, size in zipped_sizes(data, path).items() if part.endswith(".xml"))
    limits.DOCUMENT_SIZE.check(sum(markup), path)
    document = docx.Document(io.BytesIO(data))
    header = document.sections[0].header if document.sections else None
    parts = [] if header is None or header.is_linked_to_previous else [header.part.element]
    return "\n".join(line for part in (*parts, document.element) for line in _paragraphs(part))


def _paragraphs(part: Any) -> Iterator[str]:
    # Tables and text boxes included. Word stores each text box again as a fallback.
    for paragraph in part.xpath(".//w:p[not(ancestor::*[local-name()='Fallback'])]"):
        style = paragraph.style or ""
        is_item = style.startswith("List") or paragraph.xpath("w:pPr/w:numPr")
        runs = paragraph.xpath("w:r | */w:r | w:sdt/*/w:r")
        mark = "# " if style.startswith(("Heading", "Title")) else "- " if is_item else ""
        yield mark + "".join(run.text for run in runs)


def _plain_text(path: Path) -> str:
    return read_text(path, limits.DOCUMENT_SIZE)


def _markdown_text(path: Path) -> str:
    return re.sub(r"!?\[([^\[\]]*)\]\([^()]*\)|\*\*|`", lambda m: m[1] or "", _plain_text(path))


READERS: dict[str, Callable[[Path], str]] = {
    ".pdf": _pdf_text,
    ".docx": _docx_text,
    **dict.fromkeys([".html", ".htm"], lambda path: html_text(_plain_text(path))),
    **dict.fromkeys([".md", ".markdown"], _markdown_text),
    ".txt": _plain_text,
}


def read_page(path: Path, suffix: str) -> str:
    try:
        text = _tidy(READERS[suffix](path))
    except InputError:
        raise
    except Exception as error:  # the parsers have no one error for a damaged file
        raise InputError(
            f"{path}: is not a readable {suffix} file ({type(error).__name__}). Save it again."
        ) from error
    limits.RECORD_SIZE.check(len(text.encode()), path)
    if not re.search(r"\w", text):
        raise InputError(f"{path}: holds no text. If it is a scan, run OCR on it.")
    return text
