"""Opens stored arrays without reading them."""

from __future__ import annotations

import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

_KINDS = {"F": "f", "I": "i", "U": "u"}


def map_arrays(path: Path) -> dict[str, NDArray]:
    """A safetensors file's arrays, paged in as they are used. The library would copy them all."""
    # Copy on write, since compiled kernels would be built again for read-only arrays.
    data = np.asarray(np.memmap(path, mode="c"))
    start = 8 + int(data[:8].view("<u8")[0])
    arrays = {}
    for name, about in json.loads(data[8:start].tobytes()).items():
        kind, (begin, end) = about["dtype"], about["data_offsets"]
        dtype = "?" if kind == "BOOL" else f"<{_KINDS[kind[0]]}{int(kind[1:]) // 8}"
        arrays[name] = data[start + begin : start + end].view(dtype).reshape(about["shape"])
    return arrays
