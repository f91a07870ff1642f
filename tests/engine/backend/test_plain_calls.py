import collections
import random

import numpy as np
import pytest
import tensorflow as tf

from npu_bridge.engine.backend.plain_calls import PlainCalls
from tests.support import device_session

Pair = collections.namedtuple("Pair", "first second")
VALUES = [
    *(1, True, 2.5, 2**40, 2**70, 1e300, np.float64(3), np.int8(-1), "4", b"x", None, 1j),
    *([1, 2], (0.5, 2**33), [[1], [2, 3]], [], ["1", "2"], [1, 2, 3], range(2)),
    *(np.ones(2, np.float32), np.arange(4.0)[::2], np.ones((1, 2)), np.array([1, 2], ">i4")),
]


@pytest.fixture(autouse=True)
def graph():
    with tf.Graph().as_default() as graph:
        yield graph


def described(session, fetches, feeds=None):
    """The result with all its types, or the error with its message."""
    try:
        return repr(session.run(fetches, feeds))
    except tf.errors.OpError as error:
        return type(error)
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        return type(error), str(error)


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:Casting complex")
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "int32", "bool", "string"])
def test_every_value_is_fed_or_refused_as_by_a_stock_session(dtype):
    inputs = [tf.placeholder(dtype, shape) for shape in ([], [2], None)]
    outputs = list(map(tf.identity, inputs))
    with tf.Session() as stock, device_session() as ours:
        for x, y in zip(inputs, outputs, strict=True):
            for value in [*VALUES, y]:
                assert described(ours, y, {x: value}) == described(stock, y, {x: value}), value


def test_any_structure_of_fetches_and_feeds_gives_what_a_stock_session_does():
    x = tf.placeholder_with_default(1.0, [], "x")
    variables = [tf.Variable(2.0, use_resource=each) for each in (False, True)]
    total = tf.add_n([x, *variables], "total")
    with tf.Graph().as_default():
        stranger = tf.constant(0)
    usual = [x, total, total.op, "total", "total:0", "x:0", *variables]
    unusual = [stranger, "absent:0", None, 3, tf.SparseTensor([[0]], [x], [1])]
    rng = random.Random(0)

    def element():
        return rng.choice(unusual if rng.random() < 0.05 else usual)

    def structure(depth):
        if not depth or rng.random() < 0.3:
            return element()
        parts = [structure(depth - 1) for _ in range(rng.randrange(3))]
        keyed = dict(zip(["b", 1], parts, strict=False))
        ordered, pair = collections.OrderedDict(keyed), Pair(parts, element())
        return rng.choice([parts, parts, tuple(parts), keyed, keyed, ordered, pair])

    with tf.Session() as stock, device_session() as ours:
        for session in (stock, ours):
            session.run([variable.initializer for variable in variables])
        for _ in range(300):
            fetches, feeds = structure(2), {element(): 5 + i for i in range(rng.randrange(3))}
            assert described(ours, fetches, feeds) == described(stock, fetches, feeds)


def test_what_changes_after_the_first_call_is_seen(graph):
    x = tf.placeholder(tf.float32)
    y = x + 1
    fetches = {"y": y}
    with device_session() as session:
        assert session.run(fetches, {x: 1}) == {"y": 2}
        fetches["z"] = fetches.pop("y")
        assert session.run(fetches, {x: 1}) == {"z": 2}
        x.set_shape([1])
        with pytest.raises(ValueError, match="Cannot feed value of shape"):
            session.run(y, {x: 1})
        graph.prevent_fetching(y.op)
        with pytest.raises(ValueError, match="not fetchable"):
            session.run(y, {x: [1]})
        graph.prevent_feeding(x)
        with pytest.raises(ValueError, match="may not be fed"):
            session.run(y, {x: [1]})


def test_a_monitored_sessions_call_is_plain(graph):
    x, step = tf.placeholder(tf.float32, [None]), tf.train.create_global_step()
    y, train = x * 2, tf.no_op("train")
    fetches = {"caller": [train, y], tf.train.SessionRunHook(): step}
    call = PlainCalls(graph).translate(fetches, {x: [1]})
    assert call.signature[:3] == ((x.name,), (y.name, step.name), ("train",))
