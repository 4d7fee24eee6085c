"""Finds records that say nothing, such as a posting that is only a link."""

from __future__ import annotations

import re

import pyarrow as pa
import pyarrow.compute as pc

from machop_pipeline.processing.shingles import words
from machop_pipeline.runtime.settings import SpamSettings

_ADDRESS = r"(?i)\b(?:https?://|www\.)\S+|\S+@\S+\.\S+"


def spam_reasons(texts: pa.Array, settings: SpamSettings) -> pa.Array:
    """Why each text is spam, or null where it is not."""
    count = pc.list_value_length(words(pc.replace_substring_regex(texts, _ADDRESS, " ")))
    few = "no words" if settings.min_words == 1 else f"fewer than {settings.min_words} words"
    reason = f"spam: {few} apart from links"
    reasons = pc.if_else(pc.less(count, settings.min_words), reason, None)
    for phrase in settings.phrases:
        pattern = r"\s+".join(map(re.escape, phrase.split()))
        start, end = (r"\b" * (c.isascii() and c.isalnum()) for c in (phrase[0], phrase[-1]))
        found = pc.match_substring_regex(texts, start + pattern + end, ignore_case=True)
        reasons = pc.coalesce(reasons, pc.if_else(found, f"spam: holds {phrase!r}", None))
    return reasons
