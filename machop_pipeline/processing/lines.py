"""Splits a document into lines, and tells its list items and headings from its prose."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from machop_pipeline.reading.pages import without_markup

# The first is a bullet that was saved in one encoding and read in another.
_BULLET = r"â€¢|[•●▪■◦‣○►➢✓✔❖]"
_MARK = re.compile(rf"(?:{_BULLET}|[·*+–—](?![\d*])|-(?!\d)|\(?\d{{1,2}}[.)](?!\d)|o(?= ))\s*")
_BREAK = re.compile(rf"[\r\n\x0b\x0c\u2028]+|(?={_BULLET})|(?<=[.:;] ) *(?=\d{{1,2}}\. +[A-Z])")
_HEADING_WORDS = 6


@dataclass(frozen=True)
class Line:
    text: str
    is_item: bool = False
    is_marked_heading: bool = False

    @property
    def looks_like_heading(self) -> bool:
        words = len(self.text.split())
        stands_out = self.text.endswith(":") or (self.text.isupper() and words > 1)
        return self.is_marked_heading or (
            stands_out and not self.is_item and words <= _HEADING_WORDS
        )

    def labelled(self) -> tuple[str, str] | None:
        """What may be a heading, folded, and the text after its colon."""
        label, _, rest = self.text.partition(":")
        if len(label.split()) > _HEADING_WORDS:
            return None
        return fold(label), rest.strip(" *")


def fold(text: str) -> str:
    """Lower-case words without accents, for a heading or a column's name."""
    apart = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).replace("&", " and ")
    plain = "".join(c for c in unicodedata.normalize("NFKD", apart) if not unicodedata.combining(c))
    return " ".join(re.findall(r"[^\W_]+", re.sub("['’]", "", plain.casefold())))


def split_lines(text: str) -> list[Line]:
    return list(each_line(text))


def each_line(text: str) -> Iterator[Line]:
    """Reads no further than it is asked to."""
    text, start = unicodedata.normalize("NFC", without_markup(text)), 0
    for end, following in chain(map(re.Match.span, _BREAK.finditer(text)), [(len(text), 0)]):
        piece, start = " ".join(text[start:end].split()), following
        is_heading = bool(re.match(r"#+ |\*\*[^*]+\*\*:?$", piece))
        piece = re.sub(r"^#+ |\*\*+", "", piece).strip()
        mark = _MARK.match(piece)
        if re.search(r"\w", piece := piece[mark.end() if mark else 0 :]):
            yield Line(piece, bool(mark) and not is_heading, is_heading)


def unwrapped(lines: list[Line]) -> list[Line]:
    """Joins the lines that only the width of a page has broken."""
    joined: list[Line] = []
    for line in lines:
        last = joined[-1] if joined else None
        goes_on = re.match(r"[a-z]+\b(?![@:])", line.text) and not line.is_item
        if last and goes_on and len(last.text) > 50 and last.text[-1] not in ".:!?":
            joined[-1] = Line(f"{last.text} {line.text}", last.is_item)
        else:
            joined.append(line)
    return joined
