"""The cores that this process may use, as Linux describes them."""

from __future__ import annotations

import math
import os
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple


class Topology(NamedTuple):
    #: For each NUMA node, its cores: physical before hyperthreads, and big before small.
    nodes: list[list[int]]
    #: How many of them the container's quota can keep busy.
    usable: int
    can_bind: bool = True


def read_topology(system: Path = Path("/sys")) -> Topology:
    can_bind = hasattr(os, "sched_setaffinity")
    allowed = os.sched_getaffinity(0) if can_bind else set(range(os.cpu_count() or 1))
    nodes = defaultdict(list)
    taken: dict[str, int] = defaultdict(int)
    for core in sorted(allowed):
        folder = system / f"devices/system/cpu/cpu{core}"
        siblings = _read(folder / "topology/thread_siblings_list") or str(core)
        speed = int(_read(folder / "cpufreq/cpuinfo_max_freq") or 0)
        node = next((path.name for path in folder.glob("node[0-9]*")), "")
        nodes[node].append((taken[siblings], -speed, core))
        taken[siblings] += 1
    ordered = [[core for *_, core in sorted(cores)] for cores in nodes.values()]
    return Topology(
        ordered, min(len(allowed), _quota(system / "fs/cgroup") or len(allowed)), can_bind
    )


def _quota(cgroup: Path) -> int | None:
    version_1 = [_read(cgroup / f"cpu/cpu.cfs_{name}_us") for name in ("quota", "period")]
    allowed, period = _read(cgroup / "cpu.max").split() or version_1
    return math.ceil(int(allowed) / int(period)) if allowed.isdigit() else None


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
