import numpy as np
import pandas as pd
import pytest
from output_files import EXAMPLES, SHOP_MATCHES, frame_pairs, pairs

from machop_pipeline import InputError, match, score
from machop_pipeline.runtime.records import pair_table
from machop_pipeline.selection.queue import label_queue


def frame(path):
    return pd.read_csv(path, dtype=str)


def labels(*rows):
    return pd.DataFrame(rows, columns=["left_id", "right_id", "label"])


def test_paths_and_dataframes_give_the_same_matches(shops):
    result = match(*shops)

    assert list(result.matches) == ["left_id", "right_id", "score"]
    assert frame_pairs(result.matches) == SHOP_MATCHES
    assert result.matches.score.is_monotonic_decreasing
    pd.testing.assert_frame_equal(match(*map(frame, shops)).matches, result.matches)


def test_saved_files_hold_the_dataframes(shops, tmp_path):
    result = match(*shops)
    result.save(str(tmp_path / "new" / "out"))

    ids = dict.fromkeys(["id", "left_id", "right_id"], str)
    for name, expected in (("matches", result.matches), ("clusters", result.clusters)):
        saved = pd.read_csv(tmp_path / "new" / "out" / f"{name}.csv", dtype=ids)
        pd.testing.assert_frame_equal(saved, expected, check_dtype=False)


def test_one_collection_lists_each_pair_of_a_cluster_once(shops):
    third = frame(shops[0]).head(1).assign(id="x")
    result = match(pd.concat([*map(frame, shops), third]))

    found = sorted(sorted(pair) for pair in result.matches[["left_id", "right_id"]].to_numpy())
    assert found == sorted(map(sorted, SHOP_MATCHES | {("001", "x"), ("01", "x")}))
    assert set(result.clusters.side) == {"left"}


def test_labels_from_several_sources_are_final(shops):
    result = match(*shops, [labels(("001", "01", 0)), labels(("007", "08", 1))])

    assert frame_pairs(result.matches) == SHOP_MATCHES - {("001", "01")} | {("007", "08")}


def test_suggestions_are_unlabelled_and_can_come_back_as_labels(shops):
    first = match(*shops).suggest(5)
    first["label"] = [pair in SHOP_MATCHES for pair in first.iloc[:, :2].itertuples(index=False)]
    second = match(*shops, first).suggest(1000)

    assert list(first)[:2] == ["left_id", "right_id"]
    assert len(first) == 5
    assert len(second)
    assert not frame_pairs(first) & frame_pairs(second)


def test_queue_starts_at_the_cut_off_and_spreads_over_records():
    scored = pair_table(
        [0, 0, 0, 1, 2, 3], [4, 5, 6, 7, 8, 9], score=np.array([0.5, 0.51, 0.48, 0.7, 0.01, 0.5])
    )

    queue = label_queue(scored, pair_table([3], [9]), 0.5, 5)

    assert queue["right"].to_pylist() == [4, 5, 7, 8, 6]


def test_dropped_records_are_alone_in_clusters_and_score_zero(shops, tmp_path):
    left = pd.concat([frame(shops[0]), pd.DataFrame({"id": ["junk"], "name": ["win a prize"]})])
    spam = {"spam": {"phrases": ["win a prize"]}}

    clusters = match(left, shops[1], processors=spam, out=tmp_path / "out").clusters
    asked = pd.DataFrame({"left_id": ["junk", "001"], "right_id": ["01", "01"]})
    scored = score(left, shops[1], asked, tmp_path / "out" / "model")

    assert len(clusters) == 15
    assert not clusters.cluster.duplicated(keep=False)[clusters.id == "junk"].item()
    assert "win a prize" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert list(scored.match) == [0, 1]
    assert scored.score[0] == 0


@pytest.mark.parametrize("names", [("catalogue.csv", "listings.csv"), ("suppliers.csv",)])
def test_a_saved_model_scores_as_it_did_before_saving(names, tmp_path):
    files = [EXAMPLES / name for name in names]
    before = match(*files, blocking={"k": 4}, out=tmp_path).suggest(60)

    after = score(files[0], files[-1], before, tmp_path / "model")

    assert list(after) == ["left_id", "right_id", "score", "match"]
    pd.testing.assert_frame_equal(after.iloc[:, :3], before.iloc[:, :3])


def test_a_model_never_runs_a_function_on_its_own_word(shops, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tidy.py").write_text("def keep(record):\n    return record\n")
    processors = {"functions": ["tidy.py:keep"]}
    match(*shops, processors=processors, out="out")

    with pytest.raises(InputError, match="tidy.py:keep"):
        score(*shops, "out/matches.csv", "out/model")
    assert score(*shops, "out/matches.csv", "out/model", processors=processors).match.all()
    (tmp_path / "machop.yaml").write_text(
        "tasks: {shops: {left: left.csv, processors: {functions: ['tidy.py:keep']}}}"
    )
    assert frame_pairs(score(*shops, "out/matches.csv", "out/model")) == pairs(
        tmp_path / "out" / "matches.csv"
    )


def test_a_mistyped_setting_names_the_right_one(shops):
    with pytest.raises(InputError, match="'cardinality'"):
        match(*shops, cardinalty="one-to-one")
