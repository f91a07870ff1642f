"""Finds the calling thread's context, and its streams."""

from __future__ import annotations

from npu_bridge.acl.core import state
from npu_bridge.acl.core.streams import AclContext, AclStream
from npu_bridge.acl.status import AclError, Status, integer


def current_context() -> AclContext:
    context = state.initialized().thread.context
    if context is None or context.ended:
        cause = f"Its last one {context.ended}. " if context else ""
        raise AclError(
            Status.RT_CONTEXT_NULL,
            f"This thread has no context. {cause}Call set_device, create_context or set_context.",
        )
    return context


def is_null(handle: object, name: str) -> bool:
    return handle is None or integer(name, handle) == 0


def find_stream(handle: object) -> AclStream:
    """Return a stream of the current context. A null handle means its default stream."""
    context = current_context()
    if is_null(handle, "stream"):
        return context.default_stream
    stream = state.current.handles.get(AclStream, handle)
    if stream.context is not context:
        raise AclError(
            Status.RT_STREAM_CONTEXT,
            f"The stream {stream.handle} belongs to the context {stream.context.handle}, and this "
            f"thread's context is {context.handle}. Call set_context first.",
        )
    return stream
