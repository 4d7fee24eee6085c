import subprocess
import sys

from machop_pipeline.runtime.drafts import whole_file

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
