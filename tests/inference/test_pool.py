"""Concurrency, merging, the queue's bound and deadlines."""

import os
import queue
import threading
from concurrent import futures

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from hypothesis import given
from hypothesis import strategies as st

from npu_bridge import inference as lite
from npu_bridge.inference.backlog import Backlog
from npu_bridge.inference.request import InferenceRequest
from tests.stored_models import expected, rows

WAIT = 60
FOR_EVER = 1e9


def lookup():
    tf.gather(np.arange(10.0), tf.placeholder(tf.int32, [None, None], "ids"), name="y")


def ids(*values):
    return [np.array(values, np.int32)]


@pytest.mark.parametrize(
    "settings",
    [{}, {"max_batch_size": 1}, {"max_batch_size": 16, "batch_timeout_ms": 1, "timeout_ms": 1e6}],
)
def test_no_caller_gets_anothers_rows(start, settings):
    runner = start(workers_num=3, **settings)

    def call(caller):
        for seed in range(caller * 100, caller * 100 + 25):
            x = rows(1 + seed % 5, seed)
            [y] = runner.predict([x]) if seed % 3 else runner.predict_async([x]).result()
            np.testing.assert_allclose(y, expected(x), atol=1e-4)
            assert not isinstance(y.base, np.ndarray)  # Not a view of a merged batch.

    with futures.ThreadPoolExecutor(12) as callers:
        list(callers.map(call, range(12)))
    statistics = runner.statistics()
    assert (statistics.completed, statistics.failed, statistics.waiting) == (300, 0, 0)
    assert (statistics.requests_per_batch > 1) == (settings != {"max_batch_size": 1})
    assert 0 <= statistics.wait_p50_ms < statistics.latency_p50_ms <= statistics.latency_p99_ms


def test_workers_run_side_by_side(start, gate):
    runner = start(workers_num=3)
    running = [gate.occupy(runner, [rows(1)]) for _ in range(3)]
    assert not any(future.done() for future in running)


def test_a_lone_caller_runs_on_its_own_thread_and_waits_for_no_batch(start, gate):
    runner = start(max_batch_size=8, batch_timeout_ms=FOR_EVER, warm_up=False)
    for _ in range(3):
        runner.predict([rows(1)])
    assert [thread for thread, _ in gate.runs] == [threading.current_thread()] * 3
    bound = start(lite.Context(1, None, 1), max_batch_size=8, batch_timeout_ms=FOR_EVER)
    assert bound.predict([rows(1)], timeout_ms=1e6)


def test_a_batch_leaves_when_it_is_full_or_has_waited(start, gate):
    runner = start(max_batch_size=4, batch_timeout_ms=FOR_EVER, warm_up=False)
    futures.wait([runner.predict_async([rows(count)]) for count in (1, 2, 1)])
    assert [shapes for _, shapes in gate.runs] == [[(4, 16)]]
    assert start(max_batch_size=4, batch_timeout_ms=5).predict_async([rows(1)]).result(60)


def test_a_bad_request_fails_alone_in_a_merged_batch(start, gate):
    runner = start(build=lookup, workers_num=1, max_batch_size=8)
    gate.occupy(runner, ids([0]))
    first, bad, wide, last = (runner.predict_async(ids(row)) for row in ([1], [99], [2, 3], [4]))
    gate.open()
    with pytest.raises(lite.PredictError, match=r"'ids' \[1, 1\].*99"):
        bad.result()
    assert [future.result()[0].tolist() for future in (first, wide, last)] == [
        [[1]],
        [[2, 3]],
        [[4]],
    ]
    assert gate.runs[0][1] == [(3, 1)]
    assert (runner.statistics().completed, runner.statistics().failed) == (4, 1)


def test_outputs_that_are_not_by_row_are_not_split(start, gate, warnings_logged):
    def build():
        tf.reshape(tf.placeholder(tf.int32, [None, 2], "x"), [-1], "y")

    runner = start(build=build, workers_num=1, max_batch_size=8)
    gate.occupy(runner, ids([0, 0]))
    waiting = [runner.predict_async(ids(row)) for row in ([1, 2], [3, 4])]
    gate.open()
    assert [future.result()[0].tolist() for future in waiting] == [[1, 2], [3, 4]]
    assert "'y'" in warnings_logged[0]


def test_a_full_queue_refuses_and_a_cancelled_request_makes_room(start, gate):
    runner = start(max_batch_size=1, workers_num=1, max_queue_size=2)
    gate.occupy(runner, [rows(1)])
    x = rows(1)
    kept, cancelled = (runner.predict_async([x]) for _ in range(2))
    x[:] = 0  # The request has its own copy.
    for predict in (runner.predict, runner.predict_async):
        with pytest.raises(lite.QueueFullError, match="max_queue_size"):
            predict([x])
    assert cancelled.cancel()
    assert futures.wait([cancelled], 60).done
    later = runner.predict_async([x])
    gate.open()
    np.testing.assert_allclose(kept.result()[0], expected(rows(1)), atol=1e-4)
    assert not later.result()[0].any()
    statistics = runner.statistics()
    assert (statistics.rejected, statistics.cancelled, len(gate.runs)) == (2, 1, 2)


