import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from filelock import FileLock, Timeout

from machop_pipeline.matchers.neural.batches import length_buckets
from machop_pipeline.matchers.neural.classifier import TextClassifier, train_classifier
from machop_pipeline.matchers.neural.explanation import explain_pair
from machop_pipeline.matchers.neural.inputs import FIRST_TOKEN_MARK, RARITIES, Inputs
from machop_pipeline.matchers.neural.matcher import TransformerMatcher, train_transformer
from machop_pipeline.matchers.neural.networks import Encoder, Network
from machop_pipeline.matchers.neural.pooling import (
    Schema,
    choose_schema,
    pool_heterogeneous,
    pool_homogeneous,
)
from machop_pipeline.matchers.neural.serializer import Marker, serialize
from machop_pipeline.matchers.neural.settings import ModelUnavailable, preset
from machop_pipeline.runtime.device import Device, fast_cpu_precisions
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.records import pair_table

COL, VAL = Marker
TINY = preset(layers=1, epochs=3, batch_size=8, learning_rate=3e-4)
CPU = Device("cpu", "fp32")
GOODS = "kettle violin ladder pillow anchor rocket candle tractor mirror helmet basket drum".split()  # noqa: SIM905
RECORDS = [{"name": name, "town": ("Oslo", "Lima")[n % 2]} for n, name in enumerate(GOODS)]


def pairs_among(rows):
    rows = list(rows)
    return pair_table(rows * 2, rows + rows[2:] + rows[:2], label=[1] * len(rows) + [0] * len(rows))


PAIRS, UNSEEN = pairs_among(range(8)), pairs_among(range(8, 12))


def train(settings=TINY, **options):
    return train_transformer(RECORDS, RECORDS, PAIRS, settings, **{"device": CPU} | options)


def logits(model, pairs=UNSEEN):
    return model.logits(RECORDS, RECORDS, pairs, CPU)


@pytest.fixture(scope="module")
def model():
    return train(validation=UNSEEN)


@pytest.fixture(scope="module")
def siamese():
    return train(replace(TINY, architecture="siamese"))


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("transformer")
    model.save(folder)
    return folder


def read(model, left, right, slots=(), **settings):
    """The example that the model gets, and its tokens."""
    inputs = Inputs(model.inputs.tokenizer, replace(TINY, **settings), 512)
    example = inputs.example([inputs.tokenize(serialize(r)) for r in (left, right)], slots)
    return example, inputs.tokenizer.convert_ids_to_tokens(example["ids"].tolist())


def test_nested_attributes_get_markers_and_lists_are_joined():
    record = {"skills": ["C", "SQL"], "jobs": [{"firm": "Acme", "to": None}], "age": 0, "bio": " "}

    assert serialize(record) == {
        "skills": [COL, "skills", VAL, "C", "SQL"],
        "jobs": [COL, "jobs", VAL, COL, "firm", VAL, "Acme"],
        "age": [COL, "age", VAL, "0"],
    }


def test_a_serializer_may_give_a_text_or_a_record():
    assert serialize({"a": "x"}, lambda r: r["a"] * 2) == {"text": [COL, "text", VAL, "xx"]}
    assert serialize({"a": "x"}, lambda r: {"b": r["a"]}) == {"b": [COL, "b", VAL, "x"]}


@pytest.mark.parametrize("serializer", [lambda record: None, lambda record: record["missing"]])
def test_a_faulty_serializer_is_named(serializer):
    with pytest.raises(InputError, match="the serializer"):
        serialize({"a": "x"}, serializer)


def test_markers_in_the_data_stay_text(model):
    example, tokens = read(model, {"a": "x [SEP] [COL] b [VAL] ; : [CLS] [PAD]"}, {"[SEP]": "y"})

    assert [tokens.count(special) for special in ("[CLS]", "[SEP]", "[PAD]")] == [1, 2, 0]
    assert [np.sum(example["marks"] == marker) for marker in Marker] == [2, 2]


def test_truncation_keeps_every_attribute_and_the_end_of_a_long_one(model):
    record = {"story": "once " + "very " * 500 + "finally", "town": "Oslo", "note": "so " * 300}

    example, tokens = read(model, record, record, [list(record)] * 2, max_length=64)

    assert len(tokens) == 64
    assert [tokens[start + 1] for start in example["slots"]] == [*record] * 2
    assert [tokens.count(word) for word in ("once", "finally", "oslo")] == [2, 2, 2]


def test_nested_attributes_share_their_parents_tokens(model):
    record = {"work": {"duties": "very " * 300, "town": "Oslo", "notes": "so " * 300 + "finally"}}

    _, tokens = read(model, record, record, max_length=64)

    assert len(tokens) == 64
    assert [tokens.count(word) for word in ("duties", "oslo", "notes", "finally")] == [2] * 4


