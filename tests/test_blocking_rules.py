import itertools
import random
from pathlib import Path

import pyarrow as pa
import pytest

from machop_pipeline.blocking.audit import audit_blocking, upper_bound
from machop_pipeline.blocking.candidates import block, candidates_of
from machop_pipeline.processing.corpus import index_text
from machop_pipeline.reading.collections import read_collection
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.records import Sides, pair_table
from machop_pipeline.runtime.settings import TaskSettings


def sides_of(*tables):
    return Sides(*(read_collection(pa.table(table)) for table in tables))


def blocked_by(sides, root=Path(), **settings):
    return block(sides, index_text(sides), TaskSettings(blocking=settings), root)


def pairs_by(sides, rules, **settings):
    found = candidates_of(blocked_by(sides, rules=rules, **settings))
    return list(zip(found["left"].to_pylist(), found["right"].to_pylist(), strict=True))


def shops(seed):
    draw = random.Random(seed)
    words = ["ox", "bakery", "baker", "harbour", "north", "tyres"]
    return {
        "name": [" ".join(draw.sample(words, draw.randrange(4))) for _ in range(40)],
        "alias": [draw.choice(words) for _ in range(40)],
        "town": [draw.choice(["ash", "elm", ""]) for _ in range(40)],
    }


def by_definition(rule, one, other):
    ((kind, value),) = rule.items()
    if kind in ("union", "intersection"):
        return (any if kind == "union" else all)(by_definition(part, one, other) for part in value)
    names = value["attribute"]
    left, right = (names, names) if isinstance(names, str) else names.values()
    a, b = one[left] or "", other[right] or ""
    if kind == "keyword":
        shared = set(a.split()) & set(b.split()) - set(value.get("stop_words", []))
        return len(shared) >= value.get("min_shared", 1)
    a, b = a.replace(" ", ""), b.replace(" ", "")
    if kind == "exact" or not a or not b:
        return a == b != ""
    x, y = ({text[at : at + 3] for at in range(max(len(text) - 2, 1))} for text in (a, b))
    return len(x & y) / len(x | y) >= value.get("min_similarity", 0.5)


TOWN, ALIAS = {"exact": {"attribute": "town"}}, {"exact": {"attribute": "alias"}}
QGRAM, KEYWORD = {"qgram": {"attribute": "name"}}, {"keyword": {"attribute": "name"}}


@pytest.mark.parametrize("single", [True, False])
@pytest.mark.parametrize(
    "rule",
    [
        TOWN,
        QGRAM,
        {"qgram": {"attribute": "name", "min_similarity": 0.8}},
        {"keyword": {"attribute": "name", "min_shared": 2, "stop_words": ["north"]}},
        {"keyword": {"attribute": {"left": "name", "right": "alias"}}},
        {"intersection": [TOWN, ALIAS, KEYWORD]},
        {"union": [ALIAS, {"intersection": [TOWN, {"union": [QGRAM, KEYWORD]}]}]},
    ],
)
def test_rule_gives_exactly_the_pairs_of_its_definition(rule, single):
    sides = sides_of(shops(0)) if single else sides_of(shops(0), shops(1))
    every = itertools.product(enumerate(sides.left.records()), enumerate(sides.partner.records()))
    expected = {
        (min(i, j), max(i, j)) if single else (i, j)
        for (i, one), (j, other) in every
        if by_definition(rule, one, other) and not (single and i == j)
    }
    assert expected and pairs_by(sides, rule) == sorted(expected)


def test_pairs_say_which_blockers_found_them():
    left = {"name": ["Harbour Bakery", "Tyres"], "code": ["É-1", None]}
    right = {"title": ["Harbour Bakery", "Tyres", "Mill"], "ref": ["e1", None, "E 1"]}
    rules = ["top_k", {"exact": {"left": "code", "right": "ref"}}]
    found = candidates_of(blocked_by(sides_of(left, right), k=1, rules=rules)).to_pylist()
    blockers = {(row["left"], row["right"]): row["blockers"] for row in found}
    assert blockers[0, 0] == "top_k, exact(code/ref)" and blockers[1, 1] == "top_k"
    assert "exact(code/ref)" in blockers[0, 2]


def test_huge_rule_is_refused_alone_but_works_in_an_intersection():
    rows = range(300)
    sides = sides_of({"a": [f"a{n % 15}" for n in rows], "b": [f"b{n // 30}" for n in rows]})
    with pytest.raises(InputError, match=r"exact\(a\) would give 2,850 pairs"):
        pairs_by(sides, {"exact": "a"}, max_pairs=200)
    with pytest.raises(InputError, match="would give up to"):
        pairs_by(sides, {"qgram": "a"}, max_pairs=2000)
    both = {"intersection": [{"exact": "a"}, {"exact": "b"}]}
    assert len(pairs_by(sides, both, max_pairs=200)) == 150


def test_users_blocker_combines_with_the_rules(tmp_path):
    (tmp_path / "own.py").write_text(
        "def neighbours(left, right):\n    return zip(list(left)[1:], right)\n"
        "def wrong(left, right):\n    yield 'zz', '0'\n"
    )
    sides = sides_of({"town": ["Ash", "Ash", "Elm", "Elm"]})
    rules = {"intersection": [{"function": "own.py:neighbours"}, {"exact": "town"}]}
    assert pairs_by(sides, rules, root=tmp_path) == [(0, 1), (2, 3)]
    with pytest.raises(InputError, match="gave the id 'zz'"):
        pairs_by(sides, {"function": "own.py:wrong"}, root=tmp_path)


def test_unknown_attribute_lists_the_known_ones():
    with pytest.raises(InputError, match="no attribute 'city'. Choose from: name, alias, town"):
        pairs_by(sides_of(shops(0)), {"exact": "city"})


def audit(ranks, origin="outside", sides=None):
    rows, count = range(len(ranks)), len(ranks)
    in_cut = [rank is not None and rank <= 10 for rank in ranks]
    blocked = pair_table(rows, rows, rank=pa.array(ranks, pa.int32()), in_cut=in_cut)
    labels = pair_table(rows, rows, label=[1] * count, origin=[origin] * count)
    return audit_blocking(blocked.filter(blocked["rank"].is_valid()), labels, TaskSettings(), sides)


def test_audit_passes_while_the_bound_allows_the_recall():
    result = audit([1] * 26 + [None] * 4)
    assert (result.status, result.found, len(result.missed)) == ("pass", 26, 4)
    assert upper_bound(0, 30) == pytest.approx(1 - 0.05 ** (1 / 30))


def test_failed_audit_names_the_k_that_passes():
    result = audit([1] * 20 + [14] * 18 + [None] * 2)
    assert result.status == "fail" and "blocking.k: 14 would find 38" in result.message
    assert (result.recall_by_k[10], result.recall_by_k[14]) == (0.5, 0.95)


def test_failed_audit_names_a_rule_where_no_k_helps():
    table = {"town": ["Ash"] * 40, "code": [f"c{n}" for n in range(40)]}
    result = audit([None] * 40, sides=sides_of(table, table))
    assert result.status == "fail" and "'exact: code' would find 40" in result.message


def test_audit_only_warns_without_enough_outside_matches():
    assert audit([None] * 29).status == "warn"
    queued = audit([1] * 50, origin="queue")
    assert (queued.status, queued.total, queued.recall) == ("warn", 0, None)
