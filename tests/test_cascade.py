from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import expit

from machop_pipeline.cascade.fusion import fuse, held_out_fused, is_better
from machop_pipeline.cascade.matcher import Matcher
from machop_pipeline.cascade.training import settings_for, train_matcher
from machop_pipeline.matchers.features import pair_features
from machop_pipeline.matchers.light_training import train_light
from machop_pipeline.matchers.neural.settings import preset
from machop_pipeline.matchers.prior import Prior
from machop_pipeline.processing.corpus import index_text
from machop_pipeline.reading.collections import read_collection
from machop_pipeline.runtime.device import AUTO, fast_cpu_precisions
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.records import Sides, pair_table
from machop_pipeline.runtime.settings import TrainingSettings

TINY = preset(layers=1, epochs=2, batch_size=8, learning_rate=3e-4)
COUNT = 120
ROWS = np.arange(COUNT)
LABELS = ROWS % 2
TRAINING_SET = pair_table(
    ROWS,
    ROWS,
    label=LABELS.astype(np.int8),
    origin=["outside"] * COUNT,
    split=np.where(ROWS % 3, "train", "valid"),
)


def sides_with(words):
    return Sides(
        read_collection(pd.DataFrame({"name": ["lamp"] * COUNT})),
        read_collection(pd.DataFrame({"name": words})),
    )


TELLING = sides_with(np.where(LABELS, "lamp", "desk"))
SILENT = sides_with(["lamp"] * COUNT)


@pytest.fixture(scope="module")
def light():
    """A light matcher that was unsure of every labelled pair, and counts 1,000 labels."""
    corpus = index_text(TELLING)
    features = pair_features(corpus, TRAINING_SET)
    asked = TRAINING_SET.drop_columns("origin").append_column("origin", [["queue"] * COUNT])
    trained = train_light(corpus, features, asked, TrainingSettings(), Prior.load(None))
    assert len(trained.held_out) == COUNT
    unsure = pair_table(ROWS, ROWS, pair_logit=np.zeros(COUNT), logit=np.zeros(COUNT))
    return with_labels(replace(trained, held_out=unsure, threshold=0.5), 1000)


def with_labels(light, count, matches=60):
    return replace(light, summary=light.summary | {"labels": count, "matches": matches})


def train(kind, light, records=TELLING, training_set=TRAINING_SET, settings=TINY, **options):
    return train_matcher(kind, light, records, training_set, settings, **options)


@pytest.fixture(scope="module")
def cascade(light):
    return train("auto", light)


SCORED = pair_table([0, 1, 2, 3], [0, 1, 2, 3], score=[0.5, 0.5, 0.99, 0.01])


def test_the_cascade_rescores_only_the_unsure_pairs(cascade):
    rescored = cascade.rescore(SCORED, TELLING).to_pydict()

    assert cascade.kind == cascade.summary["matcher"] == "cascade"
    assert cascade.summary["validation_f1"] > cascade.summary["light_validation_f1"]
    assert rescored["rescored"] == [True, True, False, False]
    assert rescored["score"][0] < 0.2 < 0.8 < rescored["score"][1]
    assert rescored["score"][2:] == [0.99, 0.01]


def test_a_kept_transformer_takes_the_fast_precision_that_validates(cascade):
    fastest = [*fast_cpu_precisions(), "fp32"][0] if AUTO.resolved().kind == "cpu" else "fp32"

    assert cascade.transformer.cpu_precision == fastest


def test_a_limit_keeps_the_least_sure_pairs_whichever_are_asked_for(cascade, tmp_path):
    scored = pair_table(ROWS[:5], ROWS[:5], score=[0.8, 0.45, 0.3, 0.6, 0.99])

    cascade.rescoring_at_most(2, scored).save(tmp_path)
    limited = Matcher.load(tmp_path)

    assert limited.rescore(scored, TELLING)["rescored"].to_pylist() == [0, 1, 0, 1, 0]
    assert limited.rescore(scored[:1], TELLING)["score"].to_pylist() == [0.8]
    assert "unsure of 4 pairs" in limited.summary["note"]
    assert cascade.rescoring_at_most(4, scored) is cascade


def test_a_saved_cascade_scores_the_same(cascade, tmp_path):
    cascade.save(tmp_path)

    loaded = Matcher.load(tmp_path)

    assert loaded.rescore(SCORED, TELLING) == cascade.rescore(SCORED, TELLING)
    assert (loaded.attempt, loaded.summary) == (cascade.attempt, cascade.summary)


