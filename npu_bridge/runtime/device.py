"""A device, its contexts, and which of its streams a thread uses."""

from __future__ import annotations

import contextlib
import itertools
import threading
import weakref
from collections.abc import Iterable, Iterator

from npu_bridge.base.messages import show
from npu_bridge.runtime.errors import InvalidHandleError, StreamLimitError
from npu_bridge.runtime.locking import bookkeeping
from npu_bridge.runtime.memory import DeviceMemory
from npu_bridge.runtime.stream import Stream

MAX_STREAMS = 1024
# On a card each context holds its default stream and an internal one.
_STREAMS_PER_CONTEXT = 2


class Context:
    """A group of streams on one device, which are destroyed together. A `Device` makes it."""

    def __init__(self, device: Device, *, is_default: bool) -> None:
        device._take_streams(_STREAMS_PER_CONTEXT)
        self.device = device
        self.is_default = is_default
        self.default_stream = device._new_stream("the default stream" if is_default else None)
        self._streams: set[Stream] = set()
        self._destroyed = False

    def create_stream(self) -> Stream:
        with bookkeeping:
            self._check_alive()
            self.device._take_streams(1)
            stream = self.device._new_stream()
            self._streams.add(stream)
        return stream

    def destroy_stream(self, stream: Stream) -> None:
        """Wait for the work on `stream`, which takes no more."""
        with bookkeeping:
            self._check_alive()
            if stream is self.default_stream:
                raise InvalidHandleError("A context's default stream cannot be destroyed.")
            if stream not in self._streams:
                raise InvalidHandleError(f"{show(stream)} is destroyed, or is another context's.")
            self._streams.remove(stream)
            self.device._streams_taken -= 1
        stream._destroy()

    def destroy(self) -> None:
        """Destroy this context and its streams, once their work is done."""
        if self.is_default:
            raise InvalidHandleError("The default context cannot be destroyed. Reset the device.")
        self._destroy()

    def _destroy(self) -> None:
        with bookkeeping:
            self._check_alive()
            self._destroyed = True
            self.device._streams_taken -= _STREAMS_PER_CONTEXT + len(self._streams)
            streams, self._streams = [self.default_stream, *self._streams], set()
        for stream in streams:
            stream._destroy()

    def _check_alive(self) -> None:
        if self._destroyed:
            raise InvalidHandleError(f"This context of NPU {self.device.id} has been destroyed.")


class _ThreadStreams(threading.local):
    chosen: Stream | None = None
    private: Stream | None = None


class Device:
    """One emulated NPU. `get_device` returns it."""

    def __init__(self, device_id: int, capacity: int) -> None:
        #: Its logical number. Two that stand for one physical device have the same memory.
        self.id = device_id
        self.memory = DeviceMemory(device_id, capacity)
        self._default_context: Context | None = None
        self._streams: weakref.WeakSet[Stream] = weakref.WeakSet()
        self._streams_taken = 0
        self._stream_numbers = itertools.count(1)
        self._thread = _ThreadStreams()

    def __repr__(self) -> str:
        return f"<NPU {self.id}>"

    @property
    def default_context(self) -> Context:
        """The context that is made on first use, and again after `reset`."""
        if (context := self._default_context) is not None:
            return context
        with bookkeeping:
            if self._default_context is None:
                self._default_context = Context(self, is_default=True)
            return self._default_context

    @property
    def default_stream(self) -> Stream:
        return self.default_context.default_stream

    def create_context(self) -> Context:
        with bookkeeping:
            return Context(self, is_default=False)

    def current_stream(self) -> Stream:
        """Return the stream for the calling thread's steps.

        That is the one given to `use_stream`, else the default stream for the main thread. Every
        other thread has its own, so one that feeds a step never queues behind that step.
        """
        thread = self._thread
        if (chosen := thread.chosen) is not None:
            return chosen
        if threading.get_ident() == threading.main_thread().ident:
            return self.default_context.default_stream
        return self.private_stream()

    def private_stream(self) -> Stream:
        """Return the calling thread's own stream, which is in no context and outside the limit."""
        thread = self._thread
        if thread.private is None:
            thread.private = self._new_stream()
        return thread.private

    def synchronize(self, streams: Iterable[Stream] | None = None) -> None:
        """Wait for the work queued so far on `streams`, or all. Raise the first unread failure."""
        with bookkeeping:
            streams = list(self._streams if streams is None else streams)
        for stream in streams:
            stream._drain()
        for stream in streams:
            stream._raise_unread_failure()

    def reset(self) -> None:
        """Destroy the default context and its streams, once their work is done."""
        with bookkeeping:
            context, self._default_context = self._default_context, None
        if context is not None:
            context._destroy()

    def _choose(self, stream: Stream | None) -> Stream | None:
        """Set the calling thread's stream, and return its previous one."""
        previous, self._thread.chosen = self._thread.chosen, stream
        return previous

    def _take_streams(self, count: int) -> None:
        if self._streams_taken + count > MAX_STREAMS:
            raise StreamLimitError(
                f"NPU {self.id} has {self._streams_taken} of its {MAX_STREAMS} streams in use, "
                f"and cannot give {count} more. Destroy the streams and contexts that are done."
            )
        self._streams_taken += count

    def _new_stream(self, name: str | None = None) -> Stream:
        with bookkeeping:
            stream = Stream(self, name or f"stream {next(self._stream_numbers)}")
            self._streams.add(stream)
        return stream


@contextlib.contextmanager
def use_stream(stream: Stream) -> Iterator[Stream]:
    """Make `stream` its device's current stream for this thread, within the ``with`` block."""
    if not isinstance(stream, Stream):
        raise TypeError(f"stream must be a Stream. Received: {show(stream)}")
    previous = stream.device._choose(stream)
    try:
        yield stream
    finally:
        stream.device._choose(previous)
