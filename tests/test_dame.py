import subprocess
import sys
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

from machop_pipeline.adaptation.clues import Terms
from machop_pipeline.adaptation.domains import Source, Target
from machop_pipeline.adaptation.matcher import AdaptedMatcher
from machop_pipeline.adaptation.mixture import UNLABELLED, Mixture
from machop_pipeline.adaptation.reader import in_domain
from machop_pipeline.adaptation.settings import dame_settings
from machop_pipeline.adaptation.terms import count_terms, term_of
from machop_pipeline.adaptation.training import adapt, fine_tune
from machop_pipeline.adaptation.tsne import tsne
from machop_pipeline.cascade.domains import source_of, target_of
from machop_pipeline.cascade.matcher import Matcher
from machop_pipeline.cascade.training import settings_for, train_matcher
from machop_pipeline.matchers.light import LightMatcher
from machop_pipeline.matchers.neural.batches import collate
from machop_pipeline.matchers.neural.explanation import explain_pair
from machop_pipeline.matchers.neural.trainer import Labelled
from machop_pipeline.matchers.prior import Prior
from machop_pipeline.reading.collections import read_collection
from machop_pipeline.runtime.device import Device
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.records import Sides, pair_table
from machop_pipeline.selection.probe import TransformerProbe
from machop_pipeline.selection.queue import label_queue
from machop_pipeline.selection.strategies import STRATEGIES

CPU = Device("cpu", "fp32")
SMALL = dame_settings(batch_size=16, max_length=32, meta_target=1, adversarial=0.001)
ROWS = np.arange(60)
LABELS = ROWS % 2


def domain(name, column, words):
    """Row n of both sides is a pair. The odd ones match, and the even ones differ in their code."""
    words = words.split()
    left, right = (
        [{column: f"{words[n % len(words)]} {name[:2]}{code}"} for n, code in enumerate(codes)]
        for codes in (100 + 7 * ROWS, np.where(LABELS, 100, 2000) + 7 * ROWS)
    )
    return Source(name, left, right, pair_table(ROWS, ROWS, label=LABELS))


SOURCES = [
    domain("tools", "title", "drill saw hammer"),
    domain("music", "album", "sonata blues tango"),
    domain("boats", "vessel", "sloop ferry barge"),
]
PLANTS = domain("plants", "name", "fern tulip cactus")
TARGET = Target(PLANTS.left, PLANTS.right, PLANTS.pairs)
SIDES = Sides(*(read_collection(pd.DataFrame(side)) for side in (PLANTS.left, PLANTS.right)))


def logits(model, pairs=PLANTS.pairs):
    return model.logits(PLANTS.left, PLANTS.right, pairs, CPU)


def labelled(model, labels):
    examples = model.reader.read(PLANTS.left, PLANTS.right, PLANTS.pairs[: len(labels)], CPU)
    return Labelled(examples, np.array(labels))


@pytest.fixture(scope="module")
def shared_form():
    return adapt(SOURCES, TARGET, SMALL, device=CPU)


@pytest.fixture(scope="module")
def paper_form(shared_form, tmp_path_factory):
    from transformers import DistilBertConfig, DistilBertModel

    folder = tmp_path_factory.mktemp("distilbert")
    DistilBertModel(DistilBertConfig(dim=8, hidden_dim=8, n_layers=1, n_heads=2)).save_pretrained(
        folder
    )
    shared_form.inputs.tokenizer.save_pretrained(folder)
    settings = dame_settings("paper", backbone=str(folder), epochs=1, pairs_per_source=16)
    return adapt(SOURCES, TARGET, settings, device=CPU)


@pytest.fixture(params=["shared_form", "paper_form"])
def either(request):
    return request.getfixturevalue(request.param)


def test_a_task_with_no_labels_is_matched_by_what_its_sources_taught(shared_form):
    assert (logits(shared_form) >= 0).tolist() == LABELS.astype(bool).tolist()


def test_target_labels_never_reach_zero_shot_training(shared_form):
    flipped = pair_table(ROWS, ROWS, label=1 - LABELS)

    other = adapt(SOURCES, Target(PLANTS.left, PLANTS.right, flipped), SMALL, device=CPU)

    assert logits(other).tolist() == logits(shared_form).tolist()
    assert other.diagnostics == shared_form.diagnostics
    assert target_of(SIDES, flipped).pairs.column_names == ["left", "right"]


