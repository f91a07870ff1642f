"""Programs of TensorFlow 2 that need a process of their own kind."""

import subprocess
import sys
import textwrap

PLAIN = {"TF_USE_LEGACY_KERAS": "0"}


def test_adamw_on_keras_3_exports_a_step_that_loads_without_the_package(run_python):
    run_python(
        """
        import keras, numpy as np, tensorflow as tf
        import npu_device
        from npu_bridge.compat import tf1
        from npu_bridge.ops.adamw import tags
        from npu_bridge.optimizers import KerasAdamW

        npu_device.open().as_default()
        assert keras.__version__.startswith("3") and tf.keras.Model is keras.Model
        assert npu_device.distribute.all_reduce(1) == 1 and not tf1.is_enabled()
        kernels, stock = [], tags.kernel_for_call
        tags.kernel_for_call = lambda node: kernels.append(stock(node)) or kernels[-1]
        x, y = np.eye(4, dtype="float32"), np.ones((4, 1), "float32")

        def new_model(**arguments):
            dense = keras.layers.Dense(1, kernel_initializer="zeros")
            model = keras.Sequential([keras.Input([4]), dense])
            optimizer = KerasAdamW(0.1, 0.5, exclude_from_weight_decay="bias")
            model.compile(optimizer, "mse", **arguments)
            return model

        def trained(model):
            model.fit(x, y, epochs=2, shuffle=False, verbose=0)
            return np.concatenate(model.get_weights(), None)

        model = new_model(steps_per_execution=2)
        np.testing.assert_array_equal(trained(model), trained(new_model(run_eagerly=True)))
        assert {node.op for node in kernels} == {"NpuResourceApplyAdamW"}
        kernel, bias = model.get_weights()
        np.testing.assert_allclose(bias - kernel[0], 0.1 * 0.5 * 0.1, rtol=0.01)
        model.save("model.keras")
        resumed = keras.models.load_model("model.keras")
        np.testing.assert_array_equal(trained(resumed), trained(model))

        module = tf.Module()
        module.weight, optimizer = tf.Variable([1.0, 2.0]), KerasAdamW(0.1)
        optimizer.build([module.weight])
        module.state = [variable.value for variable in optimizer.variables]

        @tf.function(input_signature=[tf.TensorSpec([2])])
        def step(grad):
            optimizer.apply_gradients([(grad, module.weight)])
            return module.weight

        module.step = step
        step([1.0, -3.0])
        tf.saved_model.save(module, "exported")
        np.save("expected", step([2.0, 1.0]))
        """,
        env=PLAIN,
    )
    run_python(
        """
        import sys
        sys.modules["npu_bridge"] = sys.modules["npu_device"] = None
        import numpy as np, tensorflow as tf

        loaded = tf.saved_model.load("exported")
        np.testing.assert_array_equal(loaded.step([2.0, 1.0]), np.load("expected.npy"))
        """
    )


def test_an_estimator_script_of_tensorflow_2_reaches_the_device(run_python):
    run_python(
        """
        import tensorflow
        import npu_device
        from npu_device.compat.v1.npu_init import *
        from npu_device.compat.v1.estimator import npu_ops

        assert tf is tensorflow.compat.v1 and tf.executing_eagerly()
        assert "NPULossScaleOptimizer" not in globals() and callable(npu_ops.dropout)
        npu_device.compat.enable_v1()
        assert not tf.executing_eagerly() and not hasattr(tensorflow, "Session")
        FINE = 1 + 2**-12

        def model_fn(features, mode):
            weight = tf.get_variable("weight", initializer=[[1.0]])
            loss = tf.reduce_sum(features @ weight)
            optimizer = tf.train.GradientDescentOptimizer(0.25)
            step = optimizer.minimize(loss, tf.train.get_global_step())
            return tensorflow.estimator.EstimatorSpec(mode, loss=loss, train_op=step)

        config = NPURunConfig(model_dir="model", precision_mode="force_fp16", iterations_per_loop=2)
        estimator = NPUEstimator(model_fn, config=config)
        estimator.train(lambda: tensorflow.data.Dataset.from_tensors([[FINE]]).repeat(), steps=4)
        assert estimator.get_variable_value("weight") == 0

        builder = npu_device.compat.v1.SessionConfigBuilder()
        builder.parameter_map["precision_mode"].s = b"force_fp16"
        x = tf.placeholder(tf.float32, [1, 1])
        with tf.Session(config=builder.session_config) as session:
            assert session.run(x @ x, {x: [[FINE]]}) == 1
        assert not hasattr(npu_device.compat.v1, "nothing")
        """,
        env=PLAIN,
    )


