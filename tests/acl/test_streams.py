import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import acl
from npu_bridge.acl.core import reports
from tests.acl.calls import (
    BAD_HANDLE,
    D2D,
    INVALID_PARAM,
    NO_CONTEXT,
    THREAD_SUBSCRIBE,
    download,
    malloc,
    ok,
    paused,
    refused,
)

rt = acl.rt


@pytest.fixture
def reporter(stream):
    """A thread that is subscribed to the stream."""

    def loop(arguments):
        rt.set_context(arguments[0])
        while True:
            rt.process_report(-1)

    thread = ok(acl.util.start_thread(loop, [ok(rt.get_context())]))
    ok(rt.subscribe_report(thread, stream))
    yield thread
    ok(acl.util.stop_thread(thread))


def test_the_context_and_the_latest_error_are_the_threads_own(device):
    context = ok(rt.create_context(1))
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(rt.get_context).result() == (0, NO_CONTEXT)
        assert acl.get_recent_err_msg() == ""
        ok(pool.submit(rt.set_device, 0).result())
        assert (rt.get_context(), rt.get_device()) == ((context, 0), (1, 0))
        ok(rt.reset_device(0))
        assert pool.submit(rt.create_stream).result() == (0, NO_CONTEXT)


def test_a_device_has_1024_streams_of_which_a_context_takes_two(device):
    streams = [ok(rt.create_stream()) for _ in range(1022)]
    refused(rt.create_stream(), 207008, "1024")
    ok(rt.destroy_stream(streams.pop()))
    refused(rt.create_context(0), 207008)
    ok(rt.create_stream())
    ok(rt.reset_device(0))
    ok(rt.create_context(0))


def test_a_stream_keeps_order_while_another_runs_beside_it(stream):
    other, (first, second, third) = ok(rt.create_stream()), (malloc(1) for _ in range(3))
    with paused(stream):
        ok(rt.memset_async(first, 1, 1, 1, stream))
        ok(rt.memcpy_async(second, 1, first, 1, D2D, stream))
        ok(rt.memset_async(first, 1, 2, 1, stream))
        ok(rt.memset_async(third, 1, 3, 1, other))
        ok(rt.synchronize_stream(other))
        assert (download(first, 1), download(third, 1)) == (b"\xff", b"\3")
        refused(rt.synchronize_stream_with_timeout(stream, 1), 507046)
    ok(rt.synchronize_device())
    assert (download(first, 1), download(second, 1)) == (b"\2", b"\1")


def test_several_streams_wait_for_one_event(stream):
    event, source = ok(rt.create_event()), malloc(1)
    waiting = {ok(rt.create_stream()): malloc(1) for _ in range(2)}
    with paused(stream):
        ok(rt.memset_async(source, 1, 9, 1, stream))
        ok(rt.record_event(event, stream))
        for other, target in waiting.items():
            ok(rt.stream_wait_event(other, event))
            ok(rt.memcpy_async(target, 1, source, 1, D2D, other))
            refused(rt.synchronize_stream_with_timeout(other, 10), 507046)
        assert (rt.query_event(event), rt.query_event_status(event)) == ((1, 0), (0, 0))
    ok(rt.synchronize_event(event))
    assert (rt.query_event(event), rt.query_event_status(event)) == ((0, 0), (1, 0))
    ok(rt.synchronize_device())
    assert [download(target, 1) for target in waiting.values()] == [b"\x09"] * 2


def test_event_times_need_two_complete_events_in_order(stream):
    start, end = ok(rt.create_event()), ok(rt.create_event())
    ok(rt.record_event(start, stream))
    refused(rt.event_elapsed_time(start, end), 107006, "not been recorded")
    with paused(stream):
        ok(rt.record_event(end, stream))
        refused(rt.event_elapsed_time(start, end), 107006, "not been reached")
    ok(rt.synchronize_event(end))
    assert ok(rt.event_elapsed_time(start, end)) > 0
    refused(rt.event_elapsed_time(end, start), 107007)
    ok(rt.reset_event(end, stream))
    assert rt.query_event_status(end) == (0, 0)
    refused(rt.synchronize_event(stream), BAD_HANDLE, "the handle of a stream")


