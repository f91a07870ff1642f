"""The names of ``npu_device``, and `KerasAdamW`, on a device in mixed precision."""

import numpy as np
import pytest
import tensorflow as tf

import npu_device
from npu_bridge import log
from npu_bridge.compat import tf1
from npu_bridge.ops.adamw import tags
from npu_bridge.optimizers import KerasAdamW
from npu_device import gen_npu_ops
from npu_device.train.optimizer import NpuLossScaleOptimizer
from npu_device.train.optimizer.npu_loss_scale_optimizer import NpuExperimentalLossScaleOptimizer

npu_device.global_options().precision_mode = "allow_mix_precision"
npu_device.open().as_default()

SGD = tf.keras.optimizers.SGD
FINE = 1 + 2**-12  # float16 makes it 1.
RANDOM = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def clear_flag():
    NpuLossScaleOptimizer(SGD()).apply_gradients([(tf.constant(0.0), tf.Variable(0.0))])


def normal(*shape):
    return RANDOM.normal(size=shape).astype("float32")


def gradients_of(optimizer, weight, x):
    with tf.GradientTape() as tape:
        loss = optimizer.get_scaled_loss(tf.reduce_sum(tf.matmul([[x]], weight)))
    return optimizer.get_unscaled_gradients(tape.gradient(loss, [weight]))


def state_of(optimizer, weight):
    state = (weight, optimizer.loss_scale, optimizer.iterations, optimizer.last_step_finite)
    return tuple(value.numpy().item() for value in state)


@pytest.mark.parametrize("applies", ["in a function", "eagerly", "under a strategy"])
def test_loss_scaling_skips_the_step_that_saturates(applies):
    strategy = tf.distribute.get_strategy()
    if applies == "under a strategy":
        strategy = tf.distribute.MirroredStrategy(["CPU:0"])
    with strategy.scope():
        weight = tf.Variable([[1.0]])
        optimizer = NpuLossScaleOptimizer(SGD(2**-10), initial_scale=1024, dynamic_growth_steps=2)
    compute = tf.function(lambda x: gradients_of(optimizer, weight, x))

    def step(x):
        optimizer.apply_gradients(zip(compute(x), [weight], strict=True))

    run = step if applies == "eagerly" else tf.function(lambda x: strategy.run(step, (x,)))
    seen, warnings = [], []
    with log.listening(warnings.append):
        for x in (100.0, 1.0, 1.0):
            run(tf.constant(x))
            seen.append(state_of(optimizer, weight))
    assert seen == [(1, 512, 1, False), (1 - 2**-10, 512, 2, True), (1 - 2**-9, 1024, 3, True)]
    assert warnings == []


@pytest.mark.parametrize(
    ("arguments", "grad", "expected"),
    [
        ((False, 8), np.inf, (1, 8, 1, False)),
        ((True, 1), np.nan, (1, 1, 1, False)),
        ((True, 2.0**127, 1), 1, (0, 2.0**127, 1, True)),
    ],
)
def test_the_scale_keeps_its_bounds(arguments, grad, expected):
    weight, optimizer = tf.Variable(1.0), NpuLossScaleOptimizer(SGD(1.0), *arguments)
    optimizer.apply_gradients([(tf.constant(grad, tf.float32), weight), (None, tf.Variable(0.0))])
    assert state_of(optimizer, weight) == expected


def test_in_inf_mode_loss_scaling_is_that_of_keras():
    weight, optimizer = tf.Variable(1.0), NpuLossScaleOptimizer(SGD(1.0))
    npu_device.set_device_sat_mode(1)
    try:
        npu_device.set_device_sat_mode(3)
        assert npu_device.is_inf_nan_enabled()
        optimizer.minimize(lambda: weight * 1, [weight])
    finally:
        npu_device.set_device_sat_mode(0)
    assert state_of(optimizer, weight) == (0, 2**15, 1, False)


@pytest.mark.parametrize("steps", [1, 2])
def test_fit_brings_the_scale_down_and_a_saved_model_keeps_the_class(tmp_path, steps):
    dense = tf.keras.layers.Dense(1, use_bias=False, kernel_initializer="ones", input_shape=[1])
    model = tf.keras.Sequential([dense])
    optimizer = NpuLossScaleOptimizer(SGD(2**-10), initial_scale=2**17)
    model.compile(optimizer, "mae", steps_per_execution=steps)
    model.fit(np.ones((4, 1)), np.zeros((4, 1)), batch_size=1, verbose=0)
    assert state_of(optimizer, dense.kernel) == (1 - 2**-9, 2**15, 4, True)
    model.save(tmp_path)
    assert type(tf.keras.models.load_model(tmp_path).optimizer) is NpuLossScaleOptimizer


