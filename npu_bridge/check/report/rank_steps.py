"""Compares the graphs that a job's ranks run in each step."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from npu_bridge.base.messages import count
from npu_bridge.check.report import replicas
from npu_bridge.check.report.findings import ERROR, Finding
from npu_bridge.graph.source_lines import SourceLine


@dataclass
class Root:
    """An op that a step fetches, and where the script builds it."""

    op: str
    type: str
    file: str | None
    line: int | None


@dataclass
class StepSummary:
    """A digest of one step's ops, without the input pipeline and constants, which may differ."""

    digest: str
    size: int
    roots: list[Root]


@dataclass
class RankSteps:
    """The steps with a collective that one rank has run, in order, and what it has trained with."""

    job: str
    rank: int
    digests: list[str] = field(default_factory=list)
    summaries: dict[str, StepSummary] = field(default_factory=dict)
    replica: replicas.Replica = field(default_factory=replicas.Replica)


def differences(processes: Iterable[RankSteps]) -> Iterator[Finding]:
    """Yield what is wrong between each job's ranks. `processes` are in the order of their ends."""
    runs: dict[str, dict[int, list[RankSteps]]] = defaultdict(lambda: defaultdict(list))
    for process in processes:
        runs[process.job][process.rank].append(process)
    for by_rank in runs.values():
        for first, *others in zip(*(by_rank[rank] for rank in sorted(by_rank)), strict=False):
            found = (finding for other in others for finding in _between(first, other))
            yield from itertools.islice(found, 1)
            yield from replicas.faults([process.replica for process in (first, *others)])


def _between(first: RankSteps, second: RankSteps) -> Iterator[Finding]:
    for step, digests in enumerate(zip(first.digests, second.digests, strict=False)):
        if digests[0] == digests[1]:
            continue
        pair = zip((first, second), digests, strict=True)
        (other, small), (rank, large) = sorted(
            ((process.rank, process.summaries[digest]) for process, digest in pair),
            key=lambda each: each[1].size,
        )
        shared = {root.op for root in small.roots}
        extra = [root for root in large.roots if root.op not in shared]
        root = (extra or large.roots)[0]
        yield Finding(
            "ranks-differ",
            ERROR,
            f"The ranks run different graphs in step {step}: rank {rank} has "
            f"{count(large.size, 'op')}, and rank {other} has {small.size:,}. "
            + (f"Only rank {rank} fetches {root.op} ({root.type}). " if extra else "")
            + "Cards that have compiled different graphs wait for each other for ever.",
            "Build and fetch the same on all ranks, summaries too, and let only one write it out.",
            SourceLine(root.file, root.line) if root.file and root.line else None,
            root.op,
        )
