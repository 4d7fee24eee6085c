import importlib
import sys

import pytest
from numba.core.caching import CacheImpl

from machop_pipeline.runtime.compiled import _checksums

HEAD = "from machop_pipeline.runtime.compiled import compiled\n"


@pytest.fixture
def loop(tmp_path, monkeypatch):
    """Imports afresh a compiled function whose helper, in another file, adds `step`."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    (tmp_path / "own_loop.py").write_text(
        f"{HEAD}from own_helper import add\n@compiled\ndef twice(n): return add(add(n))"
    )

    def imported(step):
        (tmp_path / "own_helper.py").write_text(f"{HEAD}@compiled\ndef add(n): return n + {step}")
        importlib.invalidate_caches()
        _checksums.cache_clear()
        for name in ("own_loop", "own_helper"):
            sys.modules.pop(name, None)
        return importlib.import_module("own_loop").twice

    return imported


def test_machine_code_is_kept_until_a_helper_changes(loop):
    assert loop(1)(0) == 2
    again = loop(1)

    assert again(0) == 2 and again.stats.cache_hits
    assert loop(5)(0) == 10


def test_a_damaged_cache_is_replaced(loop, tmp_path):
    loop(1)(0)
    for index in list(tmp_path.rglob("*.nbi")):
        index.write_bytes(b"")

    assert loop(1)(0) == 2
    again = loop(1)
    assert again(0) == 2 and again.stats.cache_hits


def test_it_compiles_where_no_folder_can_be_written(loop, monkeypatch, tmp_path):
    monkeypatch.setattr(CacheImpl, "_locator_classes", [])

    assert loop(1)(0) == 2
    assert not list(tmp_path.rglob("*.nbi"))
