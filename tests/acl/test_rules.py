"""Drives the calls in random orders, against a plain model of AscendCL's rules."""

from dataclasses import dataclass, field

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import acl
from npu_bridge import runtime
from tests.acl.calls import (
    BAD_ADDRESS,
    BAD_HANDLE,
    INVALID_PARAM,
    NO_CONTEXT,
    NO_DEVICE,
    NO_MEMORY,
    STREAM_CONTEXT,
    download,
    ok,
    start_afresh,
)

rt = acl.rt
CAPACITY = 600
ALLOCATORS = {
    "device": (lambda size: rt.malloc(size, 0), rt.free),
    "dvpp": (acl.media.dvpp_malloc, acl.media.dvpp_free),
    "host": (rt.malloc_host, rt.free_host),
}
devices = st.sampled_from([0, 0, 1, 2])
allocators = st.sampled_from(sorted(ALLOCATORS))
picks = st.integers(0, 7)
#: No stream, for the form of a call that is not queued.
streams = st.sampled_from([None, 0, 1, None, 4, 7])
offsets = st.sampled_from([0, 1, 0, 64])
counts = st.sampled_from([0, 1, 5, 64, 65, 200])


@dataclass(eq=False)
class Context:
    handle: int
    device: int
    is_default: bool
    is_destroyed: bool = False
    is_usable: bool = True


@dataclass
class Stream:
    handle: int
    context: Context | None
    is_destroyed: bool = False

    @property
    def is_gone(self):
        return self.is_destroyed or self.context.is_destroyed


@dataclass
class Buffer:
    ptr: int
    allocator: str
    device: int | None
    content: bytearray = field(repr=False)
    is_freed: bool = False

    def lacks(self, offset, count):
        return self.is_freed or offset + count > len(self.content)


def expect(ret, *faults):
    """The status is that of the first fault that holds. Return whether none does."""
    wanted = next((status for holds, status in faults if holds), 0)
    assert ret == wanted, acl.get_recent_err_msg()
    return wanted == 0


def recent(items, pick):
    return items[-1 - pick % len(items)]


