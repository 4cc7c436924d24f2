"""Runs a command, and ends stdout with its wall time and peak memory as a JSON line.

A child's peak starts at its parent's size, so the parent has to be as small as this.
"""

import json
import resource
import subprocess
import sys
import time

start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, timeout=600)
elapsed = time.perf_counter() - start
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(json.dumps({"ms": elapsed * 1000, "peakBytes": peak if sys.platform == "darwin" else peak * 1024}))
