"""Tells, with no labels, the members of one household from the records of one person.

Relatives share a surname and an address, and are each other's best partner, so they pass for
matches. But typing errors strike columns independently, while relatives differ in their given
name and in their birth date, sex or occupation all at once. Where far more of the accepted pairs
differ in both than independence allows, those pairs are different people.

One of the two columns must hold a name: whoever moves changes street and postcode at once too.
"""

from __future__ import annotations

import re

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from machop_pipeline.matchers.features import column_feature
from machop_pipeline.processing.corpus import Corpus

_GIVEN_NAME = re.compile(
    r"(first|given|fore|christian|full|vor|^f?)[\W_]?names?$|^first$|pr[eé]nom|nombre", re.IGNORECASE
)
_ANY_NAME = re.compile(r"name|^last$|^nom\b|apellido", re.IGNORECASE)
_ALIKE = 0.8
_ODDS_RATIO = 15
_LEAST_SHARE, _LEAST_PAIRS = 0.02, 10


def relatives(corpus: Corpus, features: pa.Table, accepted: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Which pairs differ in a way that marks different people, judging by the accepted ones."""
    columns = corpus.column_names
    names = [pair for pair in columns if any(map(_GIVEN_NAME.search, pair))] or [
        pair for pair in columns if pair[0] == corpus.layout["titles"][0] and _holds_names(pair)
    ]
    others = [pair for pair in columns if pair not in names and not _holds_names(pair)]
    found = np.zeros(len(features), bool)
    for name in (_likeness(features, pair) for pair in names):
        for other in (_likeness(features, pair) for pair in others):
            kinds = 2 * (name < _ALIKE) + (other < _ALIKE)
            compared = accepted & ~np.isnan(name + other)
            neither, other_only, name_only, both = np.bincount(kinds[compared], minlength=4)
            is_common = both >= max(_LEAST_SHARE * accepted.sum(), _LEAST_PAIRS)
            if is_common and both * neither >= _ODDS_RATIO * (other_only + 1) * (name_only + 1):
                found |= kinds == 3
    return found


def _holds_names(pair: list[str]) -> bool:
    return any(map(_ANY_NAME.search, pair))


def _likeness(features: pa.Table, pair: list[str]) -> NDArray:
    return np.fmax(*(features[column_feature(pair, measure)] for measure in ("spelling", "within")))