class Rules(RuleBasedStateMachine):
    @initialize()
    def start(self):
        start_afresh(device_count=2, device_memory=CAPACITY)
        ok(acl.init())
        self.contexts, self.streams, self.buffers, self.current = [], [], [], None
        for make_current in (self.set_device, self.create_context):
            make_current(0)
            self.create_stream()
        self.event, self.event_exists, self.is_recorded = ok(rt.create_event()), True, False
        for allocator in reversed(ALLOCATORS):
            self.allocate(allocator, 130)

    @property
    def no_context(self):
        return self.current is None or not self.current.is_usable, NO_CONTEXT

    def stream(self, pick):
        """A handle, the null one included, and the faults of queueing work on it."""
        if pick % 3 == 0:
            return 0, [self.no_context]
        stream = recent(self.streams, pick // 3)
        foreign = stream.context is not self.current
        return stream.handle, [
            self.no_context,
            (stream.is_gone, BAD_HANDLE),
            (foreign, STREAM_CONTEXT),
        ]

    def used(self, device):
        return sum(len(b.content) for b in self.buffers if b.device == device and not b.is_freed)

    def default_of(self, device):
        defaults = (c for c in self.contexts if c.is_default and not c.is_destroyed)
        return next((context for context in defaults if context.device == device), None)

    @rule(device=devices)
    def set_device(self, device):
        if expect(rt.set_device(device), (device == 2, NO_DEVICE)):
            if self.default_of(device) is None:
                self.contexts.append(Context(ok(rt.get_context()), device, is_default=True))
            self.current = self.default_of(device)

    @rule(device=devices)
    def reset_device(self, device):
        expect(rt.reset_device(device), (device == 2, NO_DEVICE))
        for context in self.contexts:
            if context.device == device:
                context.is_usable = False
                context.is_destroyed |= context.is_default

    @rule(device=devices)
    def create_context(self, device):
        handle, ret = rt.create_context(device)
        if expect(ret, (device == 2, NO_DEVICE)):
            self.current = Context(handle, device, is_default=False)
            self.contexts.append(self.current)

    @rule(pick=picks)
    def set_context(self, pick):
        context = recent(self.contexts, pick)
        if expect(rt.set_context(context.handle), (not context.is_usable, BAD_HANDLE)):
            self.current = context

    @rule(pick=picks)
    def destroy_context(self, pick):
        context = recent(self.contexts, pick)
        ret = rt.destroy_context(context.handle)
        if expect(ret, (context.is_destroyed, BAD_HANDLE), (context.is_default, 107000)):
            context.is_destroyed, context.is_usable = True, False

    @rule()
    def create_stream(self):
        handle, ret = rt.create_stream()
        if expect(ret, self.no_context):
            self.streams.append(Stream(handle, self.current))

    @rule(pick=picks)
    def destroy_stream(self, pick):
        stream = recent(self.streams, pick)
        faults = [(stream.is_gone, BAD_HANDLE)]
        if stream.context.is_usable:
            faults += [self.no_context, (stream.context is not self.current, STREAM_CONTEXT)]
        stream.is_destroyed |= expect(rt.destroy_stream(stream.handle), *faults)

    @rule(pick=picks, call=st.sampled_from([rt.record_event, rt.reset_event]))
    def mark_event(self, pick, call):
        stream, faults = self.stream(pick)
        if expect(call(self.event, stream), (not self.event_exists, BAD_HANDLE), *faults):
            ok(rt.synchronize_event(self.event))
            self.is_recorded = call is rt.record_event

    @rule()
    def destroy_or_replace_event(self):
        if expect(rt.destroy_event(self.event), (not self.event_exists, BAD_HANDLE)):
            self.event_exists = False
            return
        handle, ret = rt.create_event()
        if expect(ret, self.no_context):
            self.event, self.event_exists, self.is_recorded = handle, True, False

    @rule(allocator=allocators, size=st.sampled_from([0, 65, 130, 340]))
    def allocate(self, allocator, size):
        device = None if allocator == "host" else self.current.device
        is_full = device is not None and self.used(device) + size > CAPACITY
        ptr, ret = ALLOCATORS[allocator][0](size)
        if expect(ret, self.no_context, (size == 0, INVALID_PARAM), (is_full, NO_MEMORY)):
            if device is None:  # Fresh host memory holds nothing in particular.
                ok(rt.memset(ptr, size, 0xFF, size))
            self.buffers.append(Buffer(ptr, allocator, device, bytearray(b"\xff" * size)))

    @rule(pick=picks, allocator=allocators, offset=offsets)
    def free(self, pick, allocator, offset):
        buffer = recent(self.buffers, pick)
        is_wrong = buffer.is_freed or offset or allocator != buffer.allocator
        ret = ALLOCATORS[allocator][1](buffer.ptr + offset)
        buffer.is_freed |= expect(ret, (is_wrong, BAD_ADDRESS))

    @rule(pick=picks, offset=offsets, count=counts, value=st.integers(0, 300), on=streams)
    def memset(self, pick, offset, count, value, on):
        buffer = recent(self.buffers, pick)
        arguments = (buffer.ptr + offset, 100, value, count)
        faults = [(count > 100, INVALID_PARAM), (buffer.lacks(offset, count), BAD_ADDRESS)]
        if self.call(rt.memset, rt.memset_async, arguments, on, faults):
            buffer.content[offset : offset + count] = bytes([value % 256]) * count

    @rule(
        ends=st.tuples(picks, offsets, picks, offsets),
        count=counts,
        skew=st.sampled_from([0, 0, 0, 0, 0, 0, 1, 2, 3]),
        on=streams,
    )
    def memcpy(self, ends, count, skew, on):
        dst, to, src, at = (
            recent(self.buffers, ends[0]),
            ends[1],
            recent(self.buffers, ends[2]),
            ends[3],
        )
        kind = (2 * (src.device is not None) + (dst.device is not None) + skew) % 4
        sides = src.device is not None, dst.device is not None
        is_astray = skew and on is not None and any(sides)
        # A host buffer that ends early gives what it has.
        room = len(src.content) - at
        copied = min(count, room) if not sides[0] and room > 0 else count
        faults = [
            (dst.lacks(to, count) or src.lacks(at, copied) or is_astray, BAD_ADDRESS),
            (on is not None and all(sides) and (to % 64 or at % 64), 107008),
        ]
        arguments = (dst.ptr + to, 200, src.ptr + at, count, kind)
        if self.call(rt.memcpy, rt.memcpy_async, arguments, on, faults):
            dst.content[to : to + copied] = src.content[at : at + copied]

    def call(self, at_once, queued, arguments, on, faults):
        if on is None:
            return expect(at_once(*arguments), self.no_context, *faults)
        stream, stream_faults = self.stream(on)
        is_queued = expect(queued(*arguments, stream), *stream_faults, *faults)
        expect(rt.synchronize_stream(stream), *stream_faults)
        return is_queued

    @invariant()
    def the_state_is_the_models(self):
        for device in range(2):
            assert runtime.get_device(device).memory.used == self.used(device)
        if self.event_exists:
            assert rt.query_event_status(self.event) == (self.is_recorded, 0)
        handle, ret = rt.get_context()
        if not expect(ret, self.no_context):
            return
        assert (handle, ok(rt.get_device())) == (self.current.handle, self.current.device)
        assert rt.get_mem_info(0) == (CAPACITY - self.used(self.current.device), CAPACITY, 0)
        for buffer in self.buffers:
            read = acl.util.ptr_to_bytes if buffer.device is None else download
            assert buffer.is_freed or read(buffer.ptr, len(buffer.content)) == buffer.content


TestRules = Rules.TestCase
TestRules.settings = settings(max_examples=250, stateful_step_count=40)
