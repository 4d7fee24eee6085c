"""Keeps each benchmark's rows in results/<name>.json, saved as they end."""

import json
from pathlib import Path

from filelock import FileLock

from benchmarks.datasets import CACHE

RESULTS = Path(__file__).parent / "results"


def saved(benchmark: str) -> dict[str, dict]:
    path = RESULTS / f"{benchmark}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def record(benchmark: str, row: str, **figures: object) -> None:
    figures = {k: round(v, 2) if isinstance(v, float) else v for k, v in figures.items()}
    print(row, figures, flush=True)
    RESULTS.mkdir(exist_ok=True)
    CACHE.mkdir(exist_ok=True)
    with FileLock(CACHE / f"{benchmark}.lock"):
        rows = saved(benchmark) | {row: figures}
        lines = ",\n".join(f" {json.dumps(key)}: {json.dumps(rows[key])}" for key in sorted(rows))
        (RESULTS / f"{benchmark}.json").write_text(f"{{\n{lines}\n}}\n")
