"""One record against an index in memory."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from benchmarks.invented import invent
from machop_pipeline import InputError, Lookup, match, score
from machop_pipeline.blocking import search_keys


@pytest.fixture(scope="module")
def firms(tmp_path_factory):
    tables = invent("firm", 900, seed=7, noise=0.3)
    frame, folder = tables.frames[0], tmp_path_factory.mktemp("firms")
    match(frame[:-40], out=folder, training={"context": False})
    return frame, dict(zip(frame.id, tables.entities[0], strict=True)), folder / "model"


def as_records(frame):
    return [row.dropna().to_dict() for _, row in frame.iterrows()]


@pytest.mark.parametrize("large", [False, True])
def test_new_records_find_their_duplicates(firms, monkeypatch, large):
    frame, entity, model = firms
    monkeypatch.setattr(search_keys, "LARGE", 0 if large else 10**9)
    lookup = Lookup(frame[:-40], model=model)

    with ThreadPoolExecutor(2) as pool:
        answers = list(pool.map(lookup.find, as_records(frame[-40:])))

    new, old = frame.id[-40:], frame.id[:-40]
    found = {(n, o) for n, a in zip(new, answers, strict=True) for o in a.id[a.match == 1]}
    true = {(n, o) for n in new for o in old if entity[n] == entity[o]}
    assert len(true) > 20 and 2 * len(found & true) / (len(found) + len(true)) > 0.9
    assert all(a.score.is_monotonic_decreasing and len(a) <= 10 for a in answers)


def test_a_record_scores_as_it_would_inside_the_table(firms):
    frame, _, model = firms
    answer = Lookup(frame[:-1], model=model).find(as_records(frame[-1:])[0])

    pairs = pd.DataFrame({"left_id": frame.id.iloc[-1], "right_id": answer.id})
    assert np.allclose(answer.score, score(frame, frame, pairs, model).score, atol=0.05)


def test_either_side_is_sought_in_the_other(shops, tmp_path):
    match(*shops, out=tmp_path / "out")
    lookup = Lookup(*shops, model=tmp_path / "out" / "model")
    record = {"Name": "Ombrosa dental care", "street": "156 Thaxwold Sq", "town": "Ebbuck"}

    assert lookup.find(record, 1)[["id", "match"]].values.tolist() == [["06", 1]]
    assert lookup.find(record, 1, side="right")[["id", "match"]].values.tolist() == [["006", 1]]
    assert lookup.find({"name": "qqqq"}).empty and lookup.find({}).empty
    with pytest.raises(InputError, match="no attribute 'adress'. Choose from: name, street"):
        lookup.find({"adress": "Quillon Road"})


def test_a_date_is_read_as_its_column_writes_them(tmp_path):
    born = ["03/04/1980", "04/03/1980", "25/12/1971", "31/01/1990"]
    people = pd.DataFrame({"id": list("abcd"), "name": "Ines Morrow", "born": born})
    match(people, out=tmp_path)

    answer = Lookup(people, model=tmp_path / "model").find({"name": "Ines Morrow", "born": born[0]})

    assert answer.id[0] == "a" and answer.score[0] > answer.score[1]


def test_a_related_model_ranks_by_meaning(tmp_path):
    jobs = pd.DataFrame({"id": ["doc", "law", "cook"], "text": ["Physician", "Attorney", "Chef"]})
    people = pd.DataFrame({"id": list("abc"), "text": ["Lawyer", "Programmer", "Medical Doctor"]})
    match(jobs, people, relation="related", out=tmp_path)
    lookup = Lookup(jobs, people, model=tmp_path / "model")

    assert lookup.find({"text": "Software Engineer"}).id[0] == "b"
    assert lookup.find({"text": "Baker"}, side="right").id[0] == "cook"


def test_a_row_of_a_nullable_frame_is_a_record_and_other_things_are_refused(firms):
    frame, _, model = firms
    lookup, record = Lookup(frame, model=model), as_records(frame[:1])[0]
    empty = frame.columns[-1]

    with_na = lookup.find(pd.Series(record | {empty: pd.NA}))

    assert with_na.equals(lookup.find(record | {empty: None}))
    with pytest.raises(InputError, match="is a str"):
        lookup.find("abc")
    with pytest.raises(InputError, match="count is -1"):
        lookup.find(record, count=-1)