def test_deadlines_hold_for_requests_that_wait_and_that_run(start, gate):
    runner = start(workers_num=1, warm_up=False)
    gate.shut()
    with pytest.raises(lite.DeadlineExceededError, match="timeout_ms=300"):
        runner.predict([rows(1)], timeout_ms=300)
    gate.await_run()
    patient = runner.predict_async([rows(2)], timeout_ms=1e300)
    assert isinstance(runner.predict_async([rows(3)], timeout_ms=1).exception(60), TimeoutError)
    gate.open()
    assert patient.result(60)
    assert [shapes for _, shapes in gate.runs] == [[(1, 16)], [(2, 16)]]
    assert (runner.statistics().expired, runner.statistics().completed) == (2, 1)


def test_free_answers_what_was_accepted(start, gate):
    runner = start(workers_num=1, warm_up=False, max_batch_size=4, batch_timeout_ms=FOR_EVER)
    gate.shut()
    with futures.ThreadPoolExecutor(2) as threads:
        on_own_thread = threads.submit(runner.predict, [rows(1)])
        gate.await_run()
        waiting = runner.predict_async([rows(1)])
        freeing = threads.submit(runner.free)
        assert not futures.wait([freeing], 0.05).done
        gate.open()
        freeing.result(60)
        assert waiting.done()
        np.testing.assert_array_equal(on_own_thread.result()[0], waiting.result()[0])


def test_a_callback_may_predict_and_free(start, gate):
    runner, answers = start(workers_num=1), futures.Future()

    def callback(_):
        answer = runner.predict([rows(2)])
        runner.free()
        answers.set_result(answer)

    gate.occupy(runner, [rows(1)]).add_done_callback(callback)
    behind = runner.predict_async([rows(1)])
    gate.open()
    assert answers.result(60)[0].shape == (2, 8)
    assert behind.result(60)
    for thread in threading.enumerate():
        if thread.name == "runner closing":
            thread.join()


def test_an_interrupted_caller_gives_its_worker_back(start, gate):
    runner = start(workers_num=1)

    def interrupt(inputs):
        raise KeyboardInterrupt

    gate.pass_through = interrupt
    with pytest.raises(KeyboardInterrupt):
        runner.predict([rows(1)])
    del gate.pass_through
    assert runner.predict_async([rows(1)]).result(60)


def test_bound_workers_run_on_their_cores(start, gate):
    cores = sorted(os.sched_getaffinity(0))
    listed = [cores[-1], cores[0]]
    runner = start(lite.Context(1, None, 1, listed), workers_num=2)
    gate.shut()
    gate.runs.clear()
    for _ in listed:
        runner.predict_async([rows(1)])
        gate.await_run()
    bound = {thread.name: os.sched_getaffinity(thread.native_id) for thread, _ in gate.runs}
    assert bound == {"runner worker 0": {listed[0]}, "runner worker 1": {listed[1]}}
    assert sorted(os.sched_getaffinity(0)) == cores


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 2))), st.integers(1, 8))
def test_batches_hold_each_request_once_and_the_oldest_first(shapes, max_rows):
    backlog, waiting = Backlog(max_rows, 0), [InferenceRequest([np.zeros(s)], None) for s in shapes]
    for request in waiting:
        backlog.add(request)
    while waiting:
        batch = backlog.take()
        assert batch[0] is waiting[0]
        if len(batch) > 1:
            assert len(np.concatenate([request.arrays[0] for request in batch])) <= max_rows
        for request in batch:
            waiting.remove(request)
    assert len(backlog) == 0


def test_a_slow_callback_holds_up_no_other_deadline(start, gate):
    runner, release = start(workers_num=1), threading.Event()
    gate.occupy(runner, [rows(1)])
    first = runner.predict_async([rows(1)], timeout_ms=200)
    first.add_done_callback(lambda _: release.wait(2 * WAIT))
    second = runner.predict_async([rows(1)], timeout_ms=300)
    try:
        assert isinstance(second.exception(WAIT), lite.DeadlineExceededError)
    finally:
        release.set()


def test_a_deadline_holds_for_a_request_that_a_callback_makes(start, gate):
    runner, outcomes = start(workers_num=1), queue.SimpleQueue()

    def ask_again(_):
        gate.shut()
        try:
            runner.predict([rows(1)], timeout_ms=50)
        except lite.DeadlineExceededError as error:
            outcomes.put(error)

    gate.occupy(runner, [rows(1)]).add_done_callback(ask_again)
    gate.open()
    assert "timeout_ms=50" in str(outcomes.get(timeout=WAIT / 2))
