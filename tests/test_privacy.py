"""Nothing leaves the machine, a model runs no code, and a file cannot steer the terminal."""

import json
import subprocess
import sys

import pytest
import torch
from transformers import BertConfig, BertModel, BertTokenizer

from machop_pipeline.matchers.neural.backbone import load_backbone
from machop_pipeline.matchers.neural.settings import ModelUnavailable

# Runs in a process of its own, since an audit hook cannot be removed.
WATCHED = """
import os, sys
os.environ.pop("HF_HUB_OFFLINE", None)
tried = []

def refuse(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        tried.append((event, arguments[-1:], arguments[:2]))
        raise PermissionError("no network")

sys.addaudithook(refuse)
import huggingface_hub
from machop_pipeline.orchestration.commands import run_tasks

assert run_tasks() == 0
assert not tried, tried
assert "torch/" not in huggingface_hub.utils.build_hf_headers(token=False)["user-agent"]
"""


@pytest.fixture
def encoder(tmp_path):
    """A tiny one, laid out as the hub's cache holds `own/tiny`."""
    folder = tmp_path / "hub/models--own--tiny/snapshots" / ("0" * 40)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "road", "lane"]
    BertTokenizer({word: n for n, word in enumerate(words)}).save_pretrained(folder)
    sizes = {"hidden_size": 4, "intermediate_size": 4, "num_attention_heads": 1}
    BertModel(BertConfig(vocab_size=7, num_hidden_layers=1, **sizes)).save_pretrained(folder)
    (folder.parents[1] / "refs").mkdir()
    (folder.parents[1] / "refs/main").write_text(folder.name)
    return folder


def configure(folder, **changes):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_a_run_with_a_cached_model_opens_no_connection(encoder, shops, tmp_path, monkeypatch):
    task = {"left": "left.csv", "right": "right.csv", "relation": "related"}
    tasks = {"shops": task | {"related": {"encoder": "own/tiny"}}}
    (tmp_path / "machop.yaml").write_text(json.dumps({"tasks": tasks}))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.delenv("HF_HUB_DISABLE_TELEMETRY", raising=False)

    done = subprocess.run(
        [sys.executable, "-c", WATCHED], cwd=tmp_path, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stderr
    assert not list(tmp_path.glob(".machop/dagster/logs/*"))  # what Dagster would upload later


def test_code_that_comes_with_a_model_is_not_run(encoder):
    (encoder / "own.py").write_text("raise SystemExit('the model ran its code')")
    configure(encoder, auto_map={"AutoConfig": "own.Config", "AutoModel": "own.Model"})

    model, _ = load_backbone(str(encoder))

    assert type(model) is BertModel
    assert not model.use_kernels


@pytest.mark.parametrize("route", ["config", "index", "quantization", "adapter"])
def test_a_model_cannot_choose_another_way_to_be_loaded(route, encoder):
    weights = load_backbone(str(encoder))[0].state_dict()
    torch.save(weights, encoder / "adapter_model.bin")
    if route == "config":
        configure(encoder, transformers_weights="adapter_model.bin")
    elif route == "index":
        index = {"metadata": {}, "weight_map": dict.fromkeys(weights, "adapter_model.bin")}
        (encoder / "model.safetensors").rename(encoder / "unused")
        (encoder / "model.safetensors.index.json").write_text(json.dumps(index))
    elif route == "quantization":
        configure(encoder, quantization_config={"quant_method": "mxfp4"})
    else:
        (encoder / "adapter_config.json").write_text("{}")

    with pytest.raises(ModelUnavailable, match="not plain safetensors"):
        load_backbone(str(encoder))


def test_control_characters_in_a_file_are_spelled_out(machop, tmp_path):
    (tmp_path / "records.csv").write_text("name,\x1b[2Jtown\nAda,Oslo\nBo,Lima\n")

    status, said = machop("match", tmp_path / "records.csv", "--id", "key", "--out", tmp_path / "o")

    assert status == 2
    assert "\\x1b[2Jtown" in said and "\x1b" not in said