def moved_by(model, loss, domain=1):
    """The parts that get a gradient from this loss, on a batch of one domain."""
    network = model.network.eval()
    batch = collate(in_domain(labelled(model, LABELS[:6]).examples, domain), CPU)
    classes = torch.tensor(LABELS[:6] if domain < len(SOURCES) else [UNLABELLED] * 6)
    loss(network, network.embeddings(batch), batch["domain"][:, 0], classes).backward()
    names = [n.split(".") for n, w in network.named_parameters() if np.any(np.asarray(w.grad))]
    network.zero_grad()
    parts = {".".join(name[: 1 + name[1].isdigit()]) for name in names}
    # Each light model stands on a comparison, and the paper's global model is its encoder.
    beneath = {"general": 0, "experts.0": 1, "experts.1": 2, "experts.2": 0}
    comparisons = {part for part in parts if part.startswith("comparisons")}
    if network.shared:
        assert comparisons == {f"comparisons.{beneath[part]}" for part in parts & beneath.keys()}
    assert not (network.shared and "encoder" in parts)
    return {"general" if part == "encoder" else part for part in parts} - comparisons


def global_loss(network, embeddings, domains, classes):
    return network.global_loss(embeddings, classes)


def adversarial_loss(network, embeddings, domains, classes):
    return network.adversarial_loss(embeddings, domains)


def test_each_loss_moves_only_its_own_parameters(either):
    mixing = {"general", "query", "key", "value", "output"}

    assert moved_by(either, Mixture.expert_loss) == {"experts.1", "expert_heads.1"}
    assert moved_by(either, global_loss) == {"general", "general_head"}
    assert moved_by(either, Mixture.meta_target_loss) == mixing | {"experts.0", "experts.2"}
    assert moved_by(either, adversarial_loss) == {"general"}


def test_the_targets_pairs_teach_only_the_adversarial_loss(either):
    assert moved_by(either, global_loss, domain=3) == set()
    assert moved_by(either, Mixture.meta_target_loss, domain=3) == set()
    assert moved_by(either, adversarial_loss, domain=3) == {"general"}


def test_the_discriminator_alone_learns_the_domains_and_the_global_model_opposes_it(shared_form):
    network = deepcopy(shared_form.network)
    batch, domains = collate(labelled(shared_form, LABELS[:6]).examples, CPU), torch.full((6,), 3)
    embeddings = network.embeddings(batch)
    before = network.adversarial_loss(embeddings, domains).item()

    network.update_discriminator(embeddings, domains)

    old = shared_form.network.state_dict()
    changed = {name for name, w in network.state_dict().items() if not w.equal(old[name])}
    assert changed == {"discriminator.weight", "discriminator.bias"}
    assert network.discriminator.out_features == len(SOURCES) + 1
    assert before < network.adversarial_loss(embeddings, domains).item() < 0


def test_attention_asks_with_the_global_model_and_answers_with_the_experts(shared_form):
    network, embeddings = shared_form.network, torch.randn(1, 4, 64)
    general, experts = embeddings[0, 0], embeddings[0, 1:]
    query, key, value = (part.weight.T for part in (network.query, network.key, network.value))

    mixed, _ = network.attend(embeddings)

    weights = ((experts @ key) @ (general @ query) / 8).softmax(dim=0)
    assert torch.allclose(mixed[0], weights @ (experts @ value), atol=1e-5)


def test_only_the_papers_form_has_a_backbone_for_each_domain(shared_form, paper_form):
    def backbones(model):
        return sum(name.endswith("backbone") for name, _ in model.network.named_modules())

    assert (backbones(shared_form), backbones(paper_form)) == (1, len(SOURCES) + 1)
    assert dame_settings("paper").backbone == "distilbert/distilbert-base-uncased"


def test_a_saved_model_scores_the_same(either, tmp_path):
    either.save(tmp_path)

    loaded = AdaptedMatcher.load(tmp_path)

    assert logits(loaded).tolist() == logits(either).tolist()
    assert (loaded.sources, loaded.diagnostics) == (either.sources, either.diagnostics)
    assert {path.suffix for path in tmp_path.rglob("*.*")} == {".json", ".safetensors"}
    (tmp_path / "counts.safetensors").unlink()
    with pytest.raises(InputError, match="damaged"):
        AdaptedMatcher.load(tmp_path)


def test_dame_imports_with_only_the_model_libraries():
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['duckdb', 'lightgbm', 'numba', 'pydantic', "
        "'scipy', 'pandas'])); import machop_pipeline.adaptation.training"
    )

    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)

    assert done.returncode == 0, done.stderr


def test_adapting_resumes_from_its_last_epoch(shared_form, tmp_path):
    def interrupt(point):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        adapt(SOURCES, TARGET, SMALL, device=CPU, checkpoints=tmp_path, on_epoch=interrupt)
    run = []
    resumed = adapt(SOURCES, TARGET, SMALL, device=CPU, checkpoints=tmp_path, on_epoch=run.append)

    assert [point["epoch"] for point in run] == [2]
    assert logits(resumed) == pytest.approx(logits(shared_form), abs=1e-4)


