"""This process's part in a job of several ranks. It joins at its first collective."""

from __future__ import annotations

import functools
import hashlib
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from npu_bridge.base.messages import show
from npu_bridge.distributed import ranks, rendezvous
from npu_bridge.distributed.group import Array, Group
from npu_bridge.distributed.link import Errand, Link, find_binding
from npu_bridge.distributed.mail import Inbox, Outbox
from npu_bridge.distributed.rendezvous import Meeting
from npu_bridge.options import job_variables

#: With its kind and the types and shapes of its tensors, these tell a collective from all others.
_IDENTITY = ("group", "reduction", "root", "place")


class Job:
    """Runs one collective at a time."""

    def __init__(self) -> None:
        #: None until the ranks have met.
        self.meeting: Meeting | None = None
        self._rank = ranks.world_rank()
        self._ends: dict[tuple[str, tuple[int, ...]], Any] = {}
        self._turn = threading.Lock()

    def run(
        self,
        collective: Mapping[str, Any],
        name: str,
        arrays: Sequence[Array],
        timeout: int | None = None,
    ) -> list[Array]:
        """Carry out what a tag describes. There is a result of the same type for each array."""
        kind, members = collective["kind"], tuple(collective["members"])
        errand = Errand(f"the {kind} {show(name)}", timeout or job_variables.execution_timeout())
        with self._turn:
            if self.meeting is None:
                self.meeting = self._meet()
            if kind in ("send", "receive"):
                return self._pass_on(errand, collective, members[collective["peer"]], arrays[0])
            return self._in_group(errand, collective, self._end("group", members, errand), arrays)

    def _meet(self) -> Meeting:
        find_binding()
        return rendezvous.meet(self._rank, ranks.get_rank_size(), job_variables.connect_timeout())

    def _in_group(
        self, errand: Errand, collective: Mapping[str, Any], group: Group, arrays: Sequence[Array]
    ) -> list[Array]:
        kind = collective["kind"]
        details = (f"{key}={collective[key]}" for key in _IDENTITY if key in collective)
        terms = " ".join([kind, *details])
        if kind == "leave":
            group.leave(errand)
            return []
        if kind == "broadcast":
            return group.broadcast(errand, terms, arrays, collective["root"])
        if kind == "allgather":
            return [group.allgather(errand, terms, array) for array in arrays]
        if kind == "all_to_all_v":
            return [group.all_to_all_v(errand, terms, *arrays), *arrays[1:]]
        results = group.allreduce(errand, terms, arrays, collective["reduction"])
        is_bystander = kind == "reduce" and collective["members"][collective["root"]] != self._rank
        return list(arrays) if is_bystander else results

    def _pass_on(
        self, errand: Errand, collective: Mapping[str, Any], peer: int, array: Array
    ) -> list[Array]:
        tag = f"{collective['group'][:100]}/{collective['sr_tag']}"
        if collective["kind"] == "receive":
            return [self._end("mail", (peer, self._rank), errand).receive(errand, tag, array)]
        self._end("mail", (self._rank, peer), errand).send(errand, tag, array)
        return [array]

    def _end(self, use: str, members: tuple[int, ...], errand: Errand) -> Any:
        """This rank's end of the link among `members`, which is made on first use."""
        assert self.meeting is not None
        if (use, members) not in self._ends:
            name = f"{use}-{hashlib.sha256(repr(members).encode()).hexdigest()[:16]}"
            link = Link(self.meeting, name, members, self._rank)
            if use == "group":
                self._ends[use, members] = Group(link, members, self._rank)
                link.connect(errand)
            elif members[0] == self._rank:
                self._ends[use, members] = Outbox(link, errand)
            else:
                self._ends[use, members] = Inbox(link, errand, members[0])
        return self._ends[use, members]


@functools.cache
def current() -> Job:
    return Job()
