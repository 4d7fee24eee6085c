"""The cost of one whole process.

A process's peak memory starts from its parent's, so this small script stands between the two.
"""

import json
import os
import subprocess
import sys
import time


def cost(command: list, **options: object) -> dict[str, float]:
    """Wall-clock seconds, CPU seconds with those of its children, and the largest one's peak."""
    timed = [sys.executable, "-I", "-S", __file__, *map(str, command)]
    done = subprocess.run(timed, capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{' '.join(timed[4:])} failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout)


if __name__ == "__main__":
    start = time.perf_counter()
    process = subprocess.Popen(sys.argv[1:], stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    figures = {
        "seconds": time.perf_counter() - start,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "megabytes": usage.ru_maxrss // 1024,
    }
    print(json.dumps(figures))
    sys.exit(os.waitstatus_to_exitcode(status))
