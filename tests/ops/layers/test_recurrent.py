import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from npu_bridge.estimator import npu_ops
from npu_bridge.estimator.npu.npu_dynamic_rnn import DynamicAUGRU, DynamicGRUV2, DynamicRNN
from npu_bridge.estimator.npu.npu_rnn import npu_dynamic_rnn
from tests.ops.graphs import assert_close, assert_matches, each_float, new_session, normal, sigmoid
from tests.ops.support import each_kind

STEPS, BATCH, DEPTH, SIZE = 4, 3, 2, 5
LENGTHS = [4, 2, 0]


def lstm_step(x, h, c, w, b):
    i, j, f, o = np.split(np.concatenate([x, h], -1) @ w + b, 4, -1)
    i, j, f, o = sigmoid(i), np.tanh(j), sigmoid(f + 0.5), sigmoid(o)
    c = f * c + i * j
    return o * np.tanh(c), c, i, j, f, o, np.tanh(c)


def gru_step(x, a, h, wx, wh, bx, bh, gate_order="zrh", reset_after=True):
    from_x, from_h = (
        dict(zip(gate_order, np.split(y, 3, -1), strict=True)) for y in (x @ wx + bx, h @ wh + bh)
    )
    z, r = (sigmoid(from_x[gate] + from_h[gate]) for gate in "zr")
    hidden = from_h["h"] if reset_after else ((r * h) @ wh + bh)[..., 2 * SIZE :]
    new = np.tanh(from_x["h"] + (r * hidden if reset_after else hidden))
    kept = (1 - a[..., None]) * z
    return kept * h + (1 - kept) * new, z, kept, r, new, hidden


def unroll(step, sequences, state, weights):
    results = []
    for inputs in zip(*sequences, strict=True):
        results.append(step(*inputs, *state, *weights))
        state = results[-1][: len(state)]
    return list(map(np.array, zip(*results, strict=True)))


def operands(dtype, *shapes):
    return [normal(*shape, dtype=dtype, seed=k) / 2 for k, shape in enumerate(shapes)]


def lstm_operands(dtype, *ways):
    states = [(*(ways or [1]), BATCH, SIZE)] * 2
    weights = (*ways, DEPTH + SIZE, 4 * SIZE), (*ways, 4 * SIZE)
    return operands(dtype, (STEPS, BATCH, DEPTH), *states, *weights)


def gru_weights(dtype):
    return operands(dtype, (DEPTH, 3 * SIZE), (SIZE, 3 * SIZE), (3 * SIZE,), (3 * SIZE,))


def with_weights(weights):
    """A scope in which a layer gets `weights`, in order, in place of its trainable variables."""
    remaining = iter(weights)

    def custom_getter(getter, name, **options):
        return next(remaining) if options["trainable"] else getter(name, **options)

    return tf.variable_scope("given", custom_getter=custom_getter)


@each_float
def test_basic_lstm_cell(dtype):
    x, h, c, w, b = lstm_operands(dtype)

    def reference(*values):
        h, c, *rest = lstm_step(*values)
        return c, h, *rest

    assert_matches(
        lambda *values: npu_ops.basic_lstm_cell(*values, 1.0, 0.5, True, "tanh"),
        reference,
        [x[0], h[0], c[0], w, b],
    )


@each_float
def test_dynamic_rnn_gives_every_step_of_eight_results(dtype):
    def reference(x, h, c, w, b):
        steps = unroll(lstm_step, [x], [h[0], c[0]], [w, b])
        return steps[0], *steps

    assert_matches(
        lambda x, *rest: DynamicRNN(SIZE, dtype, forget_bias=0.5)(x, None, *rest),
        reference,
        lstm_operands(dtype),
    )


def test_both_directions_stop_at_each_length_and_hold_their_state():
    def reference(x, h, c, w, b):
        states = np.zeros((2, 2, BATCH, STEPS, SIZE))
        for way, row in np.ndindex(2, BATCH):
            state, length = (h[way, row], c[way, row]), LENGTHS[row]
            for time in range(length)[:: 1 - 2 * way]:
                state = lstm_step(x[time, row], *state, w[way], b[way])[:2]
                states[:, way, row, time] = state
            states[:, way, row, length:] = np.array(state)[:, None]
        return list(states)

    def build(x, *rest):
        layer = DynamicRNN(
            SIZE, tf.float32, direction="BIDIRECTIONAL", time_major=False, forget_bias=0.5
        )
        return layer(tf.transpose(x, [1, 0, 2]), LENGTHS, *rest)[1:3]

    assert_matches(build, reference, lstm_operands(np.float32, 2))


@each_float
@pytest.mark.parametrize("options", [{}, {"gate_order": "rzh", "reset_after": False}])
def test_dynamic_gru(dtype, options):
    def reference(x, h, *weights):
        h, z, _, *rest = unroll(
            lambda *values: gru_step(*values, **options), [x, 0 * x[..., 0]], [h[0]], weights
        )
        return h, h, z, *rest

    def build(x, h, *weights):
        with with_weights(weights):
            return DynamicGRUV2(SIZE, dtype, **options)(x, init_h=h)

    assert_matches(build, reference, lstm_operands(dtype)[:2] + gru_weights(dtype))


