"""How many workers there are, with how many threads and on which cores: MindSpore Lite's rules."""

from __future__ import annotations

import itertools
from typing import NamedTuple

from npu_bridge import log
from npu_bridge.base.messages import must_be
from npu_bridge.inference.context import Cpu
from npu_bridge.inference.topology import Topology

_MAX_PER_CORE = 5
_MAX_AUTOMATIC_THREADS = 8


class WorkerLayout(NamedTuple):
    threads: int
    #: For each worker, the cores that it is bound to, if any.
    cores: list[tuple[int, ...]]


def lay_out(cpu: Cpu, workers_num: int, topology: Topology) -> WorkerLayout:
    usable, listed = topology.usable, cpu.thread_affinity_core_list
    most = _MAX_PER_CORE * usable
    if workers_num > most:
        raise ValueError(must_be("workers_num", f"at most {most}, on {usable} cores", workers_num))
    threads = cpu.thread_num or _automatic_threads(len(listed) or usable, workers_num)
    if threads > most:
        log.warn_once(f"thread_num={threads} is lowered to {most}, on {usable} cores.")
        threads = most
    workers = workers_num or max((len(listed) or usable) // threads, 1)

    mode = cpu.thread_affinity_mode
    if mode not in (0, 1):
        raise ValueError(
            must_be("thread_affinity_mode", "0 (unbound) or 1 (big cores first)", mode)
        )
    if not (mode or listed):
        return WorkerLayout(threads, [()] * workers)
    if not topology.can_bind:
        log.warn_once("This system cannot bind threads to cores, so the workers are unbound.")
        return WorkerLayout(threads, [()] * workers)
    if threads > usable:
        raise ValueError(must_be("thread_num", f"at most {usable} to bind to cores", threads))
    if not listed:
        return WorkerLayout(threads, _assign_cores(topology.nodes, workers, threads))

    known = sorted(itertools.chain(*topology.nodes))
    if len(listed) != workers * threads or not set(listed) <= set(known):
        rule = f"{workers} workers x {threads} threads of the cores {known}"
        raise ValueError(must_be("thread_affinity_core_list", rule, listed))
    groups = _assign_cores([listed], workers, threads)
    return WorkerLayout(threads, groups if mode else [tuple(listed)] * workers)


def _automatic_threads(cores: int, workers_num: int) -> int:
    threads = min(cores // 2, _MAX_AUTOMATIC_THREADS)
    return max(cores // workers_num if workers_num * threads > cores else threads, 1)


def _assign_cores(nodes: list[list[int]], workers: int, threads: int) -> list[tuple[int, ...]]:
    """Assign cores to workers, alternating between NUMA nodes. A single node's are reused."""
    supplies = [itertools.cycle(nodes[0])] if len(nodes) == 1 else list(map(iter, nodes))
    runs = [tuple(itertools.islice(supplies[i % len(nodes)], threads)) for i in range(workers)]
    if any(len(run) < threads for run in runs):
        raise ValueError(
            f"{workers} workers of {threads} threads cannot be bound in turn to NUMA nodes of "
            f"{[len(node) for node in nodes]} cores. Lower workers_num or thread_num."
        )
    return runs
