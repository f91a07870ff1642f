"""AscendCL from C++: a program's start, a large copy, small calls, and memory under threads."""

from __future__ import annotations

import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import ROUNDS, describe_machine, report, verdict

SOURCE = Path(__file__).with_name("acl_calls.cc")


def run_with(toolkit: Path, *command: str | Path) -> str:
    """The output of a command that runs after the toolkit's `set_env.sh`."""
    shell = ["bash", "-c", 'source "$0" && exec "$@"', toolkit / "set_env.sh"]
    return subprocess.check_output([*shell, *command], text=True)


def main(folder: Path) -> None:
    toolkit, program = folder / "toolkit", folder / "acl_calls"
    subprocess.check_output([sys.executable, "-m", "npu_bridge", "toolkit", toolkit])
    run_with(toolkit, "g++", "-O2", "-pthread", SOURCE, "-lascendcl", "-o", program)

    def figures(case: str) -> list[float]:
        return [float(word) for word in run_with(toolkit, program, case).split()]

    def whole_run() -> float:
        started = time.perf_counter()
        figures("start")
        return time.perf_counter() - started

    start = statistics.median(whole_run() for _ in range(ROUNDS))
    print(
        f"{'A program without a model, start to exit':58} {start:5.2f} s",
        verdict(start, at_most=0.5),
    )

    memcpy, to_device, to_host = zip(*(figures("copies") for _ in range(ROUNDS)), strict=True)
    report("64 MiB, aclrtMemcpy to the device / memcpy", to_device, memcpy, at_most=1.1)
    report("64 MiB, aclrtMemcpy to the host / memcpy", to_host, memcpy, at_most=1.1)

    small = zip(*(figures("small") for _ in range(ROUNDS)), strict=True)
    for name, times in zip(("aclrtGetDevice", "aclrtMemcpy of 256 bytes"), small, strict=True):
        print(f"{name:58} {statistics.median(times) * 1e6:5.1f} us")

    # The first round also makes each thread's stack and heap, which the later ones use again.
    growth = [f"{(b - a) / 1024:.0f}" for a, b in itertools.pairwise(figures("threads"))]
    print(f"{'Growth in each round of 100,000 calls from 8 threads':58} {', '.join(growth)} KiB")


if __name__ == "__main__":
    print(describe_machine(), flush=True)
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
