"""Finds records that say nothing, such as a posting that is only a link."""

from __future__ import annotations

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from machop_pipeline.processing.shingles import Texts, texts_a_shard, words
from machop_pipeline.runtime.executor import LOCAL
from machop_pipeline.runtime.settings import SpamSettings

_ADDRESS = r"(?i)\b(?:https?://|www\.)\S+|\S+@\S+\.\S+"


def spam_reasons(texts: Texts, settings: SpamSettings) -> pa.Array:
    """Why each text is spam, or null where it is not."""
    # Nearly every text shows enough words at its start, and is spared a reading of the rest.
    starts = pc.utf8_slice_codeunits(texts, 0, 40 + 12 * settings.min_words)
    count = _count_words(pc.replace_substring_regex(starts, r"\S*$", ""))
    doubtful = np.flatnonzero(count < settings.min_words)
    count[doubtful] = _count_words(texts.take(doubtful))
    few = "no words" if settings.min_words == 1 else f"fewer than {settings.min_words} words"
    reason = f"spam: {few} apart from links"
    reasons = pc.if_else(pc.less(count, settings.min_words), reason, None)
    for phrase in settings.phrases:
        pattern = r"\s+".join(map(re.escape, phrase.split()))
        start, end = (r"\b" * (c.isascii() and c.isalnum()) for c in (phrase[0], phrase[-1]))
        found = pc.match_substring_regex(texts, start + pattern + end, ignore_case=True)
        reasons = pc.coalesce(
            reasons, pc.if_else(np.asarray(found), f"spam: holds {phrase!r}", None)
        )
    return reasons


def _count_words(texts: Texts) -> NDArray:
    def shard(start: int, stop: int) -> NDArray:
        return np.diff(words(pc.replace_substring_regex(texts[start:stop], _ADDRESS, " ")).offsets)

    size = texts_a_shard(texts.nbytes, len(texts))
    return np.concatenate(LOCAL.map_shards(shard, len(texts), size=size, title="Spam", local=True))
