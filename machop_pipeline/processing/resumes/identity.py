"""Finds a person's name and contact details, and removes them from text."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from itertools import takewhile

from machop_pipeline.processing.lines import fold
from machop_pipeline.processing.resumes.vocabulary import OCCUPATION, section_named

_EMAIL = r"(?<![\w.+'-])[\w.+'-]+ ?(?:@|[(\[]at[)\]]) ?[\w-]+(?:\.[^\W\d][\w-]*)+"
_LINK = (
    r"\b(?:https?://|www\.)\S+|(?<![\w.-])(?:[a-z\d-]+\.)+(?:com|org|io|me|dev|co|edu)/\S+"
    r"|(?<![\w.])@[a-z_][\w.]+"
)
# Years and ranges of dates are as long as a telephone number.
_DATES = r"(?:(?:\d\d?[./]){0,2}(?:19|20)\d\d(?:[.-][01]\d){0,2}(?!\d)[ ().–-]*)+(?![ ().–-]*\d)"
_PHONE = (
    rf"(?<![\w$€£.,/-])(?!\(?{_DATES})(?:\+ ?)?\(?\d(?:[ ().–/-]{{0,2}}\d){{7,14}}(?![\d%])"
    r"(?: ?(?:x|ext\.?) ?\d+)?|\b\d{3}-\d{4}\b"
)
_STREET = (
    r"\b\d{1,5}[A-Za-z]?,? (?:[A-Z\d][\w.'-]* ){1,3}(?:Street|St|Avenue|Ave"
    r"|Road|Rd|Lane|Ln|Drive|Boulevard|Blvd|Way|Court|Place|Close|Terrace)\b\.?"
    r"(?:,? (?:[A-Z#][\w'-]*|\d\w*))*"
)
CONTACT = re.compile("|".join([_EMAIL, _LINK, _PHONE, _STREET]))
SEPARATOR = re.compile(r" ?[|·•;\t] ?| [–—-] |, ")

_WORD = r"[^\W\d_]+(?:['’-][^\W\d_]+)*"
_HONORIFIC = r"(?:Mr|Mrs|Ms|Mx|Miss|Dr|Prof)\.? "
_PARTICLES = frozenset("van von der den de del della di da dos du la le bin binti al el y".split())
_NOT_A_NAME = re.compile(r"(?i)\b(?:curriculum vitae|r[eé]sum[eé]|cv|lebenslauf)\b(?: of| for)?:?")
_INTRODUCED = re.compile(
    rf"(?:[Mm]y name is|Sincerely,?|[Rr]egards,?)\s+((?:{_WORD}\.? ?){{1,5}})"
    rf"|^((?:{_WORD}\.? ){{2,5}}?)(?:is|has|was) "
)


def name_in(text: str) -> str | None:
    """The name that a line at the top of a resume starts with, perhaps after a job title."""
    parts = SEPARATOR.split(_NOT_A_NAME.sub("", CONTACT.sub("|", text)).strip(" |–—-"))
    start = next((part for part in parts[:2] if not OCCUPATION.search(part.split(". ")[0])), "")
    start = re.sub(r"[()\"“”]", "", re.split(r"(?<=\w{4})\. ", start)[0]).strip()
    words = start.split()
    if not 0 < len(words) <= 6 or not all(re.fullmatch(rf"(?:{_WORD}\.?)+", w) for w in words):
        return None
    is_mixed = not start.islower() and any(w.islower() and w not in _PARTICLES for w in words)
    return None if is_mixed or OCCUPATION.search(start) or section_named(fold(start)) else start


def names_introduced(text: str) -> list[str]:
    """As in `My name is Ann Lee`, or `Ann Lee is a nurse` at the start."""
    runs = ((found[1] or found[2]).split() for found in _INTRODUCED.finditer(text))
    names = (" ".join(takewhile(lambda w: not w.islower() or w in _PARTICLES, r)) for r in runs)
    return list(filter(name_in, names))


def mailboxes(text: str) -> list[str]:
    return [address.partition("@")[0] for address in re.findall(_EMAIL, text)]


def names_spelled(text: str, hints: Iterable[str]) -> list[str]:
    """Two words of the text that a hint, such as a file's name or a mailbox, runs together."""
    spelled, names = " ".join(map(_letters, hints)), []
    for first, last in re.findall(rf"(?<![\w'’-])({_WORD})(?= (?:\w\.? )?({_WORD}))", text):
        if first[0].isupper() and last[0].isupper() and min(len(first), len(last)) > 1:
            one, other = _letters(first), _letters(last)
            if one + other in spelled or other + one in spelled:
                names.append(f"{first} {last}")
    return list(filter(name_in, names))