def test_fine_tuning_learns_the_targets_own_rule_in_a_copy(shared_form):
    before = logits(shared_form)

    tuned = fine_tune(shared_form, labelled(shared_form, 1 - LABELS), device=CPU)

    assert np.mean((logits(tuned) >= 0) == (LABELS == 0)) > 0.9
    assert logits(shared_form).tolist() == before.tolist()


def test_one_label_is_enough_to_fine_tune(either):
    tuned = fine_tune(either, labelled(either, [1]), device=CPU)

    assert logits(tuned)[0] > logits(either)[0]


def test_one_source_works_even_for_a_target_with_no_candidates():
    model = adapt(SOURCES[:1], replace(TARGET, pairs=TARGET.pairs[:0]), SMALL, device=CPU)

    assert np.mean((logits(model) >= 0) == LABELS) > 0.9
    assert model.diagnostics["reliance"] == {"tools": 1}
    assert [point["experts"] for point in model.diagnostics["dropped"]["curve"]] == [1]


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ([], "no source"),
        (SOURCES[:1] * 2, "2 sources are named tools"),
        ([replace(PLANTS, pairs=PLANTS.pairs[:7])], "plants needs 5 .* hold 3 and 4"),
    ],
)
def test_sources_that_cannot_teach_are_named(sources, message):
    with pytest.raises(InputError, match=message):
        adapt(sources, TARGET, SMALL)