def test_a_blocking_callback_runs_on_its_thread_and_may_call_the_runtime(stream, reporter):
    ptr, seen = malloc(1), []
    for value in range(3):
        ok(rt.memset_async(ptr, 1, value, 1, stream))
        look = lambda into: into.append((threading.get_ident(), download(ptr, 1)))  # noqa: E731
        ok(rt.launch_callback(look, seen, 1, stream))
    ok(rt.synchronize_stream(stream))
    assert seen == [(reporter, bytes([value])) for value in range(3)]


def test_a_callback_that_does_not_block_lets_its_stream_go_on(stream):
    me, seen = threading.get_ident(), []
    refused(rt.launch_callback(seen.append, 1, 0, stream), 107015)
    refused(rt.process_report(-1), THREAD_SUBSCRIBE)
    ok(rt.subscribe_report(me, stream))
    refused(rt.subscribe_report(me, stream), 107011)
    refused(rt.process_report(1), 507012)
    ok(rt.launch_callback(seen.append, 1, 0, stream))
    ok(rt.synchronize_stream(stream))
    refused(rt.unsubscribe_report(me + 1, stream), THREAD_SUBSCRIBE)
    ok(rt.unsubscribe_report(me, stream))
    refused(rt.unsubscribe_report(me, stream), 107011)
    assert seen == []
    ok(rt.process_report(-1))
    assert seen == [1]


def test_a_callback_that_would_wait_for_itself_is_refused(stream, reporter):
    other, event, statuses = ok(rt.create_stream()), ok(rt.create_event()), []

    def wait_in_every_way(_):
        rt.record_event(event, stream)
        rt.stream_wait_event(other, event)
        statuses.extend([rt.synchronize_stream(stream), rt.synchronize_stream(other)])
        statuses.extend([rt.synchronize_event(event), rt.synchronize_device()])
        statuses.extend([rt.destroy_stream(stream), rt.reset_device(0), acl.finalize()])

    ok(rt.launch_callback(wait_in_every_way, [], 1, stream))
    ok(rt.synchronize_stream(stream))
    assert statuses == [THREAD_SUBSCRIBE] * 7


def test_a_callback_that_raises_frees_its_stream(stream, warnings_logged):
    ok(rt.subscribe_report(threading.get_ident(), stream))
    ok(rt.launch_callback(lambda _: 1 / 0, [], 1, stream))
    refused(rt.synchronize_stream(stream), THREAD_SUBSCRIBE, "would never end")
    refused(rt.process_report(-1), 507011, "ZeroDivisionError")
    ok(rt.synchronize_stream(stream))
    assert "Traceback" in warnings_logged[0]


def test_a_thread_that_has_ended_does_not_hang_its_stream(stream):
    leave = threading.Event()
    thread = ok(acl.util.start_thread(lambda _: leave.wait(), []))
    ok(rt.subscribe_report(thread, stream))
    ok(rt.launch_callback(print, [], 1, stream))
    leave.set()
    refused(rt.synchronize_stream(stream), THREAD_SUBSCRIBE, "is not running")
    ok(acl.util.stop_thread(thread))
    refused(acl.util.stop_thread(thread), INVALID_PARAM)


def test_finalize_drops_a_callback_that_nobody_runs(stream, warnings_logged):
    ok(rt.subscribe_report(threading.get_ident(), stream))
    ok(rt.launch_callback(print, [], 1, stream))
    ok(acl.finalize())
    assert "dropped a callback" in warnings_logged[0]


def test_stop_thread_gives_up_on_a_thread_that_goes_on(monkeypatch):
    leave = threading.Event()
    thread = ok(acl.util.start_thread(lambda _: leave.wait(), []))
    with monkeypatch.context() as patch:
        patch.setattr(reports, "STOP_SECONDS", 0.01)
        refused(acl.util.stop_thread(thread), 507012, "neither returned")
    leave.set()
    ok(acl.util.stop_thread(thread))
