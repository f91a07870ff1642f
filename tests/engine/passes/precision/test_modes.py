import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf

from npu_bridge.npu_init import npu_scope, util
from tests.support import batches, device_config, device_session, npu_estimator, weights

RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(5, 1)).astype(np.float32), RNG.normal(size=(1, 3)).astype(np.float32)
B = np.float32([0.1, 0.2, 0.3])


def to(dtype):
    return lambda values: np.asarray(values, np.float32).astype(dtype).astype(np.float32)


half, brain, same = to(np.float16), to(ml_dtypes.bfloat16), to(np.float32)

# What rounds: the matrix multiply's inputs, its result, a grey op, a black op.
MODES = {
    ("precision_mode", "must_keep_origin_dtype"): (same, same, same, same),
    ("precision_mode_v2", "origin"): (same, same, same, same),
    ("precision_mode", "force_fp32"): (half, same, same, same),
    ("precision_mode", "cube_fp16in_fp32out"): (half, same, same, same),
    ("precision_mode_v2", "cube_fp16in_fp32out"): (half, same, same, same),
    ("precision_mode", "allow_fp32_to_fp16"): (half, half, same, same),
    ("precision_mode", "allow_fp32_to_bf16"): (brain, brain, same, same),
    ("precision_mode", "allow_mix_precision"): (half, half, half, same),
    ("precision_mode", "allow_mix_precision_fp16"): (half, half, half, same),
    ("precision_mode_v2", "mixed_float16"): (half, half, half, same),
    ("precision_mode", "allow_mix_precision_bf16"): (brain, brain, brain, same),
    ("precision_mode_v2", "mixed_bfloat16"): (brain, brain, brain, same),
    ("precision_mode", "force_fp16"): (half, half, half, half),
    ("precision_mode_v2", "fp16"): (half, half, half, half),
}


def fed(value):
    return tf.placeholder_with_default(value, np.shape(value))


def run(fetches, **options):
    with device_session(**options) as session:
        session.run(tf.global_variables_initializer())
        return session.run(fetches)


@pytest.mark.parametrize(("option", "mode"), MODES)
def test_each_mode_rounds_what_it_should(either_rounder, option, mode):
    operand, product, grey, black = MODES[option, mode]
    y = tf.nn.bias_add(tf.matmul(fed(X), tf.Variable(W)), tf.Variable(B))
    y = tf.reduce_prod(tf.stack([y, y]), 0)
    expected = black(grey(product(operand(X) * operand(W)) + grey(B)) ** 2)
    np.testing.assert_array_equal(run(y, **{option: mode}), expected)


def test_a_matrix_multiply_sums_in_float32():
    ones = np.ones((1, 4096), np.float32)  # A float16 sum would stop growing at 2048.
    assert run(tf.matmul(fed(ones), ones.T), precision_mode="force_fp16") == 4096


def test_the_backward_pass_is_lowered_too():
    x = fed(X[:1])
    upstream = np.float32([[0.1]])
    (grad,) = tf.gradients(tf.matmul(x, W[:, :1]), x, grad_ys=fed(upstream))
    assert run(grad, precision_mode="allow_mix_precision") == half(half(upstream) * half(W[0, 0]))


def test_channels_first_convolutions_are_lowered():
    y = tf.nn.conv2d(fed(X.reshape(1, 1, 5, 1)), W[None, None], 1, "SAME", data_format="NCHW")
    actual = run(y, precision_mode="allow_mix_precision")
    np.testing.assert_array_equal(actual[0, :, :, 0].T, half(half(X) * half(W)))


def twice(x, w):
    return tf.while_loop(lambda i, x: i < 2, lambda i, x: (i + 1, tf.matmul(x, w)), (0, x))[1]


def in_cond(x, w):
    return tf.cond(fed(True), lambda: tf.matmul(tf.matmul(x, w), w), lambda: x)


@pytest.mark.parametrize("form", ["v1", "v2", "function"])
@pytest.mark.parametrize("build", [twice, in_cond])
def test_control_flow_is_lowered_forward_and_backward(either_rounder, build, form, request):
    if form == "v2":
        request.addfinalizer(tf.disable_control_flow_v2)
        tf.enable_control_flow_v2()
    x, w = fed(X), W[:, :1]
    y = (tf.function(build, autograph=False) if form == "function" else build)(x, fed(w))
    value, (grad,) = run([y, tf.gradients(y, x)], precision_mode="allow_fp32_to_fp16")
    np.testing.assert_array_equal(value, half(half(half(X) * half(w)) * half(w)))
    np.testing.assert_array_equal(grad, np.full_like(X, half(half(w) * half(w)).item()))


