import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from machop_pipeline.resolution.resolve import resolve
from machop_pipeline.runtime.records import Collection, Sides, pair_table


def records(count):
    ids = pa.array([str(number) for number in range(count)])
    return Collection("records", ids, pa.table({"name": ids}))


def table(pairs, column):
    ends = [[pair[end] for pair in pairs] for end in (0, 1)]
    return pair_table(*ends, **{column: np.array(list(pairs.values()), float)})


def resolved(scores, labels=None, *, single=False, size=8, cardinality="auto"):
    sides = Sides(records(size), None if single else records(size))
    return resolve(sides, table(scores, "score"), table(labels or {}, "label"), 0.5, cardinality)


def pairs(found):
    return set(zip(found["left"].to_pylist(), found["right"].to_pylist(), strict=True))


def test_one_bad_edge_does_not_join_two_groups():
    groups = {(0, 1): 0.99, (2, 3): 0.99}

    assert pairs(resolved(groups | {(1, 2): 0.95}, single=True).matches) == set(groups)


def test_one_bad_edge_does_not_chain_linked_pairs():
    found = resolved({(0, 0): 0.99, (1, 1): 0.99, (0, 1): 0.9}, cardinality="many-to-many")

    assert pairs(found.matches) == {(0, 0), (1, 1)}


def test_a_record_that_most_of_a_cluster_rejects_stays_out():
    group = {(0, 1): 0.99, (0, 2): 0.99, (1, 2): 0.99}
    found = resolved(group | {(0, 3): 0.8, (1, 3): 0.01, (2, 3): 0.01}, single=True)

    assert pairs(found.matches) == set(group)


def test_a_cluster_lists_the_pairs_that_blocking_left_out():
    found = resolved({(0, 1): 0.9, (1, 2): 0.8}, single=True).matches.to_pylist()

    assert [(row["left"], row["right"]) for row in found] == [(0, 1), (0, 2), (1, 2)]
    assert found[1]["score"] == pytest.approx(0.85)


@pytest.mark.parametrize(
    ("cardinality", "expected"),
    [
        ("one-to-one", {(0, 0), (2, 2)}),
        ("one-to-many", {(0, 0), (0, 1), (2, 2)}),
        ("many-to-one", {(0, 0), (2, 2), (3, 2)}),
        ("many-to-many", {(0, 0), (0, 1), (2, 2), (3, 2)}),
    ],
)
def test_cardinality_keeps_the_best_partners(cardinality, expected):
    scores = {(0, 0): 0.9, (0, 1): 0.8, (2, 2): 0.9, (3, 2): 0.7}

    assert pairs(resolved(scores, cardinality=cardinality).matches) == expected


@pytest.mark.parametrize(("second", "inferred"), [(0.6, "one-to-one"), (0.95, "one-to-many")])
def test_only_sure_second_partners_mean_one_to_many(second, inferred):
    assert resolved({(0, 0): 0.99, (0, 1): second, (2, 2): 0.99}).cardinality == inferred


def test_a_chain_of_labels_that_contradicts_another_is_named():
    found = resolved({}, {(0, 1): 1, (1, 2): 1, (0, 2): 0}, single=True)

    assert pairs(found.contradictions) == {(0, 2)}
    assert pairs(found.matches) == {(0, 1), (1, 2)}


PAIRS = st.tuples(st.integers(0, 7), st.integers(0, 7)).filter(lambda pair: pair[0] < pair[1])


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    st.dictionaries(PAIRS, st.floats(0, 1)),
    st.dictionaries(PAIRS, st.integers(0, 1), max_size=6),
    st.booleans(),
    st.sampled_from(["auto", "one-to-one", "many-to-many"]),
)
def test_labels_are_final_and_clusters_partition_the_records(scores, labels, single, cardinality):
    found = resolved(scores, labels, single=single, cardinality=cardinality)

    cluster = {(r["side"], int(r["id"])): r["cluster"] for r in found.clusters.to_pylist()}
    assert len(cluster) == len(found.clusters) == (8 if single else 16)
    for (left, right), label in labels.items():
        together = cluster["left", left] == cluster["left" if single else "right", right]
        assert ((left, right) in pairs(found.matches)) == label
        assert together == (label or (left, right) in pairs(found.contradictions))
    if sum(labels.values()) < 2:
        assert not len(found.contradictions)