def test_a_wide_record_keeps_the_first_token_of_each_value(model):
    record = {f"a rather long name {n}": "red green blue" for n in range(100)}

    _, tokens = read(model, record, record)

    assert len(tokens) <= 512
    assert tokens.count("red") == 200


def test_the_ditto_preset_reads_only_the_start(model):
    record = {"story": "once " + "very " * 500 + "finally", "town": "Oslo"}

    _, tokens = read(model, record, record, truncation=preset("ditto").truncation)

    assert [tokens.count(word) for word in ("once", "finally", "oslo")] == [2, 0, 0]


def test_marks_say_how_a_word_occurs_in_the_other_record(model):
    example, tokens = read(model, {"a": "Kettle football violin"}, {"a": "kettle foot-ball"})

    presence = dict(zip(tokens, (example["marks"] - FIRST_TOKEN_MARK) // RARITIES, strict=True))
    assert presence["kettle"] > presence["football"] > presence["violin"] == 0


def test_homogeneous_pooling_follows_equation_1():
    left, right = torch.tensor([[[1.0, 2], [3, -4]]]), torch.tensor([[[5.0, 6], [-7, 8]]])

    assert pool_homogeneous(left, right).tolist() == [[5, 12, -21, -32]]


def test_heterogeneous_pooling_follows_equation_2():
    left, right = torch.tensor([[[1.0, 2], [3, -4]]]), torch.tensor([[[5.0, 6], [-7, 8], [2, 1]]])

    assert pool_heterogeneous(left, right).tolist() == [[5, 16, 15, -4]]


def test_an_absent_attribute_never_wins_the_maximum():
    left = torch.tensor([[[1.0, 2]], [[1, 2]]])
    right = torch.tensor([[[-3.0, -4], [0, 0]], [[0, 0], [0, 0]]])

    assert pool_heterogeneous(left, right).tolist() == [[-3, -8], [0, 0]]


def test_pooling_follows_the_schemas():
    aligned = replace(TINY, aligned=(("b", "c"),))

    assert choose_schema(["ab"], ["ba"], TINY) == Schema("homogeneous", [*"ab"], [*"ab"])
    assert choose_schema(["ab"], ["cd"], TINY) == Schema("heterogeneous", [*"ab"], [*"cd"])
    assert choose_schema(["ab"], ["cd"], aligned) == Schema("homogeneous", ["b"], ["c"])
    with pytest.raises(InputError, match="aligned"):
        choose_schema(["ab"], ["cd"], replace(TINY, pooling="homogeneous"))


@pytest.mark.parametrize("trained", ["model", "siamese"])
def test_training_carries_over_to_unseen_records(trained, request):
    same, different = np.split(logits(request.getfixturevalue(trained)), 2)

    assert (same > different).all()


def test_siamese_encodes_each_record_once(siamese):
    every = pair_table(*np.triu_indices(len(RECORDS), 1))
    sizes = []

    with siamese.network.encoder.register_forward_hook(lambda _, __, out: sizes.append(len(out))):
        scored = logits(siamese, every)

    assert sum(sizes) == len(RECORDS)
    assert scored[-1] == pytest.approx(logits(siamese, every[-1:])[0], abs=1e-4)


@pytest.mark.parametrize("architecture", ["sequenced", "siamese"])
def test_the_papers_model_scores_as_it_validated_with_unlike_and_empty_records(architecture):
    resumes = [{}, *({"jobs": [{"firm": name}], "skills": [name]} for name in GOODS[1:])]
    settings = preset(
        "paper", backbone=TINY.backbone, layers=1, epochs=2, architecture=architecture
    )

    paper = train_transformer(RECORDS, resumes, PAIRS, settings, validation=PAIRS, device=CPU)

    assert paper.network.schema.pooling == "heterogeneous"
    assert paper.logits(RECORDS, resumes, PAIRS, CPU) == pytest.approx(
        paper.validation_logits, abs=1e-5
    )


@pytest.mark.parametrize("family", ["roberta", "distilbert"])
def test_other_families_of_backbone_train_from_a_folder(family, model, tmp_path):
    from transformers import AutoConfig, AutoModel

    sizes = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 2}
    config = AutoConfig.for_model(family, vocab_size=len(model.inputs.tokenizer), **sizes)
    AutoModel.from_config(config).save_pretrained(tmp_path)
    model.inputs.tokenizer.save_pretrained(tmp_path)

    other = train(replace(TINY, backbone=str(tmp_path)))

    assert other.network.encoder.backbone.config.num_hidden_layers == 1
    assert other.summary["curve"][-1]["loss"] < other.summary["curve"][0]["loss"]
    assert explain_pair(other, *RECORDS[:2]).distances.shape == (2, 2)


def test_the_token_budget_bounds_training():
    summary = train(replace(TINY, token_budget=600)).summary

    assert summary["tokens"] <= 600
    assert summary["pairs"] < len(PAIRS)


def test_training_resumes_from_its_last_epoch(model, tmp_path):
    def interrupt(point):
        if point["epoch"] == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(validation=UNSEEN, checkpoints=tmp_path, on_epoch=interrupt)
    points = []
    resumed = train(validation=UNSEEN, checkpoints=tmp_path, on_epoch=points.append)

    assert [point["epoch"] for point in points] == [3]
    assert len(resumed.summary["curve"]) == 3
    assert logits(resumed) == pytest.approx(logits(model), abs=1e-4)
    assert list(tmp_path.iterdir()) == []


def test_a_checkpoint_with_one_changed_bit_is_not_resumed(tmp_path):
    def interrupt(point):
        raise InterruptedError(point["epoch"])

    for _ in range(2):
        with pytest.raises(InterruptedError, match="1"):
            train(checkpoints=tmp_path, on_epoch=interrupt)
        data = bytearray(next(tmp_path.iterdir()).read_bytes())
        data[-20] ^= 1
        next(tmp_path.iterdir()).write_bytes(data)


def limit_memory(monkeypatch, sequences):
    forward = Encoder.forward

    def limited(self, batch):
        if len(batch["ids"]) > sequences:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return forward(self, batch)

    monkeypatch.setattr(Encoder, "forward", limited)


def test_running_out_of_memory_splits_the_batch(model, monkeypatch, caplog):
    monkeypatch.setattr(
        Network, "train", lambda self, mode=True: torch.nn.Module.train(self, False)
    )
    whole = logits(train())
    limit_memory(monkeypatch, 3)

    assert logits(train()) == pytest.approx(whole, abs=1e-2)
    assert "2 at a time" in caplog.text


def test_no_memory_for_one_pair_says_what_to_lower(model, monkeypatch):
    limit_memory(monkeypatch, 0)

    with pytest.raises(InputError, match="max_length"):
        logits(model)


def test_a_gpu_is_held_by_one_job_at_a_time(monkeypatch, tmp_path):
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)

    with Device().claimed() as device:
        rival = FileLock(next(tmp_path.rglob("*.lock")), timeout=0)
        assert device == Device("cuda", "fp16")
        with pytest.raises(Timeout):
            rival.acquire()
    with rival:
        assert rival.is_locked


