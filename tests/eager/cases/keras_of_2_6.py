"""What the launcher gives a script for TensorFlow 2. The numbers were recorded on 2.6.5."""

import importlib
import pkgutil

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from tensorflow.keras.mixed_precision import experimental as mixed_precision
from tensorflow.keras.optimizers import Adam

legacy = tf_keras.optimizers.legacy


def dense_model():
    return keras.Sequential([tf.keras.layers.Dense(1, input_shape=(2,))])


def test_the_versions():
    assert tf.executing_eagerly()
    assert (tf.__version__, tf.version.VERSION, keras.__version__) == ("2.6.5", "2.6.5", "2.6.0")


def test_the_other_adapter_is_refused():
    with pytest.raises(ImportError, match="--tensorflow 1"):
        importlib.import_module("npu_bridge.npu_init")
    assert tf.executing_eagerly()


@pytest.mark.parametrize(
    "module",
    [
        "keras.optimizers",
        "keras.optimizers.adam_v2",
        "keras.optimizer_v2.adam",
        "tensorflow.optimizers",
        "tensorflow.keras.optimizers",
        "tensorflow.compat.v2.keras.optimizers",
        "tensorflow.python.keras.optimizer_v2.adam",
    ],
)
def test_adam_keeps_its_rate_by_every_path(module):
    optimizer = importlib.import_module(module).Adam(lr=0.5, decay=0.25)
    assert (optimizer.lr.numpy(), optimizer.decay.numpy()) == (0.5, 0.25)


def test_an_optimizer_by_name_is_the_old_one_and_takes_any_variables():
    model = dense_model()
    model.compile("Adam", "mse")
    assert type(model.optimizer) is Adam is legacy.Adam
    for variable in (tf.Variable(1.0), tf.Variable(1.0)):
        model.optimizer.apply_gradients([(tf.constant(1.0), variable)])
        assert variable < 1
    assert tf.keras.optimizers.Optimizer is legacy.Optimizer
    assert type(keras.optimizers.get("adamw")) is tf_keras.optimizers.AdamW


@pytest.mark.parametrize(
    ("name", "seed", "expected"),
    [
        ("GlorotUniform", None, [-0.947153, 1.1355604, 0.02858698, -0.15971637]),
        ("RandomNormal", None, [-0.05506101, 0.07728758, 0.02015439, -0.05440104]),
        ("Orthogonal", None, [-0.5802301, 0.8144526, 0.34740317, -0.9377159]),
        ("HeNormal", None, [-1.7704811, 2.4851742, 0.64806247, -1.7492598]),
        ("GlorotUniform", 3, [-0.86008835, 1.2426559] * 2),
    ],
)
@pytest.mark.filterwarnings("error")
def test_two_calls_of_an_initializer(name, seed, expected):
    tf.random.set_seed(1)
    initializer = getattr(keras.initializers, name)(seed=seed)
    drawn = [initializer([1, 2]), initializer([1, 2])]
    np.testing.assert_allclose(np.ravel(drawn), expected, rtol=1e-5)


@pytest.mark.parametrize(
    "name",
    [
        "keras.backend:learning_phase",
        "keras.backend_config:epsilon",
        "keras.datasets.cifar:load_batch",
        "keras.engine.base_layer:Layer",
        "keras.optimizer_v2.utils:filter_empty_gradients",
        "keras.utils.control_flow_util:smart_cond",
        "keras.utils.np_utils:to_categorical",
        "tensorflow.estimator:SessionRunHook",
        "tensorflow.python.distribute.distribution_strategy_context:get_strategy",
        "tensorflow.python.eager.profiler:start",
        "tensorflow.python.framework.ops:convert_to_tensor_v2_with_dispatch",
        "tensorflow.python.keras.layers.preprocessing.image_preprocessing:get_interpolation",
        "tensorflow.python.keras.preprocessing.dataset_utils:index_directory",
        "tensorflow.python.keras.preprocessing.image:smart_resize",
        "tensorflow.python.ops.control_flow_ops:cond",
        "tensorflow.python.training.gen_training_ops:resource_apply_adam",
        "tensorflow.python.training.tracking:tracking.AutoTrackable",
    ],
)
def test_an_old_path(name):
    assert callable(pkgutil.resolve_name(name))


def test_there_is_one_keras():
    for package in ("keras", "tensorflow.python.keras"):
        assert pkgutil.resolve_name(f"{package}.layers.core:Dropout") is tf.keras.layers.Dropout
        assert pkgutil.resolve_name(f"{package}.layers:LSTM") is tf_keras.layers.LSTM


@pytest.mark.parametrize(
    ("arguments", "scale"),
    [
        (["mixed_float16"], 32768),
        (["mixed_float16", 128], 128),
        (["mixed_float16", None], None),
        (["float32"], None),
        (["float32", "dynamic"], 32768),
    ],
)
def test_compile_uses_a_policys_loss_scale(arguments, scale):
    mixed_precision.set_policy(mixed_precision.Policy(*arguments))
    try:
        model = dense_model()
    finally:
        mixed_precision.set_policy(None)
    model.compile("sgd", "mse")
    assert getattr(model.optimizer, "initial_scale", None) == scale
    assert "npu_bridge" not in model.to_json()


def test_a_model_with_an_old_loss_scale_is_saved_and_loaded(tmp_path):
    model = dense_model()
    model.compile(mixed_precision.LossScaleOptimizer(Adam(lr=0.5), loss_scale=8), "mse")
    model.train_on_batch(np.ones((2, 2)), np.ones(2))
    model.save(tmp_path / "model.h5")
    optimizer = keras.models.load_model(tmp_path / "model.h5").optimizer
    assert (optimizer.initial_scale, optimizer.lr.numpy()) == (8, 0.5)


def test_addons(recwarn):
    tfa = pytest.importorskip("tensorflow_addons")
    assert not [each for each in recwarn if "Addons" in str(each.message)]
    kinds = tfa.optimizers
    for optimizer in (kinds.LAMB(), kinds.AdamW(0.1), kinds.RectifiedAdam(), kinds.SWA(Adam())):
        variable = tf.Variable([1.0])
        optimizer.apply_gradients([(tf.ones(1), variable)])
        assert 0.5 < variable[0] < 1
    pooled = tfa.layers.AdaptiveAveragePooling2D(1)(tf.reshape(tf.range(4.0), [1, 2, 2, 1]))
    assert pooled.numpy().item() == 1.5
