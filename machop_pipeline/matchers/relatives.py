"""Tells relatives and namesakes from the records of one person, with no labels.

Relatives share a surname and an address, and are each other's best partner, so they pass for
matches. But typing errors strike columns independently, while relatives differ in their given
name and in their birth date, sex or occupation all at once. Where far more of the accepted pairs
differ in both than independence allows, those pairs are different people.

One of the two columns must hold a name or a birth date, since whoever moves changes street and
postcode at once too.
"""

from __future__ import annotations

import re
from itertools import product

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from machop_pipeline.matchers.features import column_feature
from machop_pipeline.processing.corpus import Corpus

_GIVEN = "first|given|fore|christian|full|vor"
_GIVEN_NAME = re.compile(
    rf"({_GIVEN}|^f?)[\W_]?names?$|(^|name[\W_]?)({_GIVEN})$|pr[eé]nom|nombre", re.IGNORECASE
)
_ANY_NAME = re.compile(r"name|^last$|^nom\b|apellido", re.IGNORECASE)
_BIRTH_DATE = re.compile(
    r"^dob$|birth[\W_]?da|date.*birth|^born$|geburtsda|date.*naissance|fecha.*nac", re.IGNORECASE
)
_ALIKE = 0.81  # male and female are 0.8 alike
# Some records are worse than others, so errors do go together a little. The smaller the share of
# pairs that differ in both columns, the further above chance it must be.
_LEAST_ODDS_RATIO, _LEAST_ODDS_TIMES_SHARE, _LEAST_PAIRS = 5, 0.5, 10


def relatives(corpus: Corpus, features: pa.Table, accepted: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Which pairs differ in a way that marks different people, judging by the accepted ones."""
    columns = corpus.column_names
    names = [pair for pair in columns if any(map(_GIVEN_NAME.search, pair))] or [
        pair for pair in columns if pair[0] == corpus.layout["titles"][0] and _holds_names(pair)
    ]
    others = [pair for pair in columns if pair not in names and not _holds_names(pair)]
    births = [pair for pair in others if any(map(_BIRTH_DATE.search, pair))]
    found = np.zeros(len(features), bool)
    for personal, other in product(names + births, others):
        if personal != other:
            one, two = _likeness(features, personal), _likeness(features, other)
            kinds = 2 * (one < _ALIKE) + (two < _ALIKE)
            if _go_together(np.bincount(kinds[accepted & ~np.isnan(one + two)], minlength=4)):
                found |= kinds == 3
    return found


def _go_together(counts: NDArray) -> bool:
    neither, one_only, other_only, both = counts
    odds_ratio = both * neither / ((one_only + 1) * (other_only + 1))
    return bool(
        both >= _LEAST_PAIRS
        and odds_ratio >= max(_LEAST_ODDS_RATIO, _LEAST_ODDS_TIMES_SHARE * counts.sum() / both)
    )


def _holds_names(pair: list[str]) -> bool:
    return any(map(_ANY_NAME.search, pair))


def _likeness(features: pa.Table, pair: list[str]) -> NDArray:
    return np.fmax(*(features[column_feature(pair, measure)] for measure in ("spelling", "within")))
