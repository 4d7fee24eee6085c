"""The light matcher, on invented tables that the prior was not trained on."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.invented import invent
from benchmarks.measures import cluster_quality, pair_quality
from machop_pipeline import match, score
from machop_pipeline.matchers.prior import Prior
from machop_pipeline.matchers.quality import best_cut_off

IDS = ["left_id", "right_id"]


def two_tables(kind="firm", noise=0.3, size=1200):
    tables = invent(kind, size, seed=99, noise=noise)
    frame = tables.frames[0].assign(entity=tables.entities[0])
    copy = frame.groupby("entity").cumcount()
    left, right = frame[copy == 0], frame[copy == 1]
    gold = left.merge(right, on="entity")[["id_x", "id_y"]].set_axis(IDS, axis=1)
    return left.drop(columns="entity"), right.drop(columns="entity"), gold


def answered(pairs, gold):
    labelled = pairs.merge(gold.assign(label=1), how="left")
    return labelled.fillna({"label": 0}).astype({"label": int})


def f1(result, gold):
    return pair_quality(result.matches, gold)["f1"]


def test_it_links_and_infers_one_to_one_with_no_labels():
    left, right, gold = two_tables()

    result = match(left, right)

    assert f1(result, gold) > 95
    assert result.matches.left_id.is_unique and result.matches.right_id.is_unique


def test_large_tables_of_unrelated_firms_give_almost_no_match():
    tables = invent("firm", 6000, seed=99)
    _, firsts = np.unique(tables.entities[0], return_index=True)
    # A firm may share a name or an address with those invented just before it.
    firms = tables.frames[0].iloc[firsts[::4]]

    assert len(match(firms[::2], firms[1::2]).matches) < 3


def test_long_unrelated_descriptions_do_not_hide_the_matches():
    left, right, gold = two_tables()
    rng, words = np.random.default_rng(0), " ".join(invent("firm", 500, 7).frames[0].name).split()
    left, right = (
        side.assign(about=[" ".join(rng.choice(words, 80)) for _ in side.id])
        for side in (left, right)
    )

    assert f1(match(left, right), gold) > 93


def test_labels_teach_a_word_that_decides():
    left, right, _ = two_tables()
    gold = pd.DataFrame({"left_id": left.id, "right_id": left.id})[::2]
    kinds = np.where(left.id.isin(gold.left_id), " branch", " closed")
    right = left[["id"]].assign(name=left.name + " " + left.street + kinds)
    left = left[["id"]].assign(name=left.name + " " + left.street)
    labels = answered(pd.DataFrame({"left_id": left.id, "right_id": left.id})[:120], gold)

    assert f1(match(left, right), gold) < 75
    assert f1(match(left, right, labels), gold) > 90


def test_suggested_labels_improve_a_hard_task():
    left, right, gold = two_tables("person", noise=1.2)
    first = match(left, right)

    second = match(left, right, answered(first.suggest(100), gold))

    assert f1(second, gold) > f1(first, gold) + 1


def test_known_matches_with_only_obvious_non_matches_do_no_harm():
    left, right, gold = two_tables("person", noise=0.6)
    obvious = pd.DataFrame({"left_id": left.id[:80].values, "right_id": right.id[-80:].values})
    labels = answered(pd.concat([gold[:80], obvious]), gold)

    assert f1(match(left, right, labels), gold) > f1(match(left, right), gold) - 1


def test_a_saved_model_scores_as_it_did_whatever_else_is_asked(tmp_path):
    left, right, gold = two_tables("person", noise=0.8)
    labels = answered(match(left, right).suggest(60), gold)
    found = match(left, right, labels, out=tmp_path).matches.query("score < 1")

    for asked in (found, found[::7]):
        scored = score(left, right, asked[IDS], tmp_path / "model")
        assert scored.score.tolist() == pytest.approx(asked.score.tolist(), abs=2e-4)


def test_row_and_column_order_change_nothing():
    left, right, _ = two_tables(noise=0.8)

    shuffled = (side.sample(frac=1, random_state=1).iloc[:, ::-1] for side in (left, right))

    pd.testing.assert_frame_equal(match(left, right).matches, match(*shuffled).matches)


@pytest.mark.parametrize("copies", [2, 3, 60])
def test_a_table_of_nothing_but_copies_is_one_cluster(copies):
    result = match(pd.DataFrame({"name": ["Harbour Street Bakery"] * copies, "town": "Varnholt"}))

    assert result.clusters.cluster.nunique() == 1


@pytest.mark.parametrize(("other", "count"), [("HARBOUR BAKERY", 1), ("Zinc Mill", 0), ("兽医", 0)])
def test_one_record_against_one(other, count):
    tables = (pd.DataFrame({"name": [name]}) for name in ("Harbour Bakery", other))

    assert len(match(*tables).matches) == count


def test_a_few_names_that_differ_by_a_number_stay_apart():
    names = [f"Storage unit {number}" for number in (201, 202, 203, 204, 205, 206, 203)]

    found = match(pd.DataFrame({"name": names, "town": "Varnholt"})).matches

    assert found[IDS].values.tolist() == [["2", "6"]]


@pytest.mark.parametrize("loads", [2, 15])
def test_exact_copies_do_not_hide_the_less_exact_duplicates(loads):
    tables = invent("contact", 400, seed=99, noise=0.5)
    once = tables.frames[0]
    gold = pd.DataFrame({"id": once.id, "cluster": tables.entities[0]})
    copies = [once.assign(id=once.id + f"-{number}") for number in range(1, loads)]

    alone, copied = (match(t).clusters for t in (once, pd.concat([once, *copies])))

    assert copied.groupby(copied.id.str.split("-").str[0]).cluster.nunique().max() == 1
    assert cluster_quality(copied, gold)["f1"] > cluster_quality(alone, gold)["f1"] - 2


def test_matches_between_copies_do_not_count_as_missed_by_blocking(caplog):
    tables = invent("firm", 200, seed=99)
    once = tables.frames[0].assign(entity=tables.entities[0])
    table = pd.concat([once.assign(id=once.id + f"-{number}") for number in range(8)])
    pairs = table.merge(table, on="entity").query("id_x < id_y").sample(100, random_state=0)
    labels = pairs[["id_x", "id_y"]].set_axis(IDS, axis=1).assign(label=1)

    match(table.drop(columns="entity"), labels=labels)

    assert "blocking_recall" not in caplog.text


def test_empty_records_match_nothing(tmp_path):
    table = pd.DataFrame({"id": list("abcd"), "name": ["Harbour Bakery", "Zinc Mill", "", ""]})

    assert not len(match(table, out=tmp_path).matches)
    asked = pd.DataFrame({"left_id": ["a", "c"], "right_id": ["c", "d"]})
    assert score(table, table, asked, tmp_path / "model")["match"].tolist() == [0, 0]


def test_the_cut_off_is_half_the_best_expected_f1():
    assert best_cut_off(np.array([0.9, 0.9, 0.2])) == pytest.approx(0.45)


def test_the_shipped_prior_names_its_sources_and_none_limits_reuse():
    sources = Prior.load().sources

    assert "abt-buy" in sources
    assert not {"rjdb", "rel-text", "rel-heter", "semi-homo"} & set(sources)
