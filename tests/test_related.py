"""The relation `related`, with the real sentence encoder."""

import numpy as np
import pandas as pd
import pytest
from projects import rows_of

from machop_pipeline import InputError, explain, match, score
from machop_pipeline.matchers.neural.backbone import load_backbone
from machop_pipeline.processing.embeddings import spread_passages
from machop_pipeline.runtime.encoders import ENGLISH, MULTILINGUAL, SentenceEncoder, choose_encoder
from machop_pipeline.runtime.settings import task_settings

JOBS = {"doc": "Physician", "law": "Attorney", "cook": "Chef", "dev": "Software Engineer"}
PEOPLE = {"a": "Lawyer", "b": "Programmer", "c": "Medical Doctor", "d": "Cook", "e": "Sailor"}
BEST = {"doc": "c", "law": "a", "cook": "d", "dev": "b"}


def frame(texts):
    return pd.DataFrame({"id": list(texts), "text": list(texts.values())})


def best_of(matches):
    return matches.groupby("left_id")["right_id"].first().to_dict()


def test_partners_are_ranked_by_meaning_and_a_saved_model_agrees(tmp_path):
    left, right = frame(JOBS), frame(PEOPLE)
    match(left, right, out=tmp_path)
    result = match(left, right, relation="related", out=tmp_path)

    assert best_of(result.matches) == BEST
    assert len(rows_of(tmp_path / "matches.csv")) == len(JOBS) * len(PEOPLE)
    assert result.matches["score"].is_monotonic_decreasing
    assert result.clusters.empty and not (tmp_path / "clusters.csv").exists()
    again = score(left, right, result.matches, tmp_path / "model")
    assert np.allclose(again["score"], result.matches["score"], atol=1e-5)
    assert explain(left, right, "law", "a", tmp_path / "model").reasons[0].name == "Meaning"


def test_one_collection_lists_both_directions_and_never_a_record_itself():
    records = JOBS | PEOPLE
    matches = match(frame(records), relation="related").matches

    pairs = set(zip(matches["left_id"], matches["right_id"], strict=True))
    assert pairs == {(one, other) for one in records for other in records if one != other}
    assert best_of(matches).items() >= (BEST | {"c": "doc"}).items()


@pytest.mark.parametrize("right", [None, {"a": "Lawyer"}, {"a": "Lawyer", "b": None}])
def test_the_smallest_tasks_work(right, tmp_path):
    result = match(
        frame({"law": "Attorney"}), right and frame(right), None, "related", out=tmp_path
    )

    assert list(result.matches["right_id"]) == list(right or [])


def test_a_label_outranks_every_score():
    labels = pd.DataFrame({"left_id": ["doc", "doc"], "right_id": ["e", "c"], "label": [1, 0]})
    matches = match(frame(JOBS), frame(PEOPLE), labels, "related").matches

    assert matches.iloc[0].tolist() == ["doc", "e", 1.0]
    assert set(matches.query("left_id == 'doc'")["right_id"]) == set("abde")


def test_labels_teach_a_relation_that_is_not_likeness(tmp_path):
    towns = ["Varnholt", "Ostwick", "Ebbuck", "Tarnby", "Olmere", "Fenwick", "Hulby", "Astead"]
    needs = {"Broken pipe": "Plumber", "Toothache": "Lawyer", "Lawsuit": "Dentist"}
    left, right = (
        frame({f"{word}-{town}": f"{word} in {town}" for word in words for town in towns})
        for words in (needs, needs.values())
    )
    pairs = left.merge(right, how="cross")
    pairs = pd.DataFrame({"left_id": pairs["id_x"], "right_id": pairs["id_y"]})

    def wanted(pairs):
        need, trade = (pairs[end].str.split("-").str[0] for end in ("left_id", "right_id"))
        return (need.map(needs) == trade).astype(int)

    labels = pairs.assign(label=wanted(pairs)).sample(120, random_state=0)
    unseen = pairs.drop(labels.index)

    def precision(labels):
        ranked = match(left, right, labels, "related", out=tmp_path).matches.merge(unseen)
        assert np.allclose(
            score(left, right, ranked, tmp_path / "model").score, ranked.score, atol=1e-5
        )
        return wanted(ranked)[: wanted(unseen).sum()].mean()

    assert precision(None) < 0.6 and precision(labels) > 0.9


def test_one_large_collection_ranks_every_record_though_few_are_encoded():
    records = {f"x{n}": f"Sailor {n}" for n in range(30)} | {"l": "Tax lawyer", "L": "Lawyer"}
    related = {"all_pairs": 0, "max_encoded": 4}
    matches = match(frame(records), relation="related", related=related, blocking={"k": 2}).matches

    assert set(matches["left_id"]) == set(records) and best_of(matches)["l"] == "L"
    assert len(matches) <= 2 * 2 * len(records)
    assert task_settings(relation="related").blocking.k == 200


def test_the_end_of_a_long_document_counts():
    filler = "Our company values teamwork and offers a friendly place to work. " * 60
    left = frame({id: filler + f"We need a {title}. " * 15 for id, title in JOBS.items()})

    best_job = best_of(match(frame(PEOPLE), left, relation="related").matches)
    assert {job: person for person, job in best_job.items() if person != "e"} == BEST
    assert len(spread_passages(filler * 50, 4)) == len(spread_passages("漢字" * 5000, 4)) == 4


@pytest.mark.parametrize(
    ("text", "encoder"),
    [
        ("Senior nurse for the night shift", ENGLISH),
        ("Krankenpfleger für den Nachtdienst", MULTILINGUAL),
        ("Infirmier de nuit, expérience souhaitée", MULTILINGUAL),
        ("夜勤の看護師", MULTILINGUAL),
    ],
)
def test_text_in_another_language_on_either_side_gets_the_multilingual_encoder(text, encoder):
    assert choose_encoder([["Night nurse"], [text]]) == encoder


def test_a_cached_passage_needs_no_model(tmp_path):
    first = SentenceEncoder(ENGLISH, tmp_path, load_backbone).encode(["chef", "cook"])

    assert (SentenceEncoder(ENGLISH, tmp_path, None).encode(["cook"]) == first[1]).all()


def test_a_folder_without_an_encoder_is_named(tmp_path):
    with pytest.raises(InputError, match=tmp_path.name):
        match(frame(JOBS), relation="related", related={"encoder": str(tmp_path)})
