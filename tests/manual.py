"""The manual's pages, taken apart into their blocks, links and headings."""

import re
import shlex
from dataclasses import dataclass

from projects import CHECKOUT

FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
VARIABLES = re.compile(r"^\s*([A-Z_]+=\S+ )*")
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in CHECKOUT.glob("docs/*.md"))]


@dataclass(frozen=True)
class Block:
    language: str
    text: str
    place: str


def text_of(page):
    return (CHECKOUT / page).read_text(encoding="utf-8")


def prose_of(page):
    return FENCE.sub("", text_of(page))


def blocks_of(page):
    """Each command is a block of its own. A fence with no language holds commands."""
    source = text_of(page)
    assert "```" not in prose_of(page), f"{page} has a fence that is not closed"
    for fence in FENCE.finditer(source):
        indent, language, text = fence.groups()
        first = source.count("\n", 0, fence.start()) + 2
        if language in ("", "sh"):
            for number, line in enumerate(text.splitlines(), first):
                if words := shlex.split(VARIABLES.sub("", line), comments=True):
                    yield Block("sh", shlex.join(words), f"{page}:{number}")
        else:
            yield Block(language, re.sub(f"(?m)^{indent}", "", text), f"{page}:{first}")


def block_with(page, words):
    (block,) = (block for block in blocks_of(page) if words in block.text)
    return block


def code_spans(text):
    return re.findall(r"`([^`]+)`", text)


def links_of(page):
    """The targets of its links and images, less those on the web."""
    targets = re.findall(r"\]\(([^)\s]+)\)", prose_of(page))
    return [target for target in targets if "://" not in target]


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
