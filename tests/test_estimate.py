import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit

from machop_pipeline.runtime.records import Collection, Sides, find_pairs, pair_rows, pair_table
from machop_pipeline.runtime.settings import TaskSettings
from machop_pipeline.selection.audit import draw_audit
from machop_pipeline.selection.estimate import estimate_quality
from machop_pipeline.selection.queue import label_queue
from machop_pipeline.stages.advising import decide

SIZE = 6000
_rng = np.random.default_rng(0)
LOGITS = np.where(_rng.random(SIZE) < 0.15, 2.5, -6) + 2 * _rng.normal(size=SIZE)
TRUE = _rng.random(SIZE) < expit(LOGITS)


def decided(logits, labels=None):
    rows = np.arange(SIZE)
    accepted = logits > 0
    if labels is not None:
        accepted[np.asarray(labels["left"])] = np.asarray(labels["label"]) == 1
    return pair_table(rows, rows, score=expit(logits), accepted=accepted)


def answered(pairs, origin="audit", true=TRUE):
    return pair_table(
        *pair_rows(pairs),
        label=true[np.asarray(pairs["left"])].astype(np.int8),
        origin=pa.repeat(origin, len(pairs)),
        chance=pairs["chance"] if origin == "audit" else pa.nulls(len(pairs), pa.float64()),
    )


NONE = answered(pair_table([], []), "queue")


def same_model(seed, logits=LOGITS, count=200):
    decisions = decided(logits)
    return decisions, answered(draw_audit(decisions, NONE, 200, seed)[:count])


def overconfident_model(seed):
    return same_model(seed, 2 * LOGITS + 4)


def partly_answered(seed):
    return same_model(seed, count=40)


def only_the_high_scores_answered(seed):
    decisions = decided(LOGITS)
    drawn = draw_audit(decisions, NONE, 200, seed)
    return decisions, answered(drawn.sort_by([("score", "descending")])[:70])


def drawn_under_two_other_models(seed):
    noise = np.random.default_rng(1).normal(size=(2, SIZE))
    first = answered(draw_audit(decided(LOGITS + 3 * noise[0] + 2), NONE, 100, seed))
    second = answered(draw_audit(decided(LOGITS + noise[1] - 2), first, 100, seed))
    return decided(LOGITS), pa.concat_tables([first, second])


def queue_labelled_around_the_audit(seed):
    decisions, audit = same_model(seed)
    queue = answered(label_queue(decisions, audit, 0.5, 300), "queue")
    return decided(LOGITS, queue), pa.concat_tables([audit, queue])


@pytest.mark.parametrize(
    "trial",
    [
        same_model,
        overconfident_model,
        partly_answered,
        only_the_high_scores_answered,
        drawn_under_two_other_models,
        queue_labelled_around_the_audit,
    ],
)
def test_the_intervals_hold_the_true_values(trial):
    held, errors = [], []
    for seed in range(25):
        decisions, labels = trial(seed)
        accepted, estimate = np.asarray(decisions["accepted"]), estimate_quality(decisions, labels)
        truths = (accepted & TRUE).sum() / np.array([accepted.sum(), TRUE.sum()])
        pairs = list(zip((estimate.precision, estimate.recall), truths, strict=True))
        held.append([found.low <= truth <= found.high for found, truth in pairs])
        errors.append([found.value - truth for found, truth in pairs])

    assert np.mean(held, axis=0).min() >= 0.85
    assert np.abs(np.mean(errors, axis=0)).max() < 0.03


def test_a_pair_is_drawn_as_often_as_its_chance_says():
    decisions = decided(LOGITS)
    totals = [
        np.mean(1 / np.asarray(draw_audit(decisions, NONE, 200, seed)[:count]["chance"]))
        for seed in range(100)
        for count in (10, 200)
    ]

    assert np.mean(totals[::2]) == pytest.approx(SIZE, rel=0.1)
    assert np.mean(totals[1::2]) == pytest.approx(SIZE, rel=0.02)


def test_a_sample_with_no_error_still_leaves_room_for_some():
    decisions = decided(LOGITS)
    labels = answered(draw_audit(decisions, NONE, 60), true=LOGITS > 0)

    estimate = estimate_quality(decisions, labels)

    assert 0.8 < estimate.precision.low < 0.97
    assert 0.7 < estimate.recall.low < 0.97


@pytest.mark.parametrize("share", [0.1, 0.3])
def test_labels_overrule_scores_that_are_sure_and_wrong(share):
    decisions = decided(np.where(np.arange(SIZE) < 1000, 20.0, -20.0))
    true = np.random.default_rng(2).random(SIZE) < share

    estimate = estimate_quality(decisions, answered(draw_audit(decisions, NONE, 200), true=true))

    assert estimate.precision.value == pytest.approx(share, abs=0.1)
    assert estimate.recall.high < 0.3


def test_auditing_every_candidate_gives_the_exact_figures():
    decisions = decided(LOGITS)[:400]
    accepted, true = np.asarray(decisions["accepted"]), TRUE[:400]

    found = estimate_quality(decisions, answered(draw_audit(decisions, NONE, 1000))).precision

    assert found.low == found.high == round(true[accepted].mean(), 4) < 1


def test_only_enough_drawn_labels_give_an_estimate():
    decisions, labels = same_model(0)
    by_hand = labels.set_column(4, "chance", pa.nulls(len(labels), pa.float64()))

    assert estimate_quality(decisions, labels[:20]).labels == 20
    assert estimate_quality(decisions, labels[:19]) is None
    assert estimate_quality(decisions, by_hand) is None
    assert estimate_quality(decisions[:0], NONE) is None


def test_a_labelled_pair_is_never_drawn():
    decisions, labels = same_model(0)

    assert (find_pairs(draw_audit(decisions, labels, 200), labels) < 0).all()
    assert len(draw_audit(decisions[:0], NONE, 200)) == 0


@pytest.mark.parametrize(
    ("relation", "accepted"),
    [("same", [True, False, False, True]), ("related", [True, True, False, True])],
)
def test_decisions_honour_every_label_but_the_audits(relation, accepted):
    records = Collection("some", pa.array(list("abc")), pa.table({"name": list("xyz")}))
    scored = pair_table([0, 0, 1, 2], [0, 1, 1, 2], score=[0.9, 0.7, 0.2, 0.1])
    labels = pair_table([0, 1, 2], [0, 1, 2], label=[0, 1, 1], origin=["audit", "audit", "queue"])

    found = decide(Sides(records, records), scored, labels, 0.5, TaskSettings(relation=relation))

    assert found["accepted"].to_pylist() == accepted
