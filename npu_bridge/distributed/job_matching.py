"""Tells which of the processes that wait in one rendezvous folder belong to one job.

Ranks started by a shell loop share no id, and may differ in their arguments and folders. So they
are compared by how they were started: by their ancestors, commands and environments.
"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import re
import secrets
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

from npu_bridge.base import environment
from npu_bridge.distributed.processes import ProcessId
from npu_bridge.runtime.visibility import VISIBLE_VARIABLE

_NUMBERING = ("RANK_ID", "DEVICE_INDEX", "DEVICE_ID", "ASCEND_DEVICE_ID")
#: Shells and the launcher set these, each rank in its own way.
_IGNORED = ("_", "SHLVL", "OLDPWD", "NPU_BRIDGE_DEFAULTS")


class Arrival(NamedTuple):
    """How a rank describes itself to the others at its first collective."""

    token: str
    rank: int
    process: ProcessId
    #: A digest of the main script, and then its arguments.
    program: list[str]
    #: The token of the rank 0 that it has joined. Rank 0 gives its own once all have come.
    leader: str | None = None

    @classmethod
    def own(cls, rank: int) -> Arrival:
        script, *arguments = sys.argv or [""]
        source = Path(script).read_bytes() if os.path.isfile(script) else os.fsencode(script)
        program = [hashlib.sha256(source).hexdigest(), *arguments]
        return cls(secrets.token_hex(8), rank, ProcessId.own(), program)


class _Invocation(NamedTuple):
    """How a process was started."""

    #: The process and its ancestors, nearest first. Empty for one that cannot be looked up.
    lineage: list[psutil.Process]
    command: list[str]
    variables: dict[str, str]
    #: Its rank and device numbers, by which the ranks of one job may differ.
    numbers: set[str]

    @classmethod
    def of(cls, process: psutil.Process, rank: int) -> _Invocation:
        variables = {k: v for k, v in process.environ().items() if k not in _IGNORED}
        numbers = {str(rank), *(variables[name] for name in _NUMBERING if name in variables)}
        # One visible device is this rank's own. A longer list is the job's.
        if (device := environment.variable(VISIBLE_VARIABLE, variables)).isdecimal():
            numbers.add(device)
        command = [process.cwd(), *process.cmdline()[1:]]
        return cls([process, *process.parents()], command, variables, numbers)


def choose_leader(own: Arrival, arrivals: Sequence[Arrival]) -> Arrival | None:
    """The rank 0 among the live `arrivals` that belongs with `own`, if one does beyond doubt.

    Each of the two must be the other's closest match. A closer process that is still on its way
    to its first collective is waited for.
    """
    with contextlib.suppress(psutil.NoSuchProcess):  # The caller tries again.
        for leader in arrivals:
            is_open = leader.rank == 0 and leader.leader is None and not is_other_job(own, leader)
            if is_open and _prefers(own, leader, arrivals) and _prefers(leader, own, arrivals):
                return leader
    return None


def is_other_job(first: Arrival, second: Arrival) -> bool:
    """Whether two processes seem to belong to different jobs.

    They belong to one if they share a ``JOB_ID``, a parent, or their command and environment.
    """
    if environment.variable("JOB_ID") not in ("", environment.DEFAULT_JOB_ID):
        return False
    a, b = _invocations(first, second)
    if _have_one_parent(a, b):
        return False
    terminals = {invocation.lineage[0].terminal() for invocation in (a, b) if invocation.lineage}
    # Two terminals never have equal environments.
    pairs = itertools.chain(_words(a, b), _values(a, b) if len(terminals) < 2 else ())
    return _differences(pairs, a, b)[0] > 0


def is_duplicate(first: Arrival, second: Arrival) -> bool:
    """Whether the two were started as the same rank in the same way, so that no peer can choose."""
    if first.rank != second.rank or not second.process.is_visible:
        return False
    a, b = _invocations(first, second)
    are_alike = a.command == b.command and not _differences(_values(a, b), a, b)[0]
    return are_alike and _have_one_parent(a, b)


def _prefers(chooser: Arrival, chosen: Arrival, arrivals: Sequence[Arrival]) -> bool:
    """Whether no other process of the rank of `chosen` is as close to `chooser`."""
    ours, theirs = _invocations(chooser, chosen)
    distance = _distance(ours, theirs)
    rivals = [a for a in arrivals if a.rank == chosen.rank and a.token != chosen.token]
    if any(_distance(*_invocations(chooser, a)) <= distance for a in rivals if a.leader is None):
        return False
    ours, _ = _invocations(chooser, chooser)
    if not ours.lineage:
        return True
    arrived = {a.process.pid for a in (chosen, *rivals)}
    return not any(
        _distance(ours, rival) < distance
        for rival in _not_yet_arrived(chosen.rank, arrived)
        if rival.lineage[0] not in (*ours.lineage, *theirs.lineage)
    )


def _not_yet_arrived(rank: int, arrived: set[int]) -> Iterator[_Invocation]:
    """The Python processes whose variables make them `rank` of such a job, and have not come."""
    own = psutil.Process()
    python, size = own.exe(), environment.variable("RANK_SIZE")
    wanted = str(rank), size, environment.variable("JOB_ID") or environment.DEFAULT_JOB_ID
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            given = process.environ() if process.exe() == python else {}
            job_id = given.get("JOB_ID") or environment.DEFAULT_JOB_ID
            if (given.get("RANK_ID"), given.get("RANK_SIZE"), job_id) == wanted:
                invocation = _Invocation.of(process, rank)
                if arrived.isdisjoint(relative.pid for relative in invocation.lineage):
                    yield invocation


def _invocations(first: Arrival, second: Arrival) -> tuple[_Invocation, _Invocation]:
    """How both were started: from the process table, or else from their arrival files."""
    if first.process.is_visible and second.process.is_visible:
        with contextlib.suppress(psutil.AccessDenied):
            a, b = (_Invocation.of(psutil.Process(x.process.pid), x.rank) for x in (first, second))
            return a, b
    a, b = (_Invocation([], x.program, {}, {str(x.rank)}) for x in (first, second))
    return a, b


def _distance(a: _Invocation, b: _Invocation) -> tuple[int, ...]:
    """A sort key: smaller for more shared ancestors, and then for fewer differences."""
    shared = len(set(a.lineage) & set(b.lineage))
    return -shared, *_differences([*_words(a, b), *_values(a, b)], a, b)


def _have_one_parent(a: _Invocation, b: _Invocation) -> bool:
    """Whether one process started both, at most through a wrapper for each rank."""
    shared = set(a.lineage) & set(b.lineage)
    return bool(shared) and all(
        _is_wrapper(process, parent, invocation)
        for invocation in (a, b)
        for process, parent in itertools.pairwise(invocation.lineage[1:])
        if process not in shared
    )


def _is_wrapper(process: psutil.Process, parent: psutil.Process, invocation: _Invocation) -> bool:
    """Whether an ancestor is there for one rank: a subshell, or a script that was told the rank."""
    try:
        words, variables = process.cmdline(), process.environ()
        defaults = variables.get("NPU_BRIDGE_DEFAULTS", "")
        told = [variables.get(name) for name in _NUMBERING if f"{name}=" not in defaults]
        arguments = [word.rpartition("=")[2] for word in words]
        return not invocation.numbers.isdisjoint([*told, *arguments]) or words == parent.cmdline()
    except psutil.AccessDenied:
        return False


def _words(a: _Invocation, b: _Invocation) -> Iterable[tuple[str, str]]:
    return itertools.zip_longest(a.command, b.command, fillvalue="")


def _values(a: _Invocation, b: _Invocation) -> Iterable[tuple[str, str]]:
    names = (a.variables.keys() | b.variables.keys()) - set(_NUMBERING)
    return [(a.variables.get(name, ""), b.variables.get(name, "")) for name in names]


def _differences(
    pairs: Iterable[tuple[str, str]], a: _Invocation, b: _Invocation
) -> tuple[int, int]:
    """How many pairs differ by more than the ranks' own numbers, and how many differ at all."""

    def is_explained(ours: str, theirs: str) -> bool:
        parts = itertools.zip_longest(re.split(r"(\d+)", ours), re.split(r"(\d+)", theirs))
        return all(x == y or (x in a.numbers and y in b.numbers) for x, y in parts)

    unequal = [(ours, theirs) for ours, theirs in pairs if ours != theirs]
    return sum(not is_explained(*pair) for pair in unequal), len(unequal)