def test_the_older_arguments_of_loss_scaling():
    scales = tf.compat.v1.mixed_precision
    for given, expected in [
        (8, (False, 8, None)),
        ("dynamic", (True, 2**15, 2000)),
        (scales.FixedLossScale(4), (False, 4, None)),
        (scales.DynamicLossScale(16, 3), (True, 16, 3)),
    ]:
        made = NpuExperimentalLossScaleOptimizer(SGD(), given)
        for each in (made, type(made).from_config(made.get_config())):
            assert (each.dynamic, each.initial_scale, each.dynamic_growth_steps) == expected
    with pytest.raises(ValueError, match="multiplier 2"):
        NpuExperimentalLossScaleOptimizer(SGD(), scales.DynamicLossScale(multiplier=4))
    with pytest.raises(TypeError, match="npu-bridge run"):
        NpuLossScaleOptimizer(tf.keras.optimizers.experimental.SGD())


def test_gelu_is_exact_eagerly_and_fast_in_a_graph():
    x = normal(2, 8)
    fast = x / (1 + np.exp(-1.702 * x))
    np.testing.assert_array_equal(npu_device.ops.gelu(x), tf.nn.gelu(x))
    np.testing.assert_allclose(tf.function(npu_device.ops.gelu)(x), fast, atol=1e-6)
    inputs = tf.keras.Input([8])
    model = tf.keras.Model(inputs, npu_device.ops.gelu(inputs))
    np.testing.assert_allclose(tf.keras.Model.from_config(model.get_config())(x), fast, atol=1e-6)


def test_the_raw_gradients_agree_with_a_tape():
    x, gamma, beta, dy = map(tf.constant, (normal(3, 4, 5), normal(5), normal(5), normal(3, 4, 5)))
    with tf.GradientTape(persistent=True) as tape:
        tape.watch([x, gamma, beta])
        gated = gen_npu_ops.fast_gelu(x)
        y, mean, variance = gen_npu_ops.fused_layer_norm(x, gamma, beta, 1, -1)
    np.testing.assert_allclose(variance, np.var(x, (1, 2), keepdims=True), rtol=1e-5)
    expected = (x - np.mean(x, (1, 2), keepdims=True)) / np.sqrt(variance) * gamma + beta
    np.testing.assert_allclose(y, expected, atol=1e-5)
    ours = [
        gen_npu_ops.fast_gelu_grad(dy, x),
        *gen_npu_ops.fused_layer_norm_grad(dy, x, variance, mean, gamma),
    ]
    tapes = [tape.gradient(gated, x, dy), *tape.gradient(y, [x, gamma, beta], dy)]
    for got, wanted in zip(ours, tapes, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-5)
    with pytest.raises(ValueError, match="begin_norm_axis"):
        gen_npu_ops.fused_layer_norm(x, gamma, beta, 3, -1)
    with pytest.raises(NotImplementedError, match="recurrent kernel"):
        gen_npu_ops.dynamic_rnn_grad()


