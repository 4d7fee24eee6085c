"""Asks Great Expectations whether a table meets one expectation.

Importing it takes longer than all the steps that follow a new label, so `machop run` does that in
a second process while this one loads Dagster.
"""

from __future__ import annotations

import gc
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa

_helpers: list[subprocess.Popen[bytes]] = []


@contextmanager
def evaluated_aside() -> Iterator[None]:
    if "great_expectations" in sys.modules:
        yield
        return
    # Where the helper fails, this process takes over, and shows the error.
    command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
    _helpers.append(subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL))
    try:
        yield
    finally:
        _helpers[-1].kill()
        _helpers.pop().communicate()


def holds(kind: str, arguments: dict[str, Any], data: pa.Table) -> bool:
    for helper in _helpers:
        assert helper.stdin and helper.stdout
        question = data.replace_schema_metadata({"rule": json.dumps([kind, arguments])})
        with suppress(OSError, ValueError):
            with pa.ipc.new_stream(helper.stdin, question.schema) as stream:
                stream.write(question)
            helper.stdin.flush()
            return json.loads(helper.stdout.readline())
    gx = _import()
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = gx.data_context.types.base.ProgressBarsConfig(globally=False)
    frames = context.data_sources.add_pandas("machop").add_dataframe_asset("checked")
    batch = frames.add_batch_definition_whole_dataframe("whole").get_batch(
        {"dataframe": data.to_pandas()}
    )
    return bool(batch.validate(getattr(gx.expectations, kind)(**arguments)).success)


def _import() -> Any:
    os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")
    import great_expectations

    return great_expectations


def _answer_until_closed() -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    gc.disable()
    _import()
    gc.freeze()
    gc.enable()
    while True:
        data = pa.ipc.open_stream(sys.stdin.buffer).read_all()
        kind, arguments = json.loads(data.schema.metadata[b"rule"])
        print(json.dumps(holds(kind, arguments, data)), file=answers, flush=True)


if __name__ == "__main__":
    _answer_until_closed()
