"""The calls on events."""

from __future__ import annotations

from npu_bridge import runtime
from npu_bridge.acl.core import state
from npu_bridge.acl.core.contexts import current_context, find_stream
from npu_bridge.acl.core.handles import Resource
from npu_bridge.acl.core.streams import Blockers
from npu_bridge.acl.status import AclError, Status, releases, returns_pair, returns_status
from npu_bridge.runtime.locking import bookkeeping


class AclEvent(Resource):
    kind = "event"

    def __init__(self) -> None:
        self.mark = runtime.Event()
        self.is_recorded = False
        self.blockers = Blockers()

    @property
    def is_complete(self) -> bool:
        return self.is_recorded and self.mark.query()


@returns_pair(int)
def create_event() -> int:
    current_context()
    return state.current.handles.add(AclEvent())


@releases
def destroy_event(event: int) -> None:
    """Destroy an event. Streams that already wait for it still do."""
    state.current.handles.remove(_find(event))


@returns_status
def record_event(event: int, stream: int) -> None:
    """Put the event behind the work queued on the stream so far."""
    found, on = _find(event), find_stream(stream)
    found.mark.record(on.queue)
    found.is_recorded, found.blockers = True, on.blockers


@returns_status
def reset_event(event: int, stream: int) -> None:
    """Forget the latest record. Streams that already wait for it still do."""
    found = _find(event)
    find_stream(stream)
    found.is_recorded, found.blockers = False, Blockers()
    found.mark.reset()


@returns_status
def synchronize_event(event: int) -> None:
    found = _find(event)
    found.blockers.refuse_deadlock()
    found.mark.synchronize()


@returns_status
def stream_wait_event(stream: int, event: int) -> None:
    """Hold the stream's later work back until the event's latest record, if any, is reached."""
    waiting, found = find_stream(stream), _find(event)
    waiting.queue.wait_event(found.mark)
    with bookkeeping:
        waiting.blockers = waiting.blockers.plus(*found.blockers.pending)


@returns_pair(lambda: 1)
def query_event(event: int) -> int:
    """Return 0 if the event is complete, else 1: the opposite of `query_event_status`."""
    return int(not _find(event).is_complete)


@returns_pair(int)
def query_event_status(event: int) -> int:
    """Return 1 if the event is complete, else 0."""
    return int(_find(event).is_complete)


@returns_pair(float)
def event_elapsed_time(start: int, end: int) -> float:
    """Return the host's milliseconds between two events that are complete."""
    milliseconds = _find(start).mark.elapsed_ms(_find(end).mark)
    if milliseconds < 0:
        message = f"The end event was reached {-milliseconds:.3f} ms before the start event."
        raise AclError(Status.RT_EVENT_TIMESTAMP_REVERSAL, message)
    return milliseconds


def _find(handle: object) -> AclEvent:
    return state.initialized().handles.get(AclEvent, handle)
