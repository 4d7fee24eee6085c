"""Where a transformer runs, and in which precision."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from machop_pipeline.runtime.errors import InputError

KINDS = ("auto", "cuda", "mps", "cpu")
PRECISIONS = ("auto", "fp32", "bf16", "fp16")


@dataclass(frozen=True)
class Device:
    kind: str = "auto"
    precision: str = "auto"

    def __post_init__(self) -> None:
        for name, value, choices in (
            ("device", self.kind, KINDS),
            ("precision", self.precision, PRECISIONS),
        ):
            if value not in choices:
                raise InputError(f"unknown {name} {value!r}. Choose from: {', '.join(choices)}.")

    def resolved(self) -> Device:
        """This device with each `auto` replaced by the best that the machine has."""
        import torch

        present = {"cuda": torch.cuda.is_available(), "mps": torch.mps.is_available(), "cpu": True}
        kind = next(k for k in present if present[k]) if self.kind == "auto" else self.kind
        if not present[kind]:
            raise InputError(f"PyTorch finds no {kind} device here. Set the device to auto or cpu.")
        return Device(kind, _best_precision(kind) if self.precision == "auto" else self.precision)

    @contextmanager
    def claimed(self) -> Iterator[Device]:
        """The resolved device. A GPU is held for one job at a time, and a kill frees it."""
        device = self.resolved()
        with nullcontext() if device.kind == "cpu" else _lock(device.kind):
            yield device

    def autocast(self) -> AbstractContextManager[Any]:
        import torch

        if self.precision == "fp32":
            return nullcontext()
        half = torch.bfloat16 if self.precision == "bf16" else torch.float16
        return torch.autocast(self.kind, half)


AUTO = Device()


def is_out_of_memory(error: RuntimeError) -> bool:
    # Only CUDA has an exception class for it.
    return any(words in str(error) for words in ("out of memory", "can't allocate memory"))


def _best_precision(kind: str) -> str:
    import torch

    if kind == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return "bf16" if kind == "cpu" and "bf16" in fast_cpu_precisions() else "fp32"


def fast_cpu_precisions() -> list[str]:
    """Those that this processor has instructions for. Emulated, they are slower than fp32."""
    import torch

    has = torch.cpu.get_capabilities().get
    present = {
        "bf16": has("avx512_bf16") or has("amx_bf16"),
        "int8": has("avx2") and torch.backends.mkldnn.is_available(),
    }
    return [precision for precision in present if present[precision]]


def _lock(kind: str) -> AbstractContextManager[Any]:
    from filelock import FileLock

    path = Path.home() / ".cache" / "machop" / f"{kind}.lock"
    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(path, is_singleton=True)
