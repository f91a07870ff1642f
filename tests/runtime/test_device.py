import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from npu_bridge import runtime


def in_thread(fn):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(fn).result()


def test_a_device_has_1024_streams_and_a_context_takes_two(device):
    context = device.default_context
    streams = [context.create_stream() for _ in range(1022)]
    with pytest.raises(runtime.StreamLimitError, match="1024"):
        context.create_stream()
    context.destroy_stream(streams.pop())
    with pytest.raises(runtime.StreamLimitError):
        device.create_context()
    context.destroy_stream(streams.pop())
    device.create_context().destroy()
    device.create_context()


def test_defaults_and_foreign_streams_cannot_be_destroyed(device):
    context = device.create_context()
    with pytest.raises(runtime.InvalidHandleError, match="default context"):
        device.default_context.destroy()
    with pytest.raises(runtime.InvalidHandleError, match="default stream"):
        context.destroy_stream(context.default_stream)
    with pytest.raises(runtime.InvalidHandleError, match="another context"):
        device.default_context.destroy_stream(context.create_stream())


def test_destroying_a_context_finishes_its_work_and_ends_its_streams(device, latch):
    context = device.create_context()
    stream = context.create_stream()
    future = stream.launch(latch.wait, 0.05)
    context.destroy()
    assert future.done()
    for use in (
        lambda: stream.run(int),
        lambda: stream.launch(int),
        lambda: runtime.Event().record(stream),
        stream.synchronize,
        context.create_stream,
        context.destroy,
    ):
        with pytest.raises(runtime.InvalidHandleError, match="destroyed"):
            use()


def test_reset_replaces_the_default_context_only(device):
    old, other = device.default_stream, device.create_context()
    device.reset()
    with pytest.raises(runtime.InvalidHandleError):
        old.run(int)
    assert device.current_stream().run(int) == other.default_stream.run(int) == 0


def test_synchronize_waits_for_every_stream_before_it_raises(device, latch):
    device.default_stream.launch(lambda: 1 / 0)
    future = device.create_context().create_stream().launch(latch.wait, 0.05)
    with pytest.raises(runtime.StreamWorkError, match="ZeroDivisionError"):
        device.synchronize()
    assert future.done()


def test_another_thread_has_a_stream_that_goes_with_it(device):
    assert device.current_stream() is device.default_stream

    def look():
        assert device.current_stream() is device.current_stream() is not device.default_stream
        return weakref.ref(device.current_stream())

    assert in_thread(look)() is None


def test_a_feeding_thread_does_not_queue_behind_the_step_it_feeds(device, latch):
    def step():
        threading.Thread(target=lambda: device.current_stream().run(latch.set)).start()
        return latch.wait(10)

    assert device.current_stream().run(step)


def test_use_stream_holds_for_one_thread_one_device_and_one_block(device):
    outer, inner = (device.default_context.create_stream() for _ in range(2))
    with runtime.use_stream(outer):
        with pytest.raises(KeyError), runtime.use_stream(inner):
            assert device.current_stream() is inner
            raise KeyError
        assert device.current_stream() is outer
        assert in_thread(device.current_stream) is not outer
        assert runtime.get_device(1).current_stream() is runtime.get_device(1).default_stream
    assert device.current_stream() is device.default_stream
