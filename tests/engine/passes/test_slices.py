import numpy as np
import pytest
import tensorflow as tf

from tests.support import ENCLOSURES, assert_as_stock, device_session


def row_from(start):
    return lambda x: tf.tile(tf.slice(x, [start + 0, 0], [1, 2]), [3, 1])


@pytest.mark.parametrize("enclose", [lambda layer, x: layer(x), *ENCLOSURES.values()])
def test_with_the_cards_arithmetic_a_negative_start_counts_from_the_end(graph, enclose):
    start, rows = tf.placeholder(tf.int32, []), np.float32([[0, 1], [2, 3], [4, 5]])
    y = enclose(row_from(start), tf.constant(rows))
    with device_session(precision_mode="allow_mix_precision") as session:
        assert [session.run(y, {start: i})[0, 0] for i in (-3, -1, 0, 1)] == [0, 4, 0, 2]
        with pytest.raises(tf.errors.InvalidArgumentError):
            session.run(y, {start: -4})


def test_without_it_the_error_is_tensorflows(graph):
    start = tf.placeholder(tf.int32, [])
    y = row_from(start)(tf.zeros([3, 2]))
    assert_as_stock(lambda s: s.run(y, {start: -1}), raises=tf.errors.InvalidArgumentError)
