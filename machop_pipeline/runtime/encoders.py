"""Sentence encoders, which encode no passage twice."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from machop_pipeline.runtime.caches import VectorCache
from machop_pipeline.runtime.device import AUTO, Device
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.hub import check_reachable, downloads_only

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MAX_TOKENS = 128
_CPU_BATCH_TOKENS, _GPU_BATCH_TOKENS = 768, 16_384  # a small batch stays in the processor's cache
_SORTED_AT_ONCE = 8192
_ENGLISH_SHARE = 0.7


def choose_encoder(samples: Sequence[Sequence[str]]) -> str:
    """The English encoder if its vocabulary holds most words of each collection's sample."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    downloads_only()
    try:
        file = try_to_load_from_cache(ENGLISH, "tokenizer.json")
        if not isinstance(file, str):
            check_reachable(ENGLISH)
            file = hf_hub_download(ENGLISH, "tokenizer.json")
        vocabulary = json.loads(Path(file).read_bytes())["model"]["vocab"]
    except Exception as error:  # the hub and its HTTP client have their own
        raise InputError(
            f"The model {ENGLISH} cannot be downloaded. Check the network and the free space, "
            "or set related.encoder to a folder that holds a sentence encoder."
        ) from error
    for texts in samples:
        sample = " ".join(text[:2000] for text in texts)
        # Short words are in that vocabulary whatever their language.
        words = re.findall(r"[^\W\d_]{4,}|[^\W\x00-\u024f]+", sample.lower())
        if sum(word in vocabulary for word in words) < _ENGLISH_SHARE * len(words):
            return MULTILINGUAL
    return ENGLISH


@dataclass(frozen=True)
class SentenceEncoder:
    """Mean pooling over any Hugging Face encoder, given by name or folder."""

    model: str
    cache: Path
    load: Callable[[str], tuple[Any, Any]]  # gives the network and its tokenizer
    device: Device = AUTO

    def encode(self, passages: Sequence[str]) -> NDArray[np.float32]:
        """One unit vector a passage. torch is loaded only if the cache lacks some."""
        identity = self._identity()
        keys = {p: hashlib.sha256(f"{identity}\0{p}".encode()).digest() for p in set(passages)}
        cache = VectorCache(self.cache / "vectors.sqlite")
        found = cache.get(keys)
        missing = sorted(keys.keys() - found.keys(), key=lambda p: (-len(p), p))
        for batch in self._computed(missing) if missing else ():
            found |= batch
            # Batch by batch, so that an interrupted run resumes.
            cache.put({keys[passage]: vector for passage, vector in batch.items()})
        vectors = np.frombuffer(b"".join(found[passage] for passage in passages), np.float16)
        return vectors.reshape(len(passages), -1).astype(np.float32)

    def _identity(self) -> str:
        files = sorted(Path(self.model).glob("*"))  # a folder's weights may be replaced
        return repr((self.model, MAX_TOKENS, [(f.name, f.stat().st_mtime_ns) for f in files]))

    def _computed(self, passages: list[str]) -> Iterator[dict[str, bytes]]:
        import torch

        network, tokenizer = self.load(self.model)
        tokenizer.split_special_tokens = True
        bar = tqdm(total=len(passages), desc="Encoding", delay=1, leave=False, disable=None)
        with self.device.claimed() as device, bar:
            network.to(device.kind).eval()
            most = _CPU_BATCH_TOKENS if device.kind == "cpu" else _GPU_BATCH_TOKENS
            for batch in _of_like_length(passages, tokenizer, most):
                inputs = tokenizer(
                    batch, padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt"
                ).to(device.kind)
                with torch.inference_mode(), device.autocast():
                    states = network(**inputs).last_hidden_state.float()
                    sums = (states * inputs["attention_mask"][..., None]).sum(dim=1)
                    vectors = torch.nn.functional.normalize(sums).cpu().half().numpy()
                yield {passage: row.tobytes() for passage, row in zip(batch, vectors, strict=True)}
                bar.update(len(batch))


def _of_like_length(passages: list[str], tokenizer: Any, most_tokens: int) -> Iterator[list[str]]:
    """Batches that need next to no padding."""
    for start in range(0, len(passages), _SORTED_AT_ONCE):
        some = passages[start : start + _SORTED_AT_ONCE]
        tokens = tokenizer(some, truncation=True, max_length=MAX_TOKENS)["input_ids"]
        lengths = np.array([len(ids) for ids in tokens])
        order = np.argsort(-lengths, kind="stable")
        while len(order):
            batch, order = np.split(order, [most_tokens // lengths[order[0]]])
            yield [some[place] for place in batch]
