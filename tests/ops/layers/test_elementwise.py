import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from npu_bridge.estimator import npu_aicore_ops, npu_ops
from npu_bridge.estimator.npu_unary_ops import npu_unary_ops
from npu_bridge.helper import helper
from tests.ops.graphs import assert_close, assert_matches, each_float, new_session, normal, sigmoid

GELUS = {
    "gelu": lambda x: 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
    "fast_gelu": lambda x: x * sigmoid(1.702 * x),
}


def test_every_path_leads_to_one_namespace_of_raw_ops():
    assert helper.get_gen_ops() is npu_unary_ops is npu_aicore_ops.npu_aicore_ops


@each_float
@pytest.mark.parametrize("name", GELUS)
def test_gelu_and_its_gradient_hold_where_the_cube_overflows_float16(name, dtype):
    x = np.concatenate([2 * normal(50), [0, 300, -300]]).astype(dtype)
    assert_matches(getattr(npu_unary_ops, name), GELUS[name], [x])


@each_float
@pytest.mark.parametrize("wrap", [float, tf.constant])
def test_dropout_scales_what_it_keeps_and_its_gradient_has_the_same_mask(dtype, wrap):
    with new_session() as session:
        x = tf.constant(np.abs(normal(200, 100, dtype=dtype)) + 1)
        y = npu_ops.dropout(x, wrap(0.8), seed=1)
        x, y, (gradient,) = session.run([x, y, tf.gradients(y, x)])
    assert y.dtype == dtype
    assert np.mean(y != 0) == pytest.approx(0.8, abs=0.01)
    assert_close(y, (y != 0) * x / 0.8, dtype)
    assert_close(gradient, (y != 0) / 0.8, dtype)


def test_dropout_repeats_under_a_graph_seed_and_differs_between_runs():
    def two_masks():
        with new_session() as session:
            tf.set_random_seed(3)
            y = npu_aicore_ops.dropout_v3(tf.ones([64]), 0.5)
            return [session.run(y).tolist() for _ in range(2)]

    first, second = two_masks()
    assert first != second
    assert two_masks() == [first, second]


def test_a_noise_shape_shares_the_mask():
    with new_session() as session:
        x = tf.placeholder(tf.float32, [None, 5])
        y = session.run(npu_ops.dropout(x, 0.5, [x.shape[0], 1], seed=1), {x: np.ones((40, 5))})
    assert {tuple(row) for row in y} == {(0,) * 5, (2,) * 5}


def test_dropout_that_keeps_everything_returns_its_input():
    with tf.Graph().as_default():
        x = tf.ones([2])
        assert npu_ops.dropout(x, 1.0) is x


@pytest.mark.parametrize(
    ("x", "keep_prob", "message"),
    [
        ([1], 0.5, "x must be a floating-point tensor, got int32"),
        ([1.0], 0, r"keep_prob must be in \(0, 1\], got 0"),
        ([1.0], np.float32(1.5), "got 1.5"),
        ([1.0], float("nan"), "got nan"),
        ([1.0], [0.5], "keep_prob must be a scalar"),
    ],
)
def test_dropout_refuses(x, keep_prob, message):
    with tf.Graph().as_default(), pytest.raises(ValueError, match=message):
        npu_ops.dropout(x, keep_prob)


def test_dropout_needs_a_graph(eager):
    with pytest.raises(RuntimeError, match="eager"):
        npu_ops.dropout([1.0], 0.5)


def test_keras_dropout_is_converted_and_follows_the_learning_phase(monkeypatch):
    monkeypatch.setattr(tf.keras.layers.Dropout, "call", tf.keras.layers.Dropout.call)
    from npu_bridge.estimator.npu import npu_convert_dropout

    assert tf.keras.layers.Dropout.call is npu_convert_dropout.dropout_call
    with new_session() as session:
        y = tf.keras.layers.SpatialDropout1D(0.75, seed=1)(tf.ones([20, 3, 20]))
        trained = session.run(y, {tf.keras.backend.learning_phase(): True})
        assert np.all(session.run(y) == 1)
    assert set(trained.flat) == {0, 4}
    assert np.all(trained == trained[:, :1])


def test_a_mask_of_another_shape_fails_only_the_run_that_uses_it():
    with new_session() as session:
        y = npu_ops.dropout(tf.ones([2, 12]), 0.5, tf.constant([2, 5]))
        assert y.shape.as_list() == [2, 12]
        with pytest.raises(tf.errors.InvalidArgumentError):
            session.run(y)
