"""Nothing leaves the machine, a model runs no code, and a file cannot steer the terminal."""

import json

import pytest
import torch
from huggingface_hub import constants, utils
from tiny_encoder import save_tiny_encoder
from transformers import BertModel

from machop_pipeline.matchers.neural.backbone import load_backbone
from machop_pipeline.matchers.neural.settings import ModelUnavailable
from machop_pipeline.orchestration.commands import run_tasks


@pytest.fixture
def encoder(tmp_path):
    """A tiny one, laid out as the hub's cache holds `own/tiny`."""
    folder = tmp_path / "hub/models--own--tiny/snapshots" / ("0" * 40)
    save_tiny_encoder(folder)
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
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    for switch in ("HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY"):
        monkeypatch.setattr(constants, switch, False)
    tried = []

    def refuse(*arguments, **_):
        tried.append(arguments)
        raise PermissionError("no network")

    for call in ("socket.connect", "socket.connect_ex", "socket.sendto", "getaddrinfo"):
        monkeypatch.setattr(f"socket.{call}", refuse)

    assert run_tasks(folder=tmp_path) == 0

    assert "torch/" not in utils.build_hf_headers(token=False)["user-agent"]
    assert tried == []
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
