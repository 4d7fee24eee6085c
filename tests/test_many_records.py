"""What changes when a task is large, tried on small tasks with the limits lowered."""

import numpy as np
import pytest

from benchmarks import people
from benchmarks.measures import cluster_quality
from machop_pipeline import match
from machop_pipeline.blocking import search_keys, top_k
from machop_pipeline.matchers import screening, self_training
from machop_pipeline.matchers.trees import fit_trees, matrix
from machop_pipeline.processing.corpus import index_text
from machop_pipeline.reading.collections import read_collection
from machop_pipeline.runtime.records import Sides, pair_keys


@pytest.fixture(scope="module")
def town():
    return [table.to_pandas() for table in people.people(4000, seed=3)]


def f1(result, truth):
    return cluster_quality(result.clusters, truth)["f1"]


@pytest.mark.parametrize(
    "left_out", [[], ["full_name", "first_and_surname"], ["first_name", "surname", "birth_place"]]
)
def test_the_members_of_a_household_stay_apart(town, left_out):
    records, truth = town

    assert f1(match(records.drop(columns=left_out)), truth) > 95


def test_people_who_moved_stay_together(town):
    records, truth = town
    records = records[~truth.cluster.duplicated().to_numpy()].dropna().reset_index(drop=True)
    records = records.assign(street=records.postcode_fake + " " + records.birth_place)
    again = records.assign(id="again " + records.id)
    moved = np.arange(len(again)) % 3 == 0
    for column in ("postcode_fake", "street"):
        again.loc[moved, column] = again.loc[moved, column].to_numpy()[::-1]

    matches = match(records, again).matches

    assert (matches.right_id == "again " + matches.left_id).sum() > 0.98 * len(records)


def test_the_ways_of_a_large_task_find_the_same(town, monkeypatch):
    records, truth = town
    whole = match(records)
    monkeypatch.setattr(search_keys, "LARGE", 0)
    monkeypatch.setattr(top_k, "_THOROUGH_UP_TO", 100)
    monkeypatch.setattr(screening, "KEPT_WHOLE", 0)
    monkeypatch.setattr(self_training, "_JUDGED", 0)

    screened = match(records)

    assert len(screened._outcome.scored) < len(whole._outcome.scored) / 2
    assert f1(screened, truth) > f1(whole, truth) - 1.5


@pytest.mark.parametrize("single", [True, False])
def test_a_search_for_some_records_gives_their_pairs_alone(town, single):
    halves = [read_collection(part) for part in (town[0][:900], town[0][900:2000])]
    corpus = index_text(Sides(*halves[single:]))
    some = np.arange(len(corpus)) % 20 == 0

    found, every = top_k.top_k_pairs(corpus, 10, only=some), top_k.top_k_pairs(corpus, 10)

    assert np.logical_or(*(some[ends] for ends in corpus.records_of(found))).all()
    theirs = np.logical_or(*(some[ends] for ends in corpus.records_of(every)))
    theirs &= np.logical_and(*(corpus.is_original[ends] for ends in corpus.records_of(every)))
    close = every.filter(theirs & (np.asarray(every["similarity"]) > 0.5))
    assert len(close) and np.isin(pair_keys(close), pair_keys(found)).all()


def test_trees_give_what_lightgbm_gives():
    random = np.random.default_rng(0)
    features = {name: random.normal(size=3000).astype(np.float32) for name in ("a:", "b:", "c:")}
    labels = (features["a:"] * features["b:"] > features["c:"]).astype(float)
    features["a:"][::7] = np.nan
    trees = fit_trees(features, list(features), labels, np.ones(3000), rounds=30, num_leaves=40)
    stump = fit_trees(features, ["c:"], np.full(3000, 0.3), np.ones(3000), rounds=2)
    features["b:"][::5] = np.nan  # missing where training never saw it

    for model in (trees, stump):
        expected = model.booster.predict(matrix(features, model.names), raw_score=True)
        assert np.array_equal(model.logits(features), expected)
