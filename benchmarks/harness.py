"""Times contenders in turn, and prints ratios with their spread."""

from __future__ import annotations

import os
import platform
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

ROUNDS = int(os.environ.get("BENCH_ROUNDS", 5))
#: Without it, only the rows that have the main targets are run.
IS_FULL = bool(os.environ.get("BENCH_FULL"))

if TYPE_CHECKING:  # The Python of TensorFlow 1.15 cannot evaluate it.
    Times = dict[str, list[float]]


def in_turn(contenders: Mapping[str, Callable[[], float]], rounds: int = ROUNDS) -> Times:
    """Each contender gives the seconds that it took. The order alternates from round to round."""
    times: Times = {name: [] for name in contenders}
    for number in range(rounds):
        for name in list(contenders)[:: -1 if number % 2 else 1]:
            times[name].append(contenders[name]())
    return times


def timer(work: Callable[[], object], seconds: float = 0.3) -> Callable[[], float]:
    """A contender that repeats `work` for a while, and gives its median time."""

    def measure() -> float:
        times: list[float] = []
        while len(times) < 3 or sum(times) < seconds:
            started = time.perf_counter()
            work()
            times.append(time.perf_counter() - started)
        time.sleep(0.05)  # Its threads spin for a moment, and would slow the next contender.
        return statistics.median(times)

    return measure


def report(
    label: str,
    above: Sequence[float],
    below: Sequence[float],
    at_least: float | None = None,
    at_most: float | None = None,
) -> None:
    """Print the median, least and greatest of the rounds' ratios `above` / `below`."""
    ratios = [a / b for a, b in zip(above, below, strict=True)]
    ratio = statistics.median(ratios)
    times = " / ".join(f"{statistics.median(side) * 1000:.4g}" for side in (above, below))
    spread = f"({min(ratios):.2f} to {max(ratios):.2f})"
    print(f"{label:58} {ratio:5.2f} x {spread:17} {times + ' ms':22}", end="")
    print(verdict(ratio, at_least, at_most), flush=True)


def verdict(value: float, at_least: float | None = None, at_most: float | None = None) -> str:
    if at_least is not None:
        return f"at least {at_least}: {'met' if value >= at_least else 'MISSED'}"
    if at_most is not None:
        return f"at most {at_most}: {'met' if value <= at_most else 'MISSED'}"
    return ""


def peak_mib() -> float:
    """This process's peak of resident memory. getrusage would count its parent's too."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def report_memory(ours: float, stock: float) -> None:
    ratio = ours / stock
    print(f"  peak memory {ours:.0f} MiB, {ratio:.2f} x", verdict(ratio, at_most=1.2), flush=True)


def describe_machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    cpu = names[0] if names else platform.processor()
    return f"{cpu}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.2f}"