def test_two_ranks(tmp_path, quick_interpreters):
    source = """
        import npu_device
        npu_device.global_options().precision_mode = "allow_mix_precision"
        rank = npu_device.open().as_default().worker_id
        import numpy as np, pytest, tensorflow as tf
        from npu_device import distribute
        from npu_device.distribute import hccl, hccl_ops, npu_callbacks

        SGD = tf.keras.optimizers.SGD
        sparse = tf.IndexedSlices(tf.ones([1]), tf.constant([rank]), tf.constant([2]))
        whole, dense, nothing = distribute.all_reduce((tf.constant(rank), sparse, None))
        assert (float(whole), dense.numpy().tolist(), nothing) == (0.5, [0.5, 0.5], None)
        with pytest.raises(ValueError, match="global_bs"):
            distribute.shard_and_rebatch_dataset(tf.data.Dataset.range(4), 3)

        weight = tf.Variable([[1.0 + rank]])
        tf.function(lambda: distribute.broadcast(weight))()
        assert weight.numpy() == 1

        # Only rank 1 overflows, and both skip.
        optimizer = npu_device.train.optimizer.NpuLossScaleOptimizer(SGD(0.25), initial_scale=1024)
        for _ in range(2):
            assert distribute.npu_distributed_keras_optimizer_wrapper(optimizer, "sum") is optimizer
        step = tf.function(lambda x: optimizer.minimize(lambda: x @ weight, [weight]))
        step(tf.constant([[100.0 if rank else 1.0]]))
        assert (weight.numpy(), optimizer.loss_scale.numpy()) == (1, 512)
        step(tf.constant([[1.0 + rank]]))
        assert weight.numpy() == 1 - 0.25 * 3

        weights = [tf.Variable(tf.zeros([size])) for size in (1, 1, 1, 3)]
        pairs = [(tf.ones_like(each) + rank, each) for each in weights]
        distribute.grouping_gradients_apply(SGD(1.0).apply_gradients, pairs)
        assert [float(each[0]) for each in weights] == [-1, -1, -1, -2]
        with pytest.raises(ValueError, match="at least the 2 ranks"):
            distribute.grouping_broadcast(weights[:1])

        def new_model():
            start = tf.keras.initializers.Constant(rank + 1)
            model = tf.keras.Sequential([tf.keras.layers.Dense(1, None, False, start, input_dim=1)])
            model.compile(distribute.npu_distributed_keras_optimizer_wrapper(SGD(0.25)), "mae")
            return model

        model = new_model()
        x = np.full((1, 1), 1.0 + rank)
        model.fit(x, 0 * x, verbose=0, callbacks=hccl.npu_callbacks_append())
        assert model.get_weights()[0] == 1 - 0.25 * 1.5
        assert npu_callbacks.broadcast_keras_model(new_model()).get_weights()[0] == 1
        strategy = tf.distribute.OneDeviceStrategy("CPU:0")
        with npu_callbacks.npu_broadcast_scope_wrapper(strategy).scope():
            model = new_model()
        assert model.get_weights()[0] == 1

        @tf.function
        def exchange(x):
            if rank:
                return hccl_ops.receive([], tf.float32, 0, 0)
            hccl_ops.send(x, 0, 1)
            return x

        assert exchange(tf.constant(5.0 + rank)) == 5
        """
    script = tmp_path / "script.py"
    script.write_text(textwrap.dedent(source))
    command = [sys.executable, "-m", "npu_bridge", "run", "-n", "2", script]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
