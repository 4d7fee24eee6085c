"""The corpus, top-k blocking and the pair features."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.invented import invent
from machop_pipeline.blocking.top_k import top_k_pairs
from machop_pipeline.matchers.features import pair_features
from machop_pipeline.processing.corpus import Corpus, index_text
from machop_pipeline.reading.collections import read_collection
from machop_pipeline.runtime.executor import Executor
from machop_pipeline.runtime.records import Sides, pair_rows, pair_table


def corpus_of(*tables):
    return index_text(Sides(*(read_collection(pd.DataFrame(table)) for table in tables)))


def compare(one, other):
    corpus = corpus_of({"name": [one]}, {"name": [other]})
    return pair_features(corpus, pair_table([0], [0])).to_pylist()[0]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Café Müller", "CAFE MULLER"),
        ("Straße 7", "strasse 07"),
        ("16GB card", "card, 16 GB"),
        ("1,500.50 kg", "1500.5kg"),
        ("ΚΗΠΟΥΡΌΣ", "Κηπουρός"),
        ("兽医护士", "兽医 护士"),
    ],
)
def test_other_spellings_give_the_same_words(one, other):
    assert compare(one, other)["words_cosine"] == pytest.approx(1)


def test_a_model_code_is_found_however_it_is_spaced_but_not_with_another_digit():
    assert compare("phone KX-TS500", "phone kx ts 500b")["core_codes_found_most"] == 1
    assert compare("phone KX-TS500", "phone KX-TS600")["core_codes_found_most"] == 0


def test_a_typo_is_forgiven_in_a_word_and_not_in_a_number():
    features = compare("Quillombre 12345", "Quilombre 12346")

    assert features["title_words_words_missing_most"] == 0
    assert features["title_words_numbers_missing_least"] == 1


def test_spelling_is_the_share_of_letters_in_common_and_in_order():
    assert compare("kitten", "sitting")["title_spelling"] == pytest.approx(2 * 4 / 13)


def test_features_do_not_depend_on_the_order_within_a_pair():
    corpus = corpus_of(invent("firm", 60).frames[0])
    left, right = np.triu_indices(60, 1)

    forward, backward = (
        pair_features(corpus, pair_table(*ends)).to_pandas().iloc[:, 2:]
        for ends in ((left, right), (right, left))
    )

    pd.testing.assert_frame_equal(forward, backward)


def test_columns_align_by_content_where_their_names_differ():
    corpus = corpus_of(
        {"shop": ["Harbour Bakery", "Northfield Tyres"], "town": ["Varnholt", "Ostwick"]},
        {"a": ["Ostwick", "Varnholt"], "b": ["Northfield Tyres Ltd", "Harbour Bakery"]},
    )

    assert sorted(corpus.column_names) == [["shop", "b"], ["town", "a"]]


def test_a_row_counter_is_no_evidence():
    frame = invent("firm", 30).frames[0].assign(row=range(30))

    assert ["row", "row"] not in corpus_of(frame, frame).column_names


def test_a_saved_corpus_gives_the_same_features(tmp_path):
    corpus, pairs = corpus_of(invent("person", 40).frames[0]), pair_table([0, 1], [5, 9])
    corpus.save(tmp_path)

    before, after = (pair_features(c, pairs).to_pandas() for c in (corpus, Corpus.load(tmp_path)))

    pd.testing.assert_frame_equal(before, after)


def test_top_k_keeps_a_match_whose_words_are_reordered():
    corpus = corpus_of(
        {"name": ["Harbour Street Bakery"]}, {"name": ["Street Tyres", "Bakery, Harbour Street"]}
    )
    found = top_k_pairs(corpus, 1)

    assert found.filter(found["in_cut"])["right"].to_pylist() == [1]


def test_top_k_widens_for_a_record_with_more_copies_than_k():
    found = top_k_pairs(
        corpus_of({"name": ["Harbour Bakery"]}, {"name": ["Harbour Bakery"] * 5}), 2
    )

    assert found["in_cut"].to_pylist() == [True] * 5


def test_top_k_finds_duplicates_once_each_on_any_number_of_threads():
    tables = invent("person", 3000)
    corpus, entities = corpus_of(tables.frames[0]), tables.entities[0]

    found = top_k_pairs(corpus, 10, Executor(1))

    assert found.equals(top_k_pairs(corpus, 10, Executor(4)))
    left, right = pair_rows(found.filter(found["in_cut"]))
    sizes = np.bincount(entities)
    assert (left < right).all() and len(set(zip(left, right, strict=True))) == len(left) < 30_000
    assert (entities[left] == entities[right]).sum() > 0.98 * (sizes * (sizes - 1) // 2).sum()
