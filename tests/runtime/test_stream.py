import gc
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from npu_bridge import runtime
from npu_bridge.runtime import Event


@given(st.lists(st.sampled_from(["run", "launch"]), max_size=30))
def test_work_runs_in_the_order_given(calls):
    stream, order = runtime.get_device(0).default_stream, []
    for index, call in enumerate(calls):
        getattr(stream, call)(order.append, index)
    stream.synchronize()
    assert order == list(range(len(calls)))


def test_work_from_many_threads_never_overlaps(stream):
    total = [0]

    def add():
        seen = total[0]
        time.sleep(0)
        total[0] = seen + 1

    def submit(_):
        for _ in range(100):
            stream.launch(add)
            stream.run(add)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(submit, range(6)))
    assert total == [1200]


def test_streams_run_beside_each_other(device):
    barrier = threading.Barrier(3)
    futures = [device.default_context.create_stream().launch(barrier.wait, 10) for _ in range(3)]
    assert {future.result() for future in futures} == {0, 1, 2}


def test_run_waits_its_turn_and_stays_on_the_callers_thread(stream, latch):
    earlier = stream.launch(latch.wait, 0.05)
    seen = stream.run(lambda: (earlier.done(), threading.get_ident()))
    assert seen == (True, threading.get_ident())


def test_work_may_run_more_work_but_not_wait_for_its_own_stream(stream):
    assert stream.run(stream.run, abs, -1) == 1
    assert stream.launch(stream.run, abs, -2).result(10) == 2
    with pytest.raises(runtime.InvalidHandleError, match="same stream"):
        stream.run(stream.synchronize)


def test_a_timeout_leaves_the_work_running(stream, latch):
    future = stream.launch(latch.wait)
    with pytest.raises(runtime.WaitTimeoutError, match=r"0\.01 s"):
        stream.synchronize(timeout=0.01)
    latch.set()
    stream.synchronize(timeout=10)
    assert future.result(0) is True


def test_cancelled_work_is_skipped(stream, latch):
    ran = []
    stream.launch(latch.wait)
    assert stream.launch(ran.append, 1).cancel()
    latch.set()
    stream.synchronize()
    assert ran == []


def test_a_failure_is_raised_once_and_later_work_runs(stream):
    with pytest.raises(KeyError):
        stream.launch({}.pop, "read").result()
    stream.launch(lambda: 1 / 0)
    later = stream.launch(abs, -1)
    with pytest.raises(runtime.StreamWorkError) as caught:
        stream.synchronize()
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert later.result() == 1
    stream.synchronize()


def test_a_second_unread_failure_is_logged(stream, warnings_logged):
    stream.launch({}.pop, "first")
    stream.launch({}.pop, "second")
    stream.launch(int).result()
    with pytest.raises(runtime.StreamWorkError, match="first"):
        stream.synchronize()
    gc.collect()
    assert ["second" in message for message in warnings_logged] == [True]


def test_an_idle_stream_keeps_no_thread_and_no_result(stream):
    worker = stream.launch(threading.current_thread).result()
    result = weakref.ref(stream.launch(set).result())
    for thread in [worker, *threading.enumerate()]:
        if thread.name == stream.name:
            thread.join(10)
            assert not thread.is_alive()
    assert result() is None


def test_an_event_completes_after_the_work_before_it(stream, latch):
    start = Event().record(stream)
    assert start.query()
    stream.launch(latch.wait)
    stream.launch(time.sleep, 0.02)
    end = Event().record(stream)
    assert not end.query()
    with pytest.raises(runtime.WaitTimeoutError):
        end.synchronize(timeout=0)
    with pytest.raises(runtime.EventTimeError, match="end event has not been reached"):
        start.elapsed_ms(end)
    latch.set()
    end.synchronize()
    assert start.elapsed_ms(end) == -end.elapsed_ms(start) >= 20
    start.reset()
    with pytest.raises(runtime.EventTimeError, match="start event has not been recorded"):
        start.elapsed_ms(end)


def test_several_streams_wait_for_one_event(device, stream, latch):
    stream.launch(latch.wait)
    event = Event().record(stream)
    waiters = [device.default_context.create_stream() for _ in range(2)]
    for waiter in waiters:
        waiter.wait_event(Event())  # Never recorded: nothing to wait for.
        waiter.wait_event(event)
    event.reset()
    futures = [waiter.launch(latch.is_set) for waiter in waiters]
    with pytest.raises(runtime.WaitTimeoutError):
        waiters[0].synchronize(timeout=0.02)
    latch.set()
    assert [future.result(10) for future in futures] == [True, True]


def test_ctrl_c_at_any_moment_leaves_the_stream_in_order(run_python):
    run_python("""
        import faulthandler, random, signal, threading, time
        from npu_bridge import runtime

        faulthandler.dump_traceback_later(60, exit=True)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        stream = runtime.get_device(0).default_stream

        def repeat(work, delay):
            signal.setitimer(signal.ITIMER_REAL, delay)
            while signal.getitimer(signal.ITIMER_REAL)[0]:
                work()
            time.sleep(1)  # In case the signal is still on its way.

        def interrupt(work, delay):
            try:
                repeat(work, delay)  # In Python 3.13.0, a loop's jump is not covered by its try.
            except KeyboardInterrupt:
                pass

        latch = threading.Event()
        blocker = stream.launch(latch.wait)
        interrupt(lambda: stream.run(int), 0.02)
        later = stream.launch(blocker.done)
        time.sleep(0.02)
        latch.set()
        assert later.result(), "giving up a turn let later work jump the queue"

        random.seed(0)
        for _ in range(2000):
            interrupt(lambda: stream.run(int), random.uniform(1e-6, 1e-4))
            earlier = stream.launch(int)
            assert stream.run(earlier.done)
    """)


def test_a_forked_child_can_use_a_stream_that_was_busy(run_python):
    run_python("""
        import os, signal, threading
        from npu_bridge import runtime

        device = runtime.get_device(0)
        stream, latch = device.default_stream, threading.Event()
        blocker = stream.launch(latch.wait)
        if os.fork() == 0:
            signal.alarm(20)
            assert device.current_stream().run(abs, -1) == stream.launch(abs, -1).result() == 1
            assert "forked" in str(blocker.exception())
            stream.launch(device.memory.reserve, 1, "x").result()
            device.synchronize()
            os._exit(0)
        assert os.wait()[1] == 0
        latch.set()
        assert blocker.result()

        child = stream.run(os.fork)
        assert stream.launch(abs, -1).result(20) == 1
        if child == 0:
            os._exit(0)
        assert os.wait()[1] == 0
    """)


def test_exit_does_not_wait_for_work_and_reports_a_failure(run_python):
    done = run_python("""
        import threading
        from npu_bridge import runtime

        stream = runtime.get_device(0).default_stream
        stream.launch(lambda: 1 / 0)
        stream.run(int)
        stream.launch(threading.Event().wait)
    """)
    assert "ZeroDivisionError" in done.stderr
