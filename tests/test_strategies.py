import typing

import numpy as np
import pytest

from machop_pipeline.runtime.records import pair_table
from machop_pipeline.runtime.settings import TaskSettings
from machop_pipeline.selection.advice import disagreements
from machop_pipeline.selection.progress import measure_progress
from machop_pipeline.selection.queue import DEFAULT_STRATEGY, label_queue
from machop_pipeline.selection.strategies import BY_TRANSFORMER, STRATEGIES


class Known:
    """A transformer's answers, given by each pair's left row."""

    def __init__(self, points=None, passes=None):
        self.points, self.passes = np.array(points, float), np.array(passes, float)

    def embeddings(self, pairs):
        return self.points[np.asarray(pairs["left"])]

    def dropout_scores(self, pairs):
        return self.passes[:, np.asarray(pairs["left"])]


def chosen(strategy, scores, count, probe=None, labelled=(), threshold=0.5):
    rows = np.arange(len(scores))
    scored, labels = pair_table(rows, rows, score=scores), pair_table(labelled, labelled)
    queue = label_queue(scored, labels, threshold, count, strategy=strategy, probe=probe)
    return queue["left"].to_pylist()


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("alike", [False, True])
@pytest.mark.parametrize("count", [0, 1, 20, 57, 500])
def test_every_strategy_gives_different_unlabelled_pairs_repeatably(strategy, alike, count):
    rng = np.random.default_rng(0)
    scores, points, passes = (rng.random(s) * (not alike) for s in (60, (60, 4), (5, 60)))
    given = strategy, scores, count, Known(points, passes), [3, 4, 5]

    picks = chosen(*given)

    assert len(picks) == len(set(picks) - {3, 4, 5}) == min(count, 57)
    assert picks == chosen(*given)


def test_the_settings_offer_every_strategy():
    field = TaskSettings.model_fields["strategy"]

    assert set(typing.get_args(field.annotation)) == set(STRATEGIES)
    assert field.default == DEFAULT_STRATEGY


def test_least_confidence_looks_at_the_cut_off_and_entropy_at_one_half():
    scores = [0.01, 0.5, 0.88, 0.999]

    assert chosen("least-confidence", scores, 2, threshold=0.9) == [2, 1]
    assert chosen("entropy", scores, 2, threshold=0.9) == [1, 2]


def test_random_reaches_the_pairs_that_the_matcher_is_sure_of():
    picks = chosen("random", np.linspace(0.5, 0, 10_000), 300)

    assert 4000 < np.mean(picks) < 6000


def test_usde_prefers_a_doubtful_mean_and_bald_passes_that_disagree():
    probe = Known(passes=[[0.01, 0.5, 0.99], [0.01, 0.5, 0.3]])

    assert chosen("usde", [0.5] * 3, 1, probe) == [1]
    assert chosen("bald", [0.5] * 3, 1, probe) == [2]


def test_k_centers_goes_furthest_from_what_is_labelled():
    probe = Known(points=[[0], [1], [5], [9], [10]])

    assert chosen("k-centers", [0.5] * 5, 2, probe, labelled=[0]) == [4, 2]
    assert chosen("k-centers", [0.5] * 5, 2, probe, labelled=[4]) == [0, 2]


def test_k_means_takes_the_middle_of_each_cluster_largest_first():
    probe = Known(points=[[0], [1], [2], [100], [101], [102], [103], [104]])

    assert chosen("k-means", [0.5] * 8, 2, probe) == [5, 1]


def test_core_set_covers_the_crowds_where_k_centers_chases_an_outlier():
    points = np.concatenate([np.linspace(0, 1, 50), np.linspace(20, 21, 50), [100]])[:, None]
    given = [0.5] * 101, 2, Known(points=points)

    assert 100 in chosen("k-centers", *given)
    assert sorted(row // 50 for row in chosen("core-set", *given)) == [0, 1]


@pytest.mark.parametrize("strategy", BY_TRANSFORMER)
def test_with_no_transformer_the_default_strategy_stands_in_and_says_so(strategy, caplog):
    assert chosen(strategy, [0.01, 0.6, 0.45], 2) == [2, 1]
    assert f"{strategy} needs a trained transformer" in caplog.text


def test_disagreements_are_the_contradicted_labels_worst_first():
    rows, origins = [0, 1, 2, 3, 4], ["audit", "queue", "outside", "queue", "queue"]
    held_out = pair_table(rows, rows, score=[0.7, 0.99, 0.02, 0.1, 0.999])
    labels = pair_table(rows[::-1], rows[::-1], label=[0, 0, 1, 1, 0], origin=origins)

    assert disagreements(held_out, labels, 0.5)["left"].to_pylist() == [2, 0]


@pytest.mark.parametrize(
    ("matches", "moved", "labels", "settled"),
    [(1000, 3, 200, True), (1000, 30, 200, False), (1000, 0, 50, False), (0, 0, 200, False)],
)
def test_labels_have_stopped_helping_once_they_hardly_move_the_matches(
    matches, moved, labels, settled
):
    rows = np.arange(matches)
    before, after = pair_table(rows, rows), pair_table(rows + moved, rows + moved)

    progress = measure_progress(before, after, 50, labels)

    assert (progress.settled, progress.changed) == (settled, moved / 1000)
    assert ("stopped" in progress.message) == settled
