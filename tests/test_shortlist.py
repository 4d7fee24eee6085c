"""A collection that dwarfs the other, and two that are both large."""

import itertools

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from machop_pipeline import match, score
from machop_pipeline.blocking.dense_search import exactly, through_index
from machop_pipeline.blocking.spaces import Space, Targets, discounts_for, top, unit_rows
from machop_pipeline.processing import shingles
from machop_pipeline.processing.cleaning import clean_table
from machop_pipeline.processing.embeddings import unit
from machop_pipeline.processing.near_duplicates import find_originals
from machop_pipeline.processing.spam import spam_reasons
from machop_pipeline.reading.collections import read_collection
from machop_pipeline.runtime.executor import LOCAL, Executor
from machop_pipeline.runtime.records import Collection, Sides
from machop_pipeline.runtime.settings import NearDuplicateSettings, SpamSettings, task_settings
from machop_pipeline.stages.preparing import shortlist_size

TRADES = ["Attorney", "Physician", "Sailor", "Baker", "Pilot", "Farmer", "Welder", "Painter"]
TOWNS = ["Leeds", "Boston", "Dublin", "Sydney"]
POSTINGS = pd.DataFrame(
    [(f"{t}-{n}", t, f"{t} wanted in {n}") for t, n in itertools.product(TRADES, TOWNS)],
    columns=["id", "title", "text"],
)
PEOPLE = pd.DataFrame({"id": ["law", "doc"], "title": ["Lawyer", "Doctor"]})
SETTINGS = {"relation": "related", "related": {"max_encoded": 8}}


def trades_of(ids):
    return {id.split("-")[0] for id in ids}


@pytest.fixture(scope="module")
def shortlisted(tmp_path_factory):
    out = tmp_path_factory.mktemp("shortlisted")
    return match(POSTINGS, PEOPLE, out=out, **SETTINGS), out / "model"


def test_the_shortlist_goes_by_meaning_on_either_side_whatever_the_shards(shortlisted, monkeypatch):
    matches = shortlisted[0].matches
    monkeypatch.setattr(shingles, "_MOST_TEXTS_A_SHARD", 11)
    turned = match(PEOPLE, POSTINGS, **SETTINGS).matches

    assert trades_of(matches["left_id"]) == {"Attorney", "Physician"} and len(matches) == 16
    assert trades_of(matches.query("right_id == 'law'")["left_id"][:4]) == {"Attorney"}
    assert list(turned["right_id"]) == list(matches["left_id"])


def test_a_pair_outside_the_shortlist_scores_by_its_meaning_and_moves_no_other(shortlisted):
    result, model = shortlisted
    twin = POSTINGS[:1].assign(id="twin", text=POSTINGS["text"][0] + "!")
    postings = pd.concat([POSTINGS, twin])
    inside = match(postings, PEOPLE, **SETTINGS).matches
    every = postings[["id"]].merge(PEOPLE[["id"]], how="cross")
    every = score(postings, PEOPLE, every.set_axis(["left_id", "right_id"], axis=1), model)
    for_lawyer = every.query("right_id == 'law'").sort_values("score", ascending=False)
    one = for_lawyer.query("left_id == 'Pilot-Leeds'")

    assert inside["left_id"].nunique() == 8
    assert trades_of(for_lawyer["left_id"][:5]) == {"Attorney", "twin"}
    both = inside.merge(every, on=["left_id", "right_id"])
    assert np.allclose(both["score_x"], both["score_y"], atol=1e-5)
    assert np.allclose(score(postings, PEOPLE, one, model)["score"], one["score"], atol=1e-5)
    assert result.explain("Pilot-Leeds", "law").reasons


def test_labels_outside_the_shortlist_train_and_the_assets_agree(project):
    POSTINGS.to_csv("postings.csv", index=False)
    PEOPLE.to_csv("people.csv", index=False)
    labels = [(f"{t}-{n}", "law", int(t == "Pilot")) for t in TRADES[3:5] for n in TOWNS]
    project.write_labels("labels.csv", *labels)
    task = {"left": "postings.csv", "right": "people.csv", "labels": "labels.csv", **SETTINGS}
    project.configure(hiring=task)
    project.run()
    matches = match(**task).matches

    pd.testing.assert_frame_equal(matches, pd.read_csv("out/hiring/matches.csv"), atol=1e-4)
    assert trades_of(matches["left_id"][:4]) == {"Pilot"}
    assert project.status("hiring")["counts"]["record_embeddings"]["encoded"] == 10