def test_a_missing_device_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)

    with pytest.raises(InputError, match="no cuda device"):
        Device("cuda").resolved()


def test_mixed_precision_scores_nearly_the_same(model):
    mixed = model.logits(RECORDS, RECORDS, UNSEEN, Device("cpu", "bf16"))

    assert mixed == pytest.approx(logits(model), abs=0.05)


def test_a_saved_model_loads_offline_with_only_the_model_libraries(model, saved):
    script = (
        "import os, sys, pathlib; os.environ['HF_HUB_OFFLINE'] = '1'\n"
        "sys.modules.update(dict.fromkeys(['duckdb', 'lightgbm', 'numba', 'pydantic']))\n"
        "from machop_pipeline.matchers.neural.matcher import TransformerMatcher\n"
        "from machop_pipeline.runtime.device import Device\n"
        "from machop_pipeline.runtime.records import pair_table\n"
        f"model, records = TransformerMatcher.load(pathlib.Path(sys.argv[1])), {RECORDS}\n"
        "print(*model.logits(records, records, pair_table([8], [8]), Device('cpu', 'fp32')))"
    )

    done = subprocess.run([sys.executable, "-c", script, saved], capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert float(done.stdout) == pytest.approx(logits(model)[0], abs=1e-4)
    assert {path.suffix for path in saved.rglob("*.*")} == {".json", ".safetensors"}


@pytest.mark.parametrize(
    "lost",
    [
        "transformer.json",
        "added.safetensors",
        "backbone/model.safetensors",
        "backbone/tokenizer.json",
    ],
)
def test_an_incomplete_model_is_refused(saved, tmp_path, lost):
    folder = shutil.copytree(saved, tmp_path / "model")
    (folder / lost).unlink()

    with pytest.raises(InputError, match="damaged or incomplete"):
        TransformerMatcher.load(folder)


def test_pickled_weights_are_never_read(model, saved, tmp_path):
    folder = shutil.copytree(saved / "backbone", tmp_path / "pickled")
    (folder / "model.safetensors").unlink()
    torch.save(model.network.encoder.backbone.state_dict(), folder / "pytorch_model.bin")

    with pytest.raises(ModelUnavailable, match="safetensors"):
        train(replace(TINY, backbone=str(folder)))


def test_a_model_that_cannot_be_downloaded_is_named_in_one_line(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)

    with pytest.raises(InputError, match=r"^The model no/such cannot be downloaded[^\n]*$"):
        train(replace(TINY, backbone="no/such"))


def test_a_model_trained_with_a_serializer_asks_for_it(model, tmp_path):
    replace(model, serializer=dict).save(tmp_path)

    with pytest.raises(InputError, match="serializer"):
        TransformerMatcher.load(tmp_path)
    assert TransformerMatcher.load(tmp_path, dict).threshold == model.threshold


@pytest.mark.parametrize("trained", ["model", "siamese"])
def test_an_explanation_has_distances_and_the_words_as_typed(trained, request):
    left = {"name": "Zofferini's KX-500 piano", "story": "very " * 300 + "old"}

    explained = explain_pair(request.getfixturevalue(trained), left, RECORDS[0])

    name, story = (attribute.words for attribute in explained.left_words)
    assert (explained.left_attributes, explained.right_attributes) == ([*left], [*RECORDS[0]])
    assert explained.distances.shape == (2, 2) and (explained.distances > 0).all()
    assert "".join(" " * word.space_before + word.text for word in name).strip() == left["name"]
    assert [story[n].read for n in (0, 150, -1)] == [True, False, True]
    assert 0 < sum(word.highlighted for word in name + story) < 20
    assert max(word.weight for word in name + story) == 1


def test_a_siamese_model_puts_a_record_at_no_distance_from_itself(siamese):
    distances = explain_pair(siamese, RECORDS[0], RECORDS[0]).distances

    assert distances.diagonal().tolist() == [0, 0]


def test_the_classifier_learns_and_survives_saving(tmp_path):
    texts = ["good salary and pension", "a degree is required", "based in Oslo"] * 8
    train_classifier(texts, ["pay", "need", "place"] * 8, TINY, device=CPU).save(tmp_path)

    classifier = TextClassifier.load(tmp_path)

    assert classifier.predict(["based in Lima", "a fine salary"], CPU) == ["place", "pay"]


def test_length_buckets_hold_every_example_with_little_padding():
    lengths = np.append(np.random.default_rng(0).integers(5, 200, 500), 3000)

    buckets = length_buckets(lengths, 1024)

    padded = [len(rows) * lengths[rows].max() for rows in buckets]
    assert sorted(np.concatenate(buckets)) == list(range(501))
    assert max(padded[1:]) <= 1024
    assert sum(padded) < 1.05 * lengths.sum()


needs_int8 = pytest.mark.skipif("int8" not in fast_cpu_precisions(), reason="no AVX2")


@needs_int8
@pytest.mark.parametrize("trained", ["model", "siamese"])
def test_int8_scores_nearly_the_same_whichever_pairs_are_asked_for(trained, request):
    exact = request.getfixturevalue(trained)
    fast = replace(exact, cpu_precision="int8")

    together = fast.logits(RECORDS, RECORDS, UNSEEN, Device("cpu"))

    apart = [fast.logits(RECORDS, RECORDS, UNSEEN[n : n + 1], Device("cpu"))[0] for n in range(8)]
    assert 0 < np.abs(together - logits(exact)).max() < 0.1
    assert together == pytest.approx(apart, abs=0.02)
    assert logits(fast).tolist() == logits(exact).tolist()  # where fp32 is asked for


@needs_int8
@pytest.mark.parametrize(("loss", "taken"), [(0.002, True), (0.004, False)])
def test_a_fast_precision_is_taken_only_if_validation_f1_holds(model, loss, taken):
    copy, exact = replace(model), logits(model)

    def f1_of(read):
        return 0.9 if read is exact else 0.9 - loss

    copy.choose_precision(RECORDS, RECORDS, UNSEEN, f1_of, exact, Device("cpu"))

    assert copy.cpu_precision == (fast_cpu_precisions()[0] if taken else "fp32")


def test_the_precision_is_saved_and_used_only_on_a_processor_that_has_it(
    model, tmp_path, monkeypatch
):
    replace(model, cpu_precision="int8").save(tmp_path)
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)

    loaded = TransformerMatcher.load(tmp_path)

    assert loaded.cpu_precision == "int8"
    assert loaded.logits(RECORDS, RECORDS, UNSEEN, Device("cpu")).tolist() == logits(model).tolist()


def test_a_model_saved_with_no_precision_scores_as_the_device_does(model, saved, tmp_path):
    description = shutil.copytree(saved, tmp_path / "old") / "transformer.json"
    stored = json.loads(description.read_text())
    del stored["cpu_precision"]
    description.write_text(json.dumps(stored))

    old = TransformerMatcher.load(description.parent).logits(
        RECORDS, RECORDS, UNSEEN, Device("cpu")
    )

    assert old.tolist() == model.logits(RECORDS, RECORDS, UNSEEN, Device("cpu").resolved()).tolist()
