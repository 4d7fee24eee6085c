import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import pytest

from machop_pipeline.runtime.drafts import drafts_in, whole_file

WRITER = """
import pathlib, sys
from machop_pipeline.runtime.drafts import whole_file
with whole_file(pathlib.Path(sys.argv[1])) as draft:
    draft.write_text("half")
    print(flush=True)
    input()
"""


def test_a_killed_writers_draft_is_removed_and_a_live_ones_is_not(tmp_path):
    def drafts_after_a_write():
        with whole_file(tmp_path / "other.csv") as draft:
            draft.write_text("whole")
        return list(tmp_path.glob(".machop-draft-*"))

    command = [sys.executable, "-c", WRITER, tmp_path / "slow.csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        assert len(drafts_after_a_write()) == 1
        writer.kill()

    assert drafts_after_a_write() == []
    assert not (tmp_path / "slow.csv").exists()


def write_many(folder, writer):
    for number in range(400):
        with drafts_in(folder, folder) as scratch:
            (scratch / f"{writer}-{number}").touch()


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, ProcessPoolExecutor])
def test_writers_in_one_folder_do_not_take_each_others_drafts_for_abandoned(pool, tmp_path):
    options = {"mp_context": get_context("spawn")} if pool is ProcessPoolExecutor else {}
    with pool(3, **options) as writers:
        list(writers.map(write_many, [tmp_path] * 3, range(3)))
    assert not list(tmp_path.iterdir())