def test_the_dropout_ops_take_the_keep_probability():
    @tf.function
    def dropped(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            mask = gen_npu_ops.drop_out_gen_mask(tf.shape(x), 0.8, 1, 2, None)
            y = gen_npu_ops.drop_out_do_mask(x, mask, 0.8, None)
        return mask, y, tape.gradient(y, x)

    mask, y, grad = dropped(tf.ones([100, 100]))
    assert mask.dtype == tf.uint8 and np.mean(mask) == pytest.approx(0.8, abs=0.02)
    np.testing.assert_array_equal(y, 1.25 * mask.numpy())
    np.testing.assert_array_equal(grad, y)
    assert (dropped(tf.ones([100, 100]))[0].numpy() != mask.numpy()).any()
    assert gen_npu_ops.drop_out_gen_mask_v3([3], 1.0, None, None).numpy().tolist() == [1, 1, 1]


def test_scopes_and_small_functions():
    @npu_device.npu_compat_function(jit_compile=True)
    def products(x):
        with npu_device.keep_dtype_scope(), npu_device.npu_recompute_scope():
            kept = x @ tf.ones([1, 1])
        return kept, x @ tf.ones([1, 1])

    with npu_device.npu_run_context(npu_device.configs.run_context_options()):
        assert [each.numpy().item() for each in products(tf.constant([[FINE]]))] == [FINE, 1]
    with pytest.raises(ValueError, match="run_context_options"):
        npu_device.npu_run_context({})
    doubled = npu_device.data.dataset_ops.map_and_batch(lambda x: 2 * x, 2, drop_remainder=True)
    assert [b.numpy().tolist() for b in tf.data.Dataset.range(5).apply(doubled)] == [[0, 2], [4, 6]]


def test_with_one_rank_distribution_changes_nothing():
    distribute, array, data = npu_device.distribute, np.ones(2), tf.data.Dataset.range(3)
    assert distribute.all_reduce(array) is array
    assert distribute.shard_and_rebatch_dataset(data, 7) == (data, 7)
    assert isinstance(distribute.npu_distributed_keras_optimizer_wrapper("sgd"), SGD)
    with pytest.raises(ValueError, match="reduction must be"):
        distribute.all_reduce(array, "average")
    assert tf.executing_eagerly() and not tf1.is_enabled()


def adamw_in_float64(var, grads, decay):
    m = v = 0
    for step, grad in enumerate(np.float64(grads), 1):
        m, v = 0.9 * m + 0.1 * grad, 0.999 * v + 0.001 * grad**2
        var = var - 0.125 * (
            m / (1 - 0.9**step) / (np.sqrt(v / (1 - 0.999**step)) + 1e-8) + decay * var
        )
    return var


@pytest.mark.parametrize("way", ["function", "branch", "strategy"])
def test_adamw_gives_the_same_bits_in_every_way(way, monkeypatch):
    start, grads, kernels = normal(2, 5, 3), normal(3, 2, 5, 3), []
    stock = tags.kernel_for_call
    monkeypatch.setattr(tags, "kernel_for_call", lambda n: kernels.append(stock(n)) or kernels[-1])

    def train(wrap, strategy):
        with strategy.scope():
            weights = [tf.Variable(start[0], name="kernel"), tf.Variable(start[1], name="bias")]
            optimizer = KerasAdamW(0.125, 0.5, exclude_from_weight_decay="bias")

        def step(grad):
            pairs = zip(tf.unstack(grad), weights, strict=True)
            if way == "branch" and tf.reduce_max(grad) < 100:
                optimizer.apply_gradients(pairs)
            elif way != "branch":
                strategy.run(optimizer.apply_gradients, (list(pairs),))

        run = wrap(step)
        for grad in grads:
            run(tf.constant(grad))
        return [weight.numpy() for weight in weights]

    default = tf.distribute.get_strategy()
    eager = train(lambda step: step, default)
    for index, decay in enumerate((0.5, 0)):
        exact = adamw_in_float64(start[index], grads[:, index], decay)
        np.testing.assert_allclose(eager[index], exact, atol=1e-6)
    strategy = tf.distribute.MirroredStrategy(["CPU:0"]) if way == "strategy" else default
    np.testing.assert_array_equal(train(tf.function, strategy), eager)
    assert {node.op for node in kernels} == {"NpuResourceApplyAdamW"}


def test_adamw_exports_a_training_step_in_standard_ops(tmp_path):
    module = tf.Module()
    module.weight = tf.Variable([1.0, 2.0])
    module.optimizer = NpuLossScaleOptimizer(KerasAdamW(0.1))

    @tf.function(input_signature=[tf.TensorSpec([2])])
    def step(grad):
        module.optimizer.apply_gradients([(grad, module.weight)])
        return module.weight

    module.step = step
    step([1.0, -3.0])
    tf.saved_model.save(module, tmp_path)
    assert b"NpuResourceApplyAdamW" not in (tmp_path / "saved_model.pb").read_bytes()
    loaded = tf.saved_model.load(tmp_path)
    np.testing.assert_array_equal(loaded.step([2.0, 1.0]), step([2.0, 1.0]))


def test_a_checkpoint_of_keras_loss_scaling_restores_whole(tmp_path):
    stock = tf.keras.mixed_precision.LossScaleOptimizer(SGD(), initial_scale=4)
    path = tf.train.Checkpoint(optimizer=stock).save(tmp_path / "checkpoint")
    ours = NpuLossScaleOptimizer(SGD())
    tf.train.Checkpoint(optimizer=ours).restore(path).assert_consumed()
    assert ours.loss_scale == 4


def test_adamw_trains_under_the_mixed_policy_of_keras():
    def trained(**arguments):
        dense = tf.keras.layers.Dense(1, kernel_initializer="ones", dtype="mixed_float16")
        model = tf.keras.Sequential([dense])
        model.compile(KerasAdamW(0.125, 0, clipnorm=1.0), "mae", **arguments)
        model.fit(np.ones((2, 1)), np.zeros((2, 1)), batch_size=1, verbose=0)
        return np.concatenate(model.get_weights(), None)

    for arguments in ({}, {"run_eagerly": True}):
        np.testing.assert_allclose(trained(**arguments), [0.75, -0.25], atol=1e-6)


def test_adamw_resumes_exactly_in_fit(tmp_path):
    x, y = RANDOM.integers(6, size=(8, 2)), normal(8, 1)

    def new_model():
        layers = tf.keras.layers
        bounded = layers.Dense(1, kernel_constraint=tf.keras.constraints.NonNeg())
        model = tf.keras.Sequential(
            [layers.Embedding(6, 3, input_length=2), layers.Flatten(), bounded]
        )
        rate = tf.keras.optimizers.schedules.ExponentialDecay(0.1, 2, 0.5)
        model.compile(NpuLossScaleOptimizer(KerasAdamW(rate), initial_scale=8), "mse")
        return model

    def trained(model):
        model.fit(x, y, batch_size=4, shuffle=False, verbose=0)
        return model.get_weights()

    first, second = new_model(), new_model()
    before = trained(first)
    first.save_weights(tmp_path / "checkpoint")
    second.load_weights(tmp_path / "checkpoint")
    after = trained(first)
    assert (before[0] != after[0]).all() and (after[1] >= 0).all()
    for got, wanted in zip(trained(second), after, strict=True):
        np.testing.assert_array_equal(got, wanted)
    config = first.optimizer.inner_optimizer.get_config()
    assert KerasAdamW.from_config(dict(config)).get_config() == config
