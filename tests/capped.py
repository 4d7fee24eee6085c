"""Runs each case of test_limits.py in a process with little memory and CPU time.

The imports are paid for once, before the processes fork.
"""

import os
import resource
import sys
import traceback
from pathlib import Path

from test_limits import CASES

from machop_pipeline.runtime.errors import InputError

MEMORY, CPU_SECONDS = 1500 * 2**20, 20

for name, (attempt, _) in CASES.items():
    if child := os.fork():
        os.waitpid(child, 0)
        continue
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    folder = Path(sys.argv[1], name)
    folder.mkdir()
    os.chdir(folder)
    try:
        attempt()
        Path("outcome").write_text("accepted")
    except InputError as error:
        Path("outcome").write_text(f"refused: {error}")
    except BaseException:
        Path("outcome").write_text(traceback.format_exc())
    os._exit(0)