def is_honorific(text: str) -> bool:
    return bool(re.fullmatch(_HONORIFIC, f"{text.strip().title()} "))


@lru_cache(maxsize=2**16)
def _letters(text: str) -> str:
    return re.sub(r"[\d ]", "", fold(text))


class Identity:
    """Whose resume it is. `details` are the values of its contact fields."""

    def __init__(self, names: Iterable[str], details: Iterable[str]) -> None:
        words = re.findall(_WORD, re.sub(_HONORIFIC, "", " ".join(names)))
        words += [piece for word in words if "-" in word for piece in word.split("-")]
        self._parts = {_letters(w) for w in words if len(w) > 1 and w not in _PARTICLES}
        self._links = {_letters(word) for word in words} - self._parts
        self._initials = {part[:1] for part in self._parts | self._links}
        self._run_together = {a + b for a in self._parts for b in self._parts if a != b}
        # A town by itself may also be where the person worked, and has to stay there.
        self._details = sorted(
            {d for d in details if len(d) > 5 and re.search(r"\d", d) and re.search(r"\D", d)},
            key=lambda detail: (-len(detail), detail),
        )

    def removed_from(self, text: str, *, may_be_a_word: bool = False) -> str:
        """With `may_be_a_word`, a lone part of the name stays: Ruby is a skill, Cook a job."""
        before = text = unicodedata.normalize("NFC", text)
        text = CONTACT.sub("", text)
        for detail in self._details:
            text = text.replace(detail, "")
        text = re.sub(r"\S+", self._without_handle, text)
        for start, end in reversed(self._mentions(text, may_be_a_word)):
            head = re.sub(rf"(?:{_HONORIFIC})+$", "", text[:start])
            text = head + re.sub(r"^(?:['’]s?\b|,? [JS]r\b\.?)", "", text[end:])
        return text if text == before else " ".join(text.split()).strip(" ,;|–—-")

    def _without_handle(self, token: re.Match[str]) -> str:
        """User names and sites such as janeroe or roe.dev, and names in scripts without spaces."""
        word = token[0]
        if not word.isascii():
            for part in self._parts:
                word = word.replace(part, "") if part >= "\u2e80" else word
        letters = _letters(word)
        is_site = re.fullmatch(r"[a-z\d.-]+\.[a-z]{2,}\W?", word)
        sought = self._run_together | (self._parts if is_site else set())
        is_handle = any(len(name) > 4 and name in letters for name in sought)
        return "" if is_handle and not re.fullmatch(r"\W*[A-Z]\w+-[A-Z].*", word) else word

    def _mentions(self, text: str, may_be_a_word: bool) -> list[tuple[int, int]]:
        """The spans of each run of the name's words, initials and particles."""
        runs: list[list[re.Match[str]]] = []
        for word in re.finditer(r"[^\W\d_]+(?:['’](?!s\b)[^\W\d_]+)?", text):
            letters = _letters(word[0])
            is_initial = word[0].isupper() and letters in self._initials
            if letters in self._parts or letters in self._links or is_initial:
                gap = text[runs[-1][-1].end() : word.start()] if runs else "apart"
                is_word = letters in self._parts and word[0].islower()  # as in `Will will`
                if re.fullmatch(r"[.,]? ?|[_-]", gap) and (not is_word or runs[-1][0][0].islower()):
                    runs[-1].append(word)
                else:
                    runs.append([word])
        spans = []
        for run in runs:
            parts = [word for word in run if _letters(word[0]) in self._parts]
            if len(parts) == 1:
                is_month = re.match(r"\.? (?:19|20)\d\d", text[parts[0].end() :])
                if may_be_a_word or parts[0][0].islower() or is_month:
                    continue
            if parts:
                while _letters(run[-1][0]) in self._links and run[-1][0].islower():
                    run.pop()
                end = run[-1].end()
                spans.append(
                    (run[0].start(), end + (len(run[-1][0]) == 1 and text[end:][:1] == "."))
                )
        return spans
