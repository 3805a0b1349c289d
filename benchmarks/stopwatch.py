"""`python stopwatch.py COMMAND...` prints the command's output, wall time and peak memory as JSON.

It is a process of its own because a child starts with its parent's peak memory, and the benchmarks' is large.
"""

import json
import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    started = time.perf_counter()
    child = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, text=True)
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(json.dumps({"seconds": seconds, "megabytes": round(peak / 1e6), "output": child.stdout}))
    sys.exit(child.returncode)