def by_hand(loss, weight):
    (grad,) = tf.gradients(loss, weight)
    velocity = tf.Variable(0.0, trainable=False)
    new_velocity = 0.5 * velocity + tf.clip_by_norm(grad, 10.0)
    return tf.group(
        velocity.assign(new_velocity), weight.assign(weight - 1e-5 * (new_velocity + 0.01 * weight))
    )


def with_schedule(loss, weight):
    step = tf.Variable(100_000, trainable=False)
    rate = tf.identity(tf.train.polynomial_decay(1e-5, step, 10**6, 0.0), "learning_rate")
    return tf.train.MomentumOptimizer(rate, 0.5).minimize(loss, step)


@pytest.mark.parametrize("optimize", [by_hand, with_schedule])
def test_initializers_and_updates_stay_float32(optimize):
    weight = tf.Variable(tf.random_normal([], seed=1) * 0.1 + 1)
    train = optimize(weight * fed(np.float32(2)), weight)

    def trained(**options):
        with device_session(**options) as session:
            session.run(tf.global_variables_initializer())
            return [(session.run(train), session.run(weight))[1] for _ in range(3)]

    lowered = trained(precision_mode="force_fp16")
    assert lowered == trained()
    assert len(set(lowered)) == 3


def test_a_moving_average_stays_float32():
    average = tf.Variable(1.0001, trainable=False)
    update = tf.assign_sub(
        average, (average - tf.reduce_sum(tf.matmul(fed([[2.0]]), [[1.0]]))) * 1e-4
    )
    assert run(update, precision_mode="force_fp16") == run(update)


def test_input_pipelines_are_left_alone():
    dataset = tf.data.Dataset.from_tensors(X).map(lambda x: tf.matmul(x, W) * 1e6)
    queue = tf.FIFOQueue(1, tf.float32)
    with tf.control_dependencies([queue.enqueue(fed(X) * 1e6)]):
        queued = queue.dequeue()
    values = run([dataset.make_one_shot_iterator().get_next(), queued], precision_mode="force_fp16")
    np.testing.assert_array_equal(values[0], X * W * np.float32(1e6))
    np.testing.assert_array_equal(values[1], X * np.float32(1e6))


@pytest.mark.parametrize("way", ["keep_dtype_scope", "without_npu_compile_scope", "by name"])
def test_exempt_ops_and_their_gradients_stay_float32(way, graph):
    x = fed(X[:1])
    with graph.as_default() if way == "by name" else getattr(npu_scope, way)():
        y = tf.matmul(x, W[:, :1], name="kept")
    (grad,) = tf.gradients(y, x)
    if way == "by name":
        util.keep_tensors_dtypes(graph, ["kept:0"])
    assert run([y, grad], precision_mode="force_fp16") == [X[0, 0] * W[0, 0], W[0, 0]]


def test_the_switch_turns_everything_off(monkeypatch):
    y = fed(X) * 1e6
    monkeypatch.setenv("NPU_BRIDGE_PRECISION", "float32")
    np.testing.assert_array_equal(run(y, precision_mode="force_fp16"), run(y))
    monkeypatch.setenv("NPU_BRIDGE_PRECISION", "fp32")
    with pytest.raises(ValueError, match=r"NPU_BRIDGE_PRECISION must be .*'fp32'"):
        run(y)


def test_the_users_graph_is_unchanged(graph):
    y = tf.matmul(fed(X), W)
    tf.global_variables_initializer()
    before = graph.as_graph_def()
    with device_session(precision_mode="force_fp16") as session:
        session.run(y)
    assert graph.as_graph_def() == before


def test_estimator_results_depend_on_the_mode_and_not_on_the_loop(tmp_path):
    def kernel(name, **options):
        return weights(npu_estimator(tmp_path / name, **options).train(batches(12)))["head/kernel"]

    lowered = kernel("a", precision_mode="force_fp16")
    np.testing.assert_array_equal(
        kernel("b", precision_mode="force_fp16", iterations_per_loop=4), lowered
    )
    assert 0 < np.abs(lowered - kernel("c")).max() < 1e-2


def test_keras_is_lowered():
    tf.keras.backend.set_session(tf.Session(config=device_config(precision_mode="force_fp16")))
    model = tf.keras.Sequential([tf.keras.layers.Dense(3, use_bias=False, input_shape=[1])])
    model.set_weights([W])
    np.testing.assert_array_equal(model.predict(X), half(half(X) * half(W)))