@pytest.mark.parametrize("wrong", [{"form": "big"}, {"adversarial": -1}, {"tuning_epochs": 0}])
def test_a_bad_setting_is_named(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        dame_settings(**wrong)


def test_training_favours_matches_and_the_held_out_pairs_do_not():
    rows = np.arange(4000)
    source = Source("big", [], [], pair_table(rows, rows, label=rows % 10 == 0))

    training, held = source.split(600, np.random.default_rng(0))

    assert (len(training), np.mean(training["label"])) == (600, 1 / 3)
    assert (len(held), np.mean(held["label"])) == (300, 0.1)
    assert set(training["left"].to_pylist()).isdisjoint(held["left"].to_pylist())


def test_a_source_drops_audit_labels_and_takes_only_the_negatives_that_it_lacks():
    origins = ["queue"] * 6 + ["audit"] * 4 + ["sampled"] * 49
    pairs = pair_table(ROWS[:59], ROWS[1:], label=(ROWS[:59] < 10) * 1, origin=origins)

    source = source_of("one collection", Sides(SIDES.left), pairs)

    assert sorted(source.pairs["label"].to_pylist()) == [0] * 12 + [1] * 6
    assert source.left == source.right == PLANTS.left


def test_spellings_of_one_term_are_alike_and_other_numbers_are_not():
    def keys(text):
        return {term_of(word).key for word in text.split()}

    assert len(keys("KX-TG6700 kxtg6700, (Kx.Tg6700)")) == len(keys("$1,020.50 1020.5")) == 1
    assert len(keys("Café CAFE")) == 1
    assert len(keys("19.99 1999 199.9")) == 3


def test_terms_are_the_values_words_at_every_level_and_never_the_names(shared_form):
    record = {"job title": "Sous-chef, Łódź", "jobs": [{"firm name": "Acme - Ltd"}]}
    counts = count_terms([record, {"job title": "sous-chef"}])

    terms = Terms(shared_form.tokenize(record), counts, counts)

    assert [term.key for term in terms.terms] == ["souschef", "łodz", "acme", "ltd"]
    assert terms.attribute.tolist() == [0, 0, 1, 1]
    assert terms.rarity.tolist() == [0, 1, 1, 1]


def test_odd_records_get_a_score_that_their_batch_does_not_change(shared_form):
    records = [
        {},
        {"a": "- !"},
        {"a": "long text 9 " * 400, "b": "9" * 400},
        {"名": "東京タワー ½"},
    ]
    pairs = pair_table(np.repeat(range(4), 4), np.tile(range(4), 4))

    together = shared_form.logits(records, records, pairs, CPU)

    apart = [shared_form.logits(records, records, pairs[n : n + 1], CPU)[0] for n in range(16)]
    assert np.isfinite(together).all()
    assert together == pytest.approx(apart, abs=1e-2)


def test_the_diagnostics_cover_every_domain(shared_form):
    reliance, points, dropped = shared_form.diagnostics.values()

    assert set(reliance) == {"tools", "music", "boats"}
    assert sum(reliance.values()) == pytest.approx(1)
    assert list(reliance.values()) == sorted(reliance.values(), reverse=True)
    assert {point["domain"] for point in points} == {None, *reliance}
    assert all(0 <= point[axis] <= 1 for point in points for axis in "xy")
    assert (dropped["on"], dropped["global_f1"]) == ("sources", 1)
    assert dropped["curve"] == [{"experts": 1, "f1": 1}, {"experts": 2, "f1": 1}]


def test_tsne_keeps_neighbours_together():
    groups = np.repeat(range(3), 30)
    points = np.random.default_rng(0).normal(size=(90, 20)) + 8 * np.eye(20)[groups]

    places = tsne(points)

    distances = np.linalg.norm(places[:, None] - places, axis=-1) + np.eye(90)
    assert groups[distances.argmin(axis=1)].tolist() == groups.tolist()


UNSURE = pair_table(ROWS, ROWS, score=np.full(60, 0.5))


def cascade_of(model, labels=(), scored=UNSURE, kind="auto", origin="outside"):
    """Its light matcher was unsure of every labelled pair, and two thirds of them validate."""
    rows = ROWS[: len(labels)]
    training_set = pair_table(
        rows,
        rows,
        label=np.array(labels, np.int8),
        origin=pa.repeat(origin, len(rows)),
        split=np.where(rows % 3, "valid", "train"),
    )
    held_out = pair_table(rows, rows, pair_logit=0.0 * rows, logit=0.0 * rows)
    summary = {"labels": len(labels), "matches": sum(labels)}
    light = LightMatcher(Prior.load(), summary=summary, held_out=held_out)
    return train_matcher(
        kind, light, SIDES, training_set, settings_for(kind), adapted=model, scored=scored
    )


@pytest.fixture(scope="module")
def cascade(shared_form):
    return cascade_of(shared_form)


def test_with_no_labels_dame_settles_only_the_unsure_pairs(cascade, tmp_path):
    scored = pair_table(ROWS[:4], ROWS[:4], score=[0.5, 0.5, 0.99, 0.01])
    cascade.save(tmp_path)

    rescored = Matcher.load(tmp_path).rescore(scored, SIDES)

    assert cascade.kind == "dame"
    assert rescored == cascade.rescore(scored, SIDES)
    scores = rescored["score"].to_pylist()
    assert scores[0] < 0.4 < 0.6 < scores[1]
    assert scores[2:] == [0.99, 0.01]


@pytest.mark.parametrize(("matches", "rescored"), [(LABELS, True), (1 - LABELS, False)])
def test_dame_has_no_say_where_it_contradicts_the_plain_pairs(shared_form, matches, rescored):
    matcher = cascade_of(shared_form, scored=pair_table(ROWS, ROWS, score=matches * 1.0))

    assert set(matcher.rescore(UNSURE, SIDES)["rescored"].to_pylist()) == {rescored}
    assert ("note" in matcher.summary) != rescored


def test_few_labels_all_fine_tune_and_audit_labels_never_do(shared_form):
    few = cascade_of(shared_form, LABELS[:22])

    assert (few.summary["tuned_on"], few.diagnostics["dropped"]["on"]) == (22, "target")
    assert len(few.diagnostics["dropped"]["curve"]) == len(SOURCES)
    assert cascade_of(shared_form, LABELS, origin="audit").transformer is shared_form


def test_validation_labels_decide_whether_dame_has_a_say(shared_form):
    helped = cascade_of(shared_form, LABELS)
    misled = cascade_of(shared_form, np.where(ROWS % 3, 1 - LABELS, LABELS))

    assert helped.summary["tuned_on"] == 20
    assert helped.summary["validation_f1"] > helped.summary["light_validation_f1"]
    assert misled.rescore(UNSURE, SIDES)["score"] == UNSURE["score"]
    assert "did not validate better" in misled.summary["note"]


def test_the_matcher_dame_asks_for_a_source():
    with pytest.raises(InputError, match="--source"):
        cascade_of(None, kind="dame")


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_strategy_works_from_dame(strategy, cascade, caplog):
    scored, probe = (
        cascade.rescore(UNSURE[:20], SIDES),
        TransformerProbe(cascade.transformer, SIDES),
    )

    queue = label_queue(scored, PLANTS.pairs[:2], 0.5, 4, strategy=strategy, probe=probe)

    assert len(set(queue["left"].to_pylist()) - {0, 1}) == 4
    assert "needs a trained transformer" not in caplog.text


def test_dame_varies_under_dropout_and_explains_a_pair(shared_form):
    passes = TransformerProbe(shared_form, SIDES).dropout_scores(PLANTS.pairs[:3])

    explained = explain_pair(shared_form, PLANTS.left[1], PLANTS.right[1])

    assert (passes.std(axis=0) > 0).all()
    assert explained.left_words[0].words[0].text == "tulip"