def test_dynamic_augru_run_backwards():
    def reference(x, attention, *weights):
        steps = unroll(gru_step, [x[::-1], attention[::-1]], [np.zeros((BATCH, SIZE))], weights)
        return [y[::-1] for y in (steps[0], *steps)]

    def build(x, attention, *weights):
        with with_weights(weights):
            return DynamicAUGRU(SIZE, tf.float32, "REDIRECTIONAL")(x, attention)

    sequences = operands(np.float32, (STEPS, BATCH, DEPTH), (STEPS, BATCH))
    assert_matches(build, reference, sequences + gru_weights(np.float32))


def test_the_variables_are_the_vendors():
    with new_session() as session:
        DynamicRNN(SIZE, tf.float32)(tf.zeros([STEPS, BATCH, DEPTH]))
        DynamicGRUV2(4, tf.float32)(tf.placeholder(tf.float32, [7, None, DEPTH]))
        session.run(tf.global_variables_initializer())
        values = session.run({v.op.name: v for v in tf.global_variables()})
        assert len(tf.trainable_variables()) == 6
    assert {name: value.shape for name, value in values.items()} == {
        "dynamic_rnn/dynamicrnn/w": (7, 20),
        "dynamic_rnn/dynamicrnn/b": (20,),
        "dynamic_rnn/dynamicbase/seq_length": (3,),
        "dynamic_gruv2/dynamicgruv2/weight_input": (2, 12),
        "dynamic_gruv2/dynamicgruv2/weight_hidden": (4, 12),
        "dynamic_gruv2/dynamicgruv2/bias_input": (12,),
        "dynamic_gruv2/dynamicgruv2/bias_hidden": (12,),
        "dynamic_gruv2/dynamicbase/seq_length": (16,),
    }
    assert not values["dynamic_rnn/dynamicrnn/b"].any()
    assert set(values["dynamic_gruv2/dynamicbase/seq_length"]) == {7}
    assert 0.4 < np.abs(values["dynamic_gruv2/dynamicgruv2/weight_hidden"]).max() <= 0.5


@each_kind
@pytest.mark.parametrize("kind", [DynamicRNN, DynamicGRUV2])
def test_a_layer_has_the_same_gradients_in_a_loop_with_unknown_sizes(kind, resource):
    with new_session() as session, tf.variable_scope("model", use_resource=resource):
        layer, x = kind(SIZE, tf.float32), tf.placeholder(tf.float32, [None, None, DEPTH])

        def total():
            return tf.reduce_sum(layer(x, LENGTHS)[0])

        _, twice = tf.while_loop(lambda k, _: k < 2, lambda k, y: (k + 1, y + total()), (0, 0.0))
        gradients = [tf.gradients(y, tf.trainable_variables()) for y in (twice, 2 * total())]
        session.run(tf.global_variables_initializer())
        looped, plain = session.run(gradients, {x: normal(STEPS, BATCH, DEPTH)})
    for actual, expected in zip(looped, plain, strict=True):
        assert expected.any()
        assert_close(actual, expected)


@pytest.mark.parametrize(
    ("options", "shape", "message"),
    [
        ({"direction": "UP"}, [4, 3, 2], "direction must be 'UNIDIRECTIONAL' or .*, got 'UP'"),
        ({"num_proj": 2}, [4, 3, 2], "num_proj must be 0, got 2"),
        ({}, [4, 3, None], "a known last size"),
    ],
)
def test_dynamic_rnn_refuses(options, shape, message):
    with tf.Graph().as_default(), pytest.raises(ValueError, match=message):
        DynamicRNN(SIZE, tf.float32, **options)(tf.placeholder(tf.float32, shape))


def test_npu_dynamic_rnn_unrolls_a_cell():
    x = normal(STEPS, BATCH, DEPTH)
    with new_session() as session:
        cell = tf.nn.rnn_cell.BasicLSTMCell(SIZE, forget_bias=0.5)
        results = npu_dynamic_rnn(cell, x, dtype=tf.float32)
        session.run(tf.global_variables_initializer())
        (y, state), weights = session.run([results, cell.weights])
    h, c, *_ = unroll(lstm_step, [x], np.zeros((2, BATCH, SIZE)), weights)
    assert_close(y, h)
    assert_close(state.c, c[-1])


@pytest.mark.parametrize("cell_clip", [-1.0, 0.2])
def test_each_result_of_the_lstm_has_its_true_gradient(graph, cell_clip):
    x, h, c, w, b = lstm_operands(np.float32)
    fed = tf.placeholder(tf.float32, x.shape)
    layer = DynamicRNN(SIZE, tf.float32, forget_bias=0.5, cell_clip=cell_clip)
    results = layer(fed, init_h=tf.constant(h), init_c=tf.constant(c), weight=w, bias=b)[1:]
    gradients = [tf.gradients(result, fed)[0] for result in results]

    def step(x, h, c, w, b):
        _, c, *gates, _ = lstm_step(x, h, c, w, b)
        c = c.clip(-cell_clip, cell_clip) if cell_clip > 0 else c
        return gates[-1] * np.tanh(c), c, *gates, np.tanh(c)

    def totals(x):
        return np.sum(unroll(step, [x], (h[0], c[0]), (w, b)), (1, 2, 3))

    nudge = np.float64(normal(*x.shape, seed=9)) * 1e-6
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        slopes = [np.sum(gradient * nudge) for gradient in session.run(gradients, {fed: x})]
    np.testing.assert_allclose(slopes, (totals(x + nudge) - totals(x - nudge)) / 2, 1e-3)
