"""Runs every benchmark, each in a fresh process."""

import os
import subprocess
import sys

from benchmarks.harness import IS_FULL, describe_machine

print(describe_machine(), flush=True)
quiet = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3"}
names = ["sessions", "functions", "training", "inference", "adamw", "distributed"]
more = ["kernels", "commands", "onednn", "overheads", "acl", "acl_c", "conversion", "sharding"]
for name in names + more * IS_FULL:
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], env=quiet, check=True)
