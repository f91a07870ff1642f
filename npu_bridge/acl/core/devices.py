"""The calls on devices, contexts and streams."""

from __future__ import annotations

from npu_bridge import runtime
from npu_bridge.acl.core import state
from npu_bridge.acl.core.contexts import current_context, find_stream, is_null
from npu_bridge.acl.core.state import AclState
from npu_bridge.acl.core.streams import AclContext, AclStream
from npu_bridge.acl.status import AclError, Status, integer, releases, returns_pair, returns_status
from npu_bridge.runtime.locking import bookkeeping
from npu_bridge.runtime.machine import shares_memory

_ACL_DEVICE, _ACL_HOST = 0, 1


@returns_pair(lambda: _ACL_HOST)
def get_run_mode() -> int:
    """Return ``ACL_HOST``, or ``ACL_DEVICE`` on a board. Helper libraries ask before `init`."""
    state.unfinalized()
    return _ACL_DEVICE if shares_memory() else _ACL_HOST


@returns_pair(int)
def get_device_count() -> int:
    state.unfinalized()
    return runtime.device_count()


@returns_status
def set_device(device_id: int) -> None:
    """Make the device's default context current for this thread."""
    with bookkeeping:
        process = state.initialized()
        device = _find_device(device_id)
        if device.id not in process.default_contexts:
            process.default_contexts[device.id] = _new_context(process, device, is_default=True)
        _make_current(process, process.default_contexts[device.id])


@returns_pair(int)
def get_device() -> int:
    return current_context().device.id


@releases
def reset_device(device_id: int) -> None:
    """Drop the default context, once its work is done. The others can then only be destroyed."""
    with bookkeeping:
        process = state.initialized()
        device = _find_device(device_id)
        default = process.default_contexts.get(device.id)
        if default is not None:
            default.refuse_deadlock()
            del process.default_contexts[device.id]
            forget_context(process, default)
        for context in _contexts_of(process, device):
            context.ended = "is of a device that was reset"
    if default is not None:
        default.owner.destroy()


@returns_status
def synchronize_device() -> None:
    """Wait for the streams of every context of the current device."""
    device = current_context().device
    with bookkeeping:
        contexts = _contexts_of(state.current, device)
        streams = [stream for context in contexts for stream in context.streams]
    for context in contexts:
        context.refuse_deadlock()
    device.synchronize([stream.queue for stream in streams])


@returns_pair(int)
def create_context(device_id: int) -> int:
    """Make a context, which becomes current for this thread."""
    with bookkeeping:
        process = state.initialized()
        context = _new_context(process, _find_device(device_id), is_default=False)
    _make_current(process, context)
    return context.handle


@releases
def destroy_context(context: int) -> None:
    """Destroy a context and its streams, once their work is done."""
    with bookkeeping:
        process = state.initialized()
        found = None if is_null(context, "context") else process.handles.get(AclContext, context)
        if found is None or found.is_default:
            message = "A default context cannot be destroyed. Call reset_device."
            raise AclError(Status.RT_PARAM_INVALID, message)
        found.refuse_deadlock()
        forget_context(process, found)
    found.owner.destroy()


@returns_status
def set_context(context: int) -> None:
    """Make a context current. Null means the default one of the device this thread used last."""
    process = state.initialized()
    if not is_null(context, "context"):
        found = process.handles.get(AclContext, context)
    elif (default := process.default_contexts.get(process.thread.device_id or 0)) is not None:
        found = default
    else:
        raise AclError(Status.RT_CONTEXT_NULL, "There is no default context. Call set_device.")
    if found.ended:
        raise AclError(Status.RT_INVALID_HANDLE, f"The context {found.handle} {found.ended}.")
    _make_current(process, found)


@returns_pair(int)
def get_context() -> int:
    return current_context().handle


@returns_pair(int)
def create_stream() -> int:
    with bookkeeping:
        context = current_context()
        stream = AclStream(context, context.owner.create_stream())
        context.streams.add(stream)
        return state.current.handles.add(stream)


@releases
def destroy_stream(stream: int) -> None:
    """Destroy a stream, once its work is done."""
    with bookkeeping:
        process = state.initialized()
        if is_null(stream, "stream"):
            raise AclError(Status.RT_PARAM_INVALID, "A default stream cannot be destroyed.")
        found = process.handles.get(AclStream, stream)
        if not found.context.ended:  # Else its context can never be current again.
            find_stream(stream)
        found.blockers.refuse_deadlock()
        _forget_stream(process, found)
    found.context.owner.destroy_stream(found.queue)


@returns_status
def synchronize_stream(stream: int) -> None:
    """Wait for the work queued so far. The status is that of the first piece that failed."""
    _synchronize(find_stream(stream), None)


@returns_status
def synchronize_stream_with_timeout(stream: int, timeout: int) -> None:
    """Wait for at most `timeout` milliseconds, or without a limit for -1."""
    _synchronize(find_stream(stream), timeout_seconds(timeout))


def timeout_seconds(timeout: object) -> float | None:
    milliseconds = integer("timeout", timeout, -1, 2**31 - 1)
    return None if milliseconds == -1 else milliseconds / 1000


def forget_context(process: AclState, context: AclContext) -> None:
    process.handles.remove(context)
    context.ended = "was destroyed"
    for stream in context.streams.copy():
        _forget_stream(process, stream)


def _find_device(device_id: object) -> runtime.Device:
    return runtime.get_device(integer("device_id", device_id, -(2**31), 2**31 - 1))


def _forget_stream(process: AclState, stream: AclStream) -> None:
    process.handles.discard(stream)
    stream.context.streams.discard(stream)
    if stream.subscriber is not None:
        stream.subscriber.streams.discard(stream)


def _synchronize(stream: AclStream, seconds: float | None) -> None:
    stream.blockers.refuse_deadlock()
    stream.queue.synchronize(seconds)
    if stream.has_dropped_work:
        raise AclError(Status.UNINITIALIZE, "The program is ending, and queued work was dropped.")


def _new_context(process: AclState, device: runtime.Device, *, is_default: bool) -> AclContext:
    context = AclContext(device, is_default=is_default)
    process.handles.add(context)
    return context


def _make_current(process: AclState, context: AclContext) -> None:
    process.thread.context, process.thread.device_id = context, context.device.id


def _contexts_of(process: AclState, device: runtime.Device) -> list[AclContext]:
    return [context for context in process.handles.of_kind(AclContext) if context.device is device]