def test_a_transformer_that_adds_nothing_is_dropped_and_not_tried_again_at_once(light, caplog):
    epochs = []

    first = train("cascade", light, SILENT)
    second = train("auto", with_labels(light, 1500), previous=first, on_epoch=epochs.append)

    assert (first.kind, first.transformer, second.kind, epochs) == ("light", None, "light", [])
    assert "did not validate better" in caplog.text


def test_the_cheaper_default_cuts_no_backbone_that_the_user_chose():
    assert settings_for("auto").layers == 3
    assert settings_for("auto", backbone="mine").layers == settings_for("sequenced").layers == 0
    assert settings_for("cascade", "paper") == preset("paper")


def test_auto_is_light_below_a_thousand_labels(light):
    assert train("auto", with_labels(light, 999)).kind == "light"


def test_auto_retrains_when_labels_double_or_settings_change(light, cascade):
    def reused(count, previous=cascade, **options):
        matcher = train("auto", with_labels(light, count), previous=previous, **options)
        return matcher.transformer is cascade.transformer

    between = train("auto", with_labels(light, 1999), previous=cascade)

    assert between.transformer is cascade.transformer
    assert not reused(2000, between)
    assert not reused(1000, settings=replace(TINY, epochs=1))


@pytest.mark.parametrize("kind", ["sequenced", "siamese"])
def test_a_transformer_by_name_scores_every_pair(kind, light):
    matcher = train(kind, light)

    rescored = matcher.rescore(SCORED, TELLING)

    assert matcher.transformer.settings.architecture == kind
    assert all(rescored["rescored"].to_pylist())
    assert (np.asarray(rescored["score"]) >= matcher.threshold).tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize("kind", ["sequenced", "siamese", "cascade"])
def test_only_a_transformer_by_name_refuses_too_few_labels(kind, light):
    few = with_labels(light, 2000, matches=4)

    assert train("auto", few).kind == "light"
    with pytest.raises(InputError, match="hold 4 and 1,996"):
        train(kind, few)


def test_only_auto_goes_on_without_the_backbone(light, monkeypatch, caplog):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    settings = replace(TINY, backbone="no/such")

    matcher = train("auto", light, settings=settings)

    assert (matcher.kind, matcher.attempt) == ("light", None)
    assert "no/such cannot be downloaded" in caplog.text
    with pytest.raises(InputError, match="no/such"):
        train("cascade", light, settings=settings)


def test_audit_labels_and_sampled_negatives_leave_the_cascade_as_it_was(light, cascade):
    rows = ROWS[1:40:2]
    extra = pair_table(
        rows - 1,
        rows,
        label=np.zeros(20, np.int8),
        origin=["audit", "sampled"] * 10,
        split=["valid"] * 20,
    )

    matcher = train(
        "auto", light, training_set=pa.concat_tables([TRAINING_SET, extra]), previous=cascade
    )

    assert vars(matcher.fusion) == pytest.approx(vars(cascade.fusion), abs=1e-3)
    assert matcher.summary == cascade.summary


def test_labels_with_no_near_misses_train_no_transformer(light):
    matcher = train("auto", replace(light, held_out=None))

    assert matcher.kind == "light"
    assert "too few pairs" in matcher.summary["note"]


def test_the_fusion_is_calibrated_though_the_labels_favour_matches():
    random = np.random.default_rng(0)
    is_match = random.random(40_000) < 0.5
    # Two independent log-likelihood ratios, whose sum is the true logit.
    light, transformer = random.normal(is_match - 0.5, 1, (2, len(is_match)))
    labelled = is_match | (random.random(len(is_match)) < 0.3)

    fusion = fuse(light[labelled], 3 * transformer[labelled] + 2, is_match[labelled])

    fused = fusion.logits(light, 3 * transformer + 2)
    assert expit(fused) == pytest.approx(expit(light + transformer), abs=0.08)


def test_held_out_fusion_gains_from_signal_and_not_from_noise():
    random = np.random.default_rng(1)
    is_match = random.random(400) < 0.5
    light, signal = random.normal(is_match - 0.5, 1, (2, 400))

    def helps(transformer):
        return is_better(held_out_fused(light, transformer, is_match), light, is_match)

    assert helps(signal)
    assert sum(helps(random.normal(size=400)) for _ in range(20)) <= 1
