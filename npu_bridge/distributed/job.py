"""Runs this process's collectives. It joins its job at the first one."""

from __future__ import annotations

import functools
import hashlib
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from npu_bridge.base.messages import show
from npu_bridge.distributed import ranks, rendezvous
from npu_bridge.distributed.group import Array, Group
from npu_bridge.distributed.link import Link, WaitSpec, find_binding
from npu_bridge.distributed.rendezvous import Rendezvous
from npu_bridge.distributed.send_receive import Receiver, Sender
from npu_bridge.options import job_variables

#: With its kind and the types and shapes of its tensors, these tell a collective from all others.
_IDENTITY = ("group", "reduction", "root", "place")


class Job:
    """This process's connections to the other ranks. It runs one collective at a time."""

    def __init__(self) -> None:
        #: None until the ranks have met.
        self.rendezvous: Rendezvous | None = None
        self._rank = ranks.world_rank()
        self._endpoints: dict[tuple[str, tuple[int, ...]], Any] = {}
        self._lock = threading.Lock()

    def run(
        self,
        collective: Mapping[str, Any],
        name: str,
        arrays: Sequence[Array],
        timeout: int | None = None,
    ) -> list[Array]:
        """Run the collective that a tag describes. Returns a result for each array."""
        kind, members = collective["kind"], tuple(collective["members"])
        wait = WaitSpec(f"the {kind} {show(name)}", timeout or job_variables.execution_timeout())
        with self._lock:
            if self.rendezvous is None:
                find_binding()  # Without Gloo, fail before waiting for the others.
                size, limit = ranks.get_rank_size(), job_variables.connect_timeout()
                self.rendezvous = rendezvous.meet(self._rank, size, limit)
            if kind in ("send", "receive"):
                return self._send_or_receive(wait, collective, arrays[0])
            return self._in_group(wait, collective, self._endpoint("group", members, wait), arrays)

    def _in_group(
        self, wait: WaitSpec, collective: Mapping[str, Any], group: Group, arrays: Sequence[Array]
    ) -> list[Array]:
        kind = collective["kind"]
        details = (f"{key}={collective[key]}" for key in _IDENTITY if key in collective)
        summary = " ".join([kind, *details])
        if kind == "leave":
            group.leave(wait)
            return []
        if kind == "broadcast":
            return group.broadcast(wait, summary, arrays, collective["root"])
        if kind == "allgather":
            return group.allgather(wait, summary, arrays)
        if kind == "all_to_all_v":
            return [group.all_to_all_v(wait, summary, *arrays), *arrays[1:]]
        results = group.allreduce(wait, summary, arrays, collective["reduction"])
        keeps_own = kind == "reduce" and collective["members"][collective["root"]] != self._rank
        return list(arrays) if keeps_own else results

    def _send_or_receive(
        self, wait: WaitSpec, collective: Mapping[str, Any], array: Array
    ) -> list[Array]:
        peer = collective["members"][collective["peer"]]
        tag = f"{collective['group'][:100]}/{collective['sr_tag']}"
        if collective["kind"] == "receive":
            return [self._endpoint("pair", (peer, self._rank), wait).receive(wait, tag, array)]
        self._endpoint("pair", (self._rank, peer), wait).send(wait, tag, array)
        return [array]

    def _endpoint(self, use: str, members: tuple[int, ...], wait: WaitSpec) -> Any:
        """This rank's end of the link among `members`, which is made on first use."""
        assert self.rendezvous is not None
        if (use, members) not in self._endpoints:
            name = f"{use}-{hashlib.sha256(repr(members).encode()).hexdigest()[:16]}"
            link = Link(self.rendezvous, name, members, self._rank)
            if use == "group":
                self._endpoints[use, members] = Group(link, members, self._rank)
                link.connect(wait)
            elif members[0] == self._rank:
                self._endpoints[use, members] = Sender(link, wait)
            else:
                self._endpoints[use, members] = Receiver(link, wait, members[0])
        return self._endpoints[use, members]


@functools.cache
def current() -> Job:
    return Job()
