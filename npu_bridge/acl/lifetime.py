"""The calls on the process as a whole: its start, its end and its log."""

from __future__ import annotations

import atexit
import collections
import os
import threading
import time

from npu_bridge import log, runtime
from npu_bridge.acl.config import apply_config
from npu_bridge.acl.core import state
from npu_bridge.acl.core.devices import forget_context
from npu_bridge.acl.core.events import AclEvent
from npu_bridge.acl.core.handles import Handles
from npu_bridge.acl.core.reports import subscriber_of
from npu_bridge.acl.core.state import AclState, Phase
from npu_bridge.acl.core.streams import AclContext, AclStream, exiting
from npu_bridge.acl.models.datasets import DataBuffer, Dataset
from npu_bridge.acl.models.describing import Desc
from npu_bridge.acl.models.loading import AclModel
from npu_bridge.acl.status import (
    AclError,
    Status,
    integer,
    invalid,
    recent,
    releases,
    returns_status,
)
from npu_bridge.runtime.locking import bookkeeping

_EXIT_SECONDS = 10.0
_ACL_WARNING = 2
_MUST_BE_DESTROYED = (AclModel, AclContext, AclStream, AclEvent, Desc, Dataset, DataBuffer)


@returns_status
def init(config_path: str | os.PathLike[str] | None = None) -> None:
    """Start AscendCL, once per process. The JSON file may ask for dumps and profiles."""
    process = state.current
    if process.phase is Phase.NEW:
        apply_config(config_path)
    with bookkeeping:
        if process.phase is not Phase.NEW:
            raise AclError(Status.REPEAT_INITIALIZE, "acl.init() works once in a process.")
        process.phase = Phase.READY


@releases
def finalize() -> None:
    """Wait for queued work, release what is left, and warn of what the program did not release."""
    with bookkeeping:
        process = state.current
        if process.closing:
            raise AclError(Status.REPEAT_FINALIZE, "acl.finalize() works once in a process.")
        state.initialized()
        if subscriber_of(process, threading.get_ident()).in_callback:
            raise AclError(Status.RT_THREAD_SUBSCRIBE, "A callback cannot call acl.finalize().")
        process.closing = True
    if leaks := _close(process):
        recent.message = f"acl.finalize found leaks, and released them: {'; '.join(leaks)}."
        log.warn(recent.message)


def get_soc_name() -> str:
    """Return the name of the chosen chip, or "Ascend910"."""
    return runtime.soc_name()


@returns_status
def app_log(level: int, text: str) -> None:
    """Write to this package's log: a warning for the levels 2 and 3, else at INFO."""
    if not isinstance(text, str):
        raise invalid("text", "a string", text)
    (log.warn if integer("level", level, 0, 3) >= _ACL_WARNING else log.info)(text)


def start_afresh() -> None:
    """Release everything, and allow another `init`. It is for tests."""
    process = state.current
    process.closing = True
    _close(process)
    recent.message = ""
    state.current = AclState()


def _close(process: AclState) -> list[str]:
    with bookkeeping:
        process.phase = Phase.FINALIZED
        leaks = _leaked_handles(process.handles)
        contexts = process.handles.of_kind(AclContext)
        for context in contexts:
            forget_context(process, context)
        process.default_contexts.clear()
    for subscriber in process.subscribers.copy().values():
        subscriber.inbox.put(None)
    for context in contexts:
        context.owner.destroy()
    for model in process.handles.of_kind(AclModel):
        model.close()
    process.profiling.stop(process.profiling.devices)
    process.handles, process.operators = Handles(), {}
    return process.memory.release_all() + leaks


def _leaked_handles(handles: Handles) -> list[str]:
    counts = collections.Counter(
        resource.kind
        for kind in _MUST_BE_DESTROYED
        for resource in handles.of_kind(kind)
        if not (isinstance(resource, AclContext) and resource.is_default)
    )
    return [f"{count} {kind}{'s' * (count > 1)}" for kind, count in counts.items()]


@atexit.register
def _let_running_work_end() -> None:
    """Wait for running work at exit: a thread that is still in TensorFlow can abort Python."""
    process = state.current
    exiting.set()
    contexts = process.handles.of_kind(AclContext)
    queues = [stream.queue for context in contexts for stream in context.streams.copy()]
    deadline = time.monotonic() + _EXIT_SECONDS
    while not all(queue.idle for queue in queues) and time.monotonic() < deadline:
        time.sleep(0.01)
