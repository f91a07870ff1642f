import importlib

import pytest
import tensorflow as tf

from npu_bridge.compat.version import require_supported_tensorflow

SCRIPT = """
{before}
from npu_bridge.npu_init import *
{after}
session_config = tf.ConfigProto()
config = NPURunConfig(
    session_config=session_config, mix_compile_mode=False, iterations_per_loop=1000
)

from tensorflow.keras.optimizers import Adam
from tensorflow.train import AdamOptimizer
assert Adam.__module__ == "tf_keras.src.optimizers.legacy.adam"
import keras.optimizers
assert keras.optimizers.Adam is Adam

def model_fn(features, mode):
    loss = tf.reduce_sum(tf.layers.dropout(tf.layers.dense(features, 1)))
    train_op = AdamOptimizer().minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

NPUEstimator(model_fn, "model", config).train(lambda: tf.ones([2, 2]), steps=1000)
"""
IMPORTS = "import tensorflow as tf, tensorflow.compat.v1, tensorflow.train, tensorflow.keras, keras"


@pytest.mark.parametrize(("before", "after"), [(IMPORTS, ""), ("", IMPORTS), ("", "")])
def test_a_script_runs_quietly_wherever_it_imports_tensorflow(run_python, before, after):
    script = SCRIPT.format(before=before, after=after)
    done = run_python(script, env={"TF_USE_LEGACY_KERAS": "0"})
    assert "deprecat" not in done.stderr.lower()


def test_the_library_layers_leave_a_tf2_program_as_it_was(run_python):
    run_python(
        """
        import sys
        import npu_bridge, npu_bridge.options, npu_bridge.runtime, npu_bridge.compat.tf1
        assert "tensorflow" not in sys.modules
        import npu_bridge.engine, npu_bridge.ops, npu_bridge.optimizers
        import tensorflow as tf
        assert tf.executing_eagerly() and not hasattr(tf, "Session")
        assert tf.keras.Model.__module__.startswith("keras.")
        """,
        env={"TF_USE_LEGACY_KERAS": "0"},
    )


def test_variables_and_shapes_are_those_of_1_15():
    with tf.Graph().as_default():
        x = tf.placeholder(tf.float32, [None, 3])
        tf.layers.batch_normalization(tf.layers.dense(x, 2))
        tf.cond(x[0, 0] > 0, lambda: x, lambda: -x)
        assert x.shape[1].value == 3
        assert [(v.name, v.op.type) for v in tf.trainable_variables()] == [
            (f"{name}:0", "VariableV2")
            for name in (
                "dense/kernel",
                "dense/bias",
                "batch_normalization/gamma",
                "batch_normalization/beta",
            )
        ]
        assert "Switch" in {op.type for op in tf.get_default_graph().get_operations()}


@pytest.mark.parametrize(
    ("module", "member"),
    [
        ("tensorflow.gfile", "Open"),
        ("tensorflow.layers", "Dense"),
        ("tensorflow.nn.rnn_cell", "LSTMCell"),
        ("tensorflow.keras.backend", "set_session"),
        ("tensorflow.estimator.inputs", "numpy_input_fn"),
        ("tensorflow.compat.v1.app", "flags"),
        ("tensorflow.compat.v2.train", "Checkpoint"),
    ],
)
def test_import_statements_find_the_1_x_modules(module, member):
    assert hasattr(importlib.import_module(module), member)


def test_another_tensorflow_gets_one_clear_error(monkeypatch):
    monkeypatch.setitem(vars(tf), "__version__", "2.16.1")
    with pytest.raises(ImportError, match=r"needs TensorFlow 2\.22, but found 2\.16\.1.*pip"):
        require_supported_tensorflow()
