"""Contexts and streams as AscendCL sees them: the runtime's, with handles and its rules."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import NamedTuple

from npu_bridge import runtime
from npu_bridge.acl.core.handles import Resource
from npu_bridge.acl.core.subscribers import AnyThread, Subscriber, current_thread
from npu_bridge.acl.status import AclError, Status

#: Set when the program ends. No queued work starts after that.
exiting = threading.Event()


class BlockingCallback(NamedTuple):
    """A callback that blocks its stream until `thread` has run it."""

    thread: AnyThread | None
    stream: runtime.Stream
    number: int
    launch: Future[None]
    callback: Future[None]

    @property
    def is_over(self) -> bool:
        return self.callback.done() or self.launch.done()


class Blockers:
    """The blocking callbacks that must run before a stream reaches some point."""

    def __init__(self, blockers: Iterable[BlockingCallback] = ()) -> None:
        # A stream runs in order, so its latest callback for a thread implies the earlier ones.
        pending = (blocker for blocker in blockers if not blocker.is_over)
        in_order = sorted(pending, key=lambda blocker: blocker.number)
        self.pending = tuple(
            {(blocker.thread, blocker.stream): blocker for blocker in in_order}.values()
        )

    def plus(self, *blockers: BlockingCallback) -> Blockers:
        return Blockers((*self.pending, *blockers))

    def refuse_deadlock(self) -> None:
        for blocker in self.pending:
            if blocker.thread is current_thread() and not blocker.is_over:
                raise AclError(
                    Status.RT_THREAD_SUBSCRIBE,
                    f"This wait would never end: {blocker.stream.name} is held by a blocking "
                    "callback that this same thread has yet to run or to finish.",
                )


class AclStream(Resource):
    kind = "stream"

    def __init__(self, context: AclContext, queue: runtime.Stream) -> None:
        self.context = context
        self.queue = queue
        self.subscriber: Subscriber | None = None
        self.blockers = Blockers()
        self.has_dropped_work = False

    def launch(self, work: Callable[[], None]) -> Future[None]:
        if exiting.is_set():
            raise AclError(Status.UNINITIALIZE, "The program is ending, so no work can be queued.")

        def unless_exiting() -> None:
            if exiting.is_set():
                self.has_dropped_work = True
            else:
                work()

        return self.queue.launch(unless_exiting)


class AclContext(Resource):
    """A context with a handle.

    Even a default one is not the runtime's default context, which training uses and a reset would
    destroy.
    """

    kind = "context"

    def __init__(self, device: runtime.Device, *, is_default: bool) -> None:
        self.device = device
        self.is_default = is_default
        self.owner = device.create_context()
        self.default_stream = AclStream(self, self.owner.default_stream)
        self.streams = {self.default_stream}
        #: Why it can no longer be current.
        self.ended: str | None = None

    def refuse_deadlock(self) -> None:
        for stream in self.streams.copy():
            stream.blockers.refuse_deadlock()
