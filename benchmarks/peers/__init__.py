"""Other matchers, each run by a script of this folder in an environment of its own."""

import subprocess
import sys
from pathlib import Path

from benchmarks.datasets import CACHE

REQUIREMENTS = {
    "splink": ["splink==5.0.0", "duckdb==2.0.1"],
    "goldenmatch": ["goldenmatch[polars]==3.22.0"],
}


def command(tool: str, records: Path, clusters: Path) -> list:
    """From a CSV file to one of id and cluster. `tool` is PEER or PEER-VARIANT."""
    peer, *variant = tool.split("-")
    script = Path(__file__).with_name(f"run_{peer}.py")
    return [_python(peer), "-I", script, records, clusters, *variant]


def environment(home: Path) -> dict[str, str]:
    """Nothing is inherited, so no key to a paid model, and nothing learnt in an earlier run."""
    return {"HOME": str(home), "GOLDENMATCH_ANALYTICS": "0", "GOLDENMATCH_LOCAL_LLM": "0"}


def _python(peer: str) -> Path:
    folder, wanted = CACHE / f"{peer}-env", "\n".join(REQUIREMENTS[peer])
    python, installed = folder / "bin" / "python", folder / "requirements.txt"
    if not installed.exists() or installed.read_text() != wanted:
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *REQUIREMENTS[peer]], check=True)
        installed.write_text(wanted)
    return python
