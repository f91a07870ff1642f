import threading

import numpy as np
import pytest
import tensorflow as tf

from tests.ops.support import needs_native
from tests.support import assert_as_stock, device_session, outcome

pytestmark = pytest.mark.usefixtures("graph")


@needs_native
def test_a_step_in_order_stays_on_its_callers_thread_after_it_reads_input():
    iterator = tf.data.make_initializable_iterator(tf.data.Dataset.range(3))
    thread = tf.py_func(lambda _: threading.get_ident(), [iterator.get_next()], tf.int64)
    with device_session(deterministic=1) as session:
        session.run(iterator.initializer)
        assert {session.run(thread) for _ in range(3)} == {threading.get_ident()}


@pytest.mark.parametrize("timeout", [0, 60_000])  # With one, the step runs on the pool.
def test_elements_and_errors_are_a_stock_sessions(timeout):
    dataset = tf.data.Dataset.range(4).map(lambda i: tf.gather([5, 6, 7], 3 - i) + tf.to_int32(i))
    iterator = tf.data.make_initializable_iterator(dataset)
    element, options = iterator.get_next(), tf.RunOptions(timeout_in_ms=timeout)
    one_thread = tf.ConfigProto()
    one_thread.session_inter_op_thread_pool.add(num_threads=1)

    def program(session):
        fetches = [element, iterator.initializer, *[element] * 5]
        return [outcome(session.run, each, options=options) for each in fetches]

    errors = tf.errors
    first = [errors.FailedPreconditionError, None, errors.InvalidArgumentError]
    assert assert_as_stock(program, one_thread) == [*first, 8, 8, 8, errors.OutOfRangeError]


def test_a_long_while_loop_may_read_in_each_iteration():
    iterator = tf.data.make_initializable_iterator(tf.data.Dataset.range(30_001))
    last = tf.while_loop(lambda i: i < 30_000, lambda _: iterator.get_next(), [np.int64(0)])
    with device_session() as session:
        session.run(iterator.initializer)
        assert session.run(last) == 30_000
