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
from npu_bridge.distributed.link import Link, Wait, find_binding
from npu_bridge.distributed.rendezvous import Rendezvous
from npu_bridge.distributed.send_receive import Receiver, Sender
from npu_bridge.options import job_variables

#: With its kind and the types and shapes of its tensors, these tell a collective from all others.
_IDENTITY = ("group", "reduction", "root", "place")


class Job:
    """Runs one collective at a time."""

    def __init__(self) -> None:
        #: None until the ranks have met.
        self.rendezvous: Rendezvous | None = None
        self._rank = ranks.world_rank()
        self._ends: dict[tuple[str, tuple[int, ...]], Any] = {}
        self._lock = threading.Lock()

    def run(
        self,
        collective: Mapping[str, Any],
        name: str,
        arrays: Sequence[Array],
        timeout: int | None = None,
    ) -> list[Array]:
        """Carry out what a tag describes. There is a result of the same type for each array."""
        kind, members = collective["kind"], tuple(collective["members"])
        wait = Wait(f"the {kind} {show(name)}", timeout or job_variables.execution_timeout())
        with self._lock:
            if self.rendezvous is None:
                self.rendezvous = self._meet()
            if kind in ("send", "receive"):
                return self._pass_on(wait, collective, members[collective["peer"]], arrays[0])
            return self._in_group(wait, collective, self._end("group", members, wait), arrays)

    def _meet(self) -> Rendezvous:
        find_binding()
        return rendezvous.meet(self._rank, ranks.get_rank_size(), job_variables.connect_timeout())

    def _in_group(
        self, wait: Wait, collective: Mapping[str, Any], group: Group, arrays: Sequence[Array]
    ) -> list[Array]:
        kind = collective["kind"]
        details = (f"{key}={collective[key]}" for key in _IDENTITY if key in collective)
        terms = " ".join([kind, *details])
        if kind == "leave":
            group.leave(wait)
            return []
        if kind == "broadcast":
            return group.broadcast(wait, terms, arrays, collective["root"])
        if kind == "allgather":
            return [group.allgather(wait, terms, array) for array in arrays]
        if kind == "all_to_all_v":
            return [group.all_to_all_v(wait, terms, *arrays), *arrays[1:]]
        results = group.allreduce(wait, terms, arrays, collective["reduction"])
        is_bystander = kind == "reduce" and collective["members"][collective["root"]] != self._rank
        return list(arrays) if is_bystander else results

    def _pass_on(
        self, wait: Wait, collective: Mapping[str, Any], peer: int, array: Array
    ) -> list[Array]:
        tag = f"{collective['group'][:100]}/{collective['sr_tag']}"
        if collective["kind"] == "receive":
            return [self._end("mail", (peer, self._rank), wait).receive(wait, tag, array)]
        self._end("mail", (self._rank, peer), wait).send(wait, tag, array)
        return [array]

    def _end(self, use: str, members: tuple[int, ...], wait: Wait) -> Any:
        """This rank's end of the link among `members`, which is made on first use."""
        assert self.rendezvous is not None
        if (use, members) not in self._ends:
            name = f"{use}-{hashlib.sha256(repr(members).encode()).hexdigest()[:16]}"
            link = Link(self.rendezvous, name, members, self._rank)
            if use == "group":
                self._ends[use, members] = Group(link, members, self._rank)
                link.connect(wait)
            elif members[0] == self._rank:
                self._ends[use, members] = Sender(link, wait)
            else:
                self._ends[use, members] = Receiver(link, wait, members[0])
        return self._ends[use, members]


@functools.cache
def current() -> Job:
    return Job()
