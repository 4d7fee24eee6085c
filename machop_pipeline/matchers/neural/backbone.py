"""Loads a pretrained encoder. No code or pickle that comes with a model is ever run."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from machop_pipeline.matchers.neural.settings import ModelUnavailable
from machop_pipeline.runtime.hub import check_reachable, downloads_only


def load_backbone(name: str, layers: int = 0) -> tuple[Any, Any]:
    """The encoder, cut to its first `layers`, and its tokenizer. `name` may be a folder."""
    downloads_only()
    with quietly():
        # The cache comes first, so that a machine that is offline waits for nothing.
        with suppress(Exception):
            return _load(name, layers, local_files_only=True)
        try:
            if not Path(name).is_dir():
                check_reachable(name)
            return _load(name, layers, local_files_only=False)
        except Exception as error:  # the hub, its HTTP client and each file format have their own
            cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
            failure = "loaded" if Path(name).is_dir() else "downloaded"
            raise ModelUnavailable(
                f"The model {name} cannot be {failure} ({cause}). Check its name and the network, "
                "or give a folder that holds an encoder with safetensors weights."
            ) from error


@contextmanager
def quietly() -> Iterator[None]:
    """Hides the library's progress bars and its list of the weights that were left out."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def _load(name: str, layers: int, *, local_files_only: bool) -> tuple[Any, Any]:
    import torch
    from transformers import AutoConfig, AutoModel, AutoTokenizer

    options: dict[str, Any] = {"trust_remote_code": False, "local_files_only": local_files_only}
    config = AutoConfig.from_pretrained(name, **options)
    if config.is_encoder_decoder:
        raise ValueError("it is not an encoder")
    _refuse_other_loaders(name, config, local_files_only)
    if layers:
        config.num_hidden_layers = min(layers, config.num_hidden_layers)
    model = AutoModel.from_pretrained(
        name,
        config=config,
        use_safetensors=True,
        use_kernels=False,  # or compiled code is fetched from the hub, once the model is on a GPU
        dtype=torch.float32,
        attn_implementation="eager",  # the faster one to train on a CPU, and it shows its weights
        **options,
    )
    tokenizer = AutoTokenizer.from_pretrained(name, **options)
    if not tokenizer.is_fast:
        raise ValueError("its tokenizer gives no word offsets")
    # With its files missing, a tokenizer still loads, and reads every word as unknown.
    if len(tokenizer) < config.vocab_size / 2:
        raise ValueError("its tokenizer is missing")
    return model, tokenizer


def _refuse_other_loaders(name: str, config: Any, local_files_only: bool) -> None:
    """Despite `use_safetensors`, a model's own files can ask for a pickle or another library."""
    from transformers.utils import cached_file

    def find(file: str) -> str | None:
        with suppress(OSError):
            return cached_file(name, file, local_files_only=local_files_only)
        return None

    index = find("model.safetensors.index.json")
    files = [*json.loads(Path(index).read_bytes())["weight_map"].values()] if index else []
    files += filter(None, [getattr(config, "transformers_weights", None)])
    plain = not (getattr(config, "quantization_config", None) or find("adapter_config.json"))
    if not plain or not all(file.endswith(".safetensors") for file in files):
        raise ValueError("its weights are not plain safetensors")
