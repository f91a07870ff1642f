"""Runs every benchmark, each in a fresh process."""

import os
import subprocess
import sys

from benchmarks.harness import describe_machine

print(describe_machine(), flush=True)
quiet = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3"}
for name in ("training", "adamw", "overheads", "distributed", "inference", "acl", "sharding"):
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], env=quiet, check=True)