def test_matches_lost_to_the_shortlist_name_its_setting(caplog):
    pairs = POSTINGS[["id"]].merge(PEOPLE[["id"]], how="cross")
    match(
        POSTINGS,
        PEOPLE,
        pairs.set_axis(["left_id", "right_id"], axis=1).assign(label=1),
        **SETTINGS,
    )

    assert "48 of the missed pairs have a record outside the shortlist" in caplog.text


@pytest.mark.parametrize(
    ("many", "letters", "few", "settings", "least", "most"),
    [
        (400_000, 2500, 700, {}, 5000, 10_000),
        (400_000, 2500, 4000, {}, 25_000, 50_000),
        (400_000, 30, 700, {}, 50_000, 50_000),
        (400_000, 2500, 700, {"related": {"max_encoded": 90_000}}, 90_000, 90_000),
        (40_000, 30, 700, {}, 0, 0),
        (10_000, 2500, 700, {}, 0, 0),
        (40_000, 2500, 10, {}, 0, 0),
        (400_000, 2500, 100_000, {}, 0, 0),
        (400_000, 2500, 700, {"blocking": {"rules": {"exact": "text"}}}, 0, 0),
    ],
)
def test_the_shortlist_is_sized_by_the_other_side_and_the_cost_of_encoding(
    many, letters, few, settings, least, most
):
    def records(count):
        chunk = pa.repeat("x" * letters, min(count, 1000))
        texts = pa.chunked_array([chunk] * (count // len(chunk)))
        return Collection("records", pa.nulls(len(texts)), pa.table({"text": texts}))

    task = task_settings(relation="related", **settings)
    assert least <= (shortlist_size(Sides(records(many), records(few)), task) or 0) <= most


@pytest.fixture(scope="module")
def space():
    """3,000 records about 150 subjects of unequal size, with common terms and rare ones."""
    chance = np.random.default_rng(0)
    subjects = (150 * chance.random(3000) ** 2).astype(int)
    meanings = chance.normal(size=(150, 48))[subjects] + chance.normal(size=(3000, 48))
    own = 10 + subjects[:, None] * 12 + chance.integers(12, size=(3000, 5))
    terms = np.hstack([own, chance.integers(10, size=(3000, 3))])
    held = np.ones(terms.size, np.float32), (np.indices(terms.shape)[0].ravel(), terms.ravel())
    return Space.blend(unit_rows(sparse.csr_array(held)), unit(meanings.astype(np.float32)))


def test_blocks_and_single_pairs_equal_the_plain_product(space):
    some = space[np.arange(200)]
    plain = (some.terms @ some.terms.T).toarray() + some.meanings @ some.meanings.T
    a, b = np.indices(plain.shape).reshape(2, -1)

    assert np.allclose(Targets(some).similarity_of(some), plain, atol=1e-5)
    assert np.allclose(some.paired(a, b), plain.ravel(), atol=1e-5)


def test_the_index_finds_the_exact_neighbours_whatever_the_threads(space):
    records = np.arange(len(space))

    def work(block):
        discounts = discounts_for(block.similarity, block.stands_for)
        return np.column_stack([block.columns[top(block.similarity, 5)], discounts])

    exact = exactly(space, records, records, work, LOCAL)
    one, three = (through_index(space, records, records, work, Executor(n), 500) for n in (1, 3))

    assert (one == three).all()
    assert (one[:, :5, None] == exact[:, None, :5]).any(axis=1).mean() > 0.9
    assert np.abs(one[:, 5] - exact[:, 5]).mean() < 0.005


def test_spam_and_near_duplicates_are_found_across_shards_and_past_a_text_s_start(monkeypatch):
    monkeypatch.setattr(shingles, "_MOST_TEXTS_A_SHARD", 2)
    long, link = " ".join(f"w{n}x" for n in range(200)), "https://example.com/" + "a" * 90
    texts = pa.array([long, link, "a" * 90 + "@example.com", f"{link} nurse", f"{long} today"])

    assert list(np.flatnonzero(spam_reasons(texts, SpamSettings()).is_valid())) == [1, 2]
    assert list(find_originals(texts, NearDuplicateSettings())) == [-1, -1, -1, -1, 0]


def test_long_text_is_read_and_cleaned_as_short_text_is(tmp_path, monkeypatch):
    monkeypatch.setattr(shingles, "_MOST_TEXTS_A_SHARD", 2)
    tail = " more" * 1000
    file = tmp_path / "long.csv"
    file.write_text(f'id,text\n1,"<p>Café  🙂</p>\n""x""{tail}"\n2,N/A\n3,\n4,a&amp;b', "utf-8-sig")
    cleaned = clean_table(read_collection(file).attributes)[0]["text"].to_pylist()

    assert cleaned == [f'Café 🙂\n"x"{tail}', None, None, "a&b"]
