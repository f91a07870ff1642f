"""The pool from which the device's sessions take their large tensors."""

import gc
import random

import numpy as np
import psutil
import pytest
import tensorflow as tf

from npu_bridge.ops import native
from tests.ops.support import needs_native
from tests.support import assert_as_stock, device_session

pytestmark = [needs_native, pytest.mark.usefixtures("graph")]
MIB = 2**20


def resident_mib():
    return psutil.Process().memory_info().rss / MIB


def filled():
    size, value = tf.placeholder(tf.int64, [1]), tf.placeholder(tf.float32, [])
    return size, value, tf.fill(size, value)


def test_only_a_repeated_step_keeps_its_memory_and_only_while_its_session_lives():
    size, value, tensor = filled()
    largest, feeds = tf.reduce_max(tensor), {size: [64 * MIB], value: 1}
    session = device_session()
    gc.collect()
    session.run(value + 1, feeds)
    before = resident_mib()
    session.run(largest, feeds)
    assert resident_mib() < before + 64
    session.run(largest, feeds)
    assert resident_mib() > before + 192
    for _ in range(5):
        session.run(largest, feeds)
    assert resident_mib() < before + 320
    session.close()
    assert resident_mib() < before + 64


@pytest.mark.parametrize("seed", range(3))
def test_fetched_arrays_keep_their_values_while_others_come_and_go(seed):
    choose, held = random.Random(seed), {}
    size, value, tensor = filled()
    for turn in range(3):
        with device_session() as session:
            for number in range(100 * turn + 1, 100 * turn + 101):
                count = choose.randrange(1, 2 ** choose.randint(12, 19))
                held[number] = session.run(tensor, {size: [count], value: number})
                if choose.random() < 0.7:
                    del held[choose.choice(list(held))]
                if choose.random() < 0.1:
                    native.trim_pool()
    for number, array in held.items():
        np.testing.assert_array_equal(array, number)


def test_a_tensor_too_large_for_the_machine_fails_as_in_stock():
    size, value, tensor = filled()
    # The size is hidden from the device's own account of its memory.
    feeds, too_large = {size: [2**50], value: 1}, tf.errors.ResourceExhaustedError
    assert_as_stock(lambda session: session.run(tensor, feeds), raises=too_large)
