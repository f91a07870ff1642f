"""The expected values are TensorFlow 1.15.5's."""

import re

import tensorflow as tf


def test_variable_takes_its_positional_arguments_in_the_old_order():
    with tf.Graph().as_default():
        variable = tf.Variable(1, False, ["mine"], True, None, "n", None, tf.int64)
        assert (variable.name, variable.dtype.base_dtype) == ("n:0", tf.int64)
        assert tf.get_collection("mine") == [variable]
        assert tf.global_variables() == []


def test_a_bool_goes_into_an_integer_field():
    config = tf.ConfigProto()
    entry = config.graph_options.rewrite_options.custom_optimizers.add()
    entry.parameter_map["a"].i = True
    entry.parameter_map["b"].b = True
    config.graph_options.rewrite_options.remapping = True
    assert entry.parameter_map["a"] == tf.AttrValue(i=1)
    assert entry.parameter_map["b"] == tf.AttrValue(b=True)
    assert config.graph_options.rewrite_options.remapping == 1


def test_scripts_see_1_15_and_libraries_the_installed_version():
    assert tf.__version__ == tf.VERSION == tf.version.VERSION == "1.15.0"
    library = compile("tf.__version__, tf.version.VERSION", "/lib/site-packages/hub.py", "eval")
    assert eval(library, {"tf": tf}) == (tf.compat.v2.__version__,) * 2
    assert tf.compat.v2.__version__.startswith("2.")


def test_a_control_input_is_not_changed():
    with tf.Graph().as_default():
        initializer = tf.Variable(1.0, use_resource=True).initializer
        before = initializer.node_def
        tf.group(initializer)
        assert initializer.node_def == before


def test_log_lines_come_once_and_twice_under_app_run(run_python):
    done = run_python(
        """
        import os, sys
        import npu_bridge.estimator, tensorflow as tf
        from npu_bridge import log

        os.environ["TF_DETERMINISTIC_OPS"] = "1"  # It needed no seeds.
        tf.Session().run(tf.random_uniform([]))

        def model_fn(features, mode):
            loss = tf.Variable(2.0) * features
            step = tf.train.GradientDescentOptimizer(0.5).minimize(loss, tf.train.get_global_step())
            return tf.estimator.EstimatorSpec(mode, loss=loss + 0, train_op=step)

        def main(folder):
            tf.logging.set_verbosity(tf.logging.INFO)
            config = tf.estimator.RunConfig(folder, log_step_count_steps=2)
            tf.estimator.Estimator(model_fn, config=config).train(lambda: tf.ones([]), steps=3)

        log.warn("a library's message must not double the lines")
        library = "from absl import logging; logging.warning('nor must absl itself')"
        exec(compile(library, "site-packages/library.py", "exec"), {})
        main("plain")
        print("NOW WITH ABSL", file=sys.stderr)
        tf.app.run(lambda argv: main("app"))
        """
    )
    plain, app = done.stderr.split("NOW WITH ABSL")
    absl_prefix = r"I\d{4} \S+ \d+ basic_session_run_hooks\.py:\d+\] "
    for line, count in [
        (r"loss = [\d.]+, step = \d( \([\d.]+ sec\))?$", 2),
        (r"global_step/sec: [\d.]+$", 1),
    ]:
        for text, with_absl in [(plain, 0), (app, count)]:
            assert len(re.findall(f"^INFO:tensorflow:{line}", text, re.M)) == count
            assert len(re.findall(f"^{absl_prefix}{line}", text, re.M)) == with_absl
    assert "a library's message" in plain
    assert "listeners" not in done.stderr


def test_a_global_step_may_be_a_float(graph, tmp_path):
    from npu_bridge import estimator  # noqa: F401  It wraps Saver.save.

    step = tf.Variable(3.0)
    with tf.Session() as session:
        session.run(step.initializer)
        assert repr(tf.train.global_step(session, step)) == "3"
        assert tf.train.Saver().save(session, f"{tmp_path}/model", step).endswith("model-3")


def test_forms_that_1_15_accepted(graph):
    from npu_bridge.npu_init import FixedLossScaleManager, NPULossScaleOptimizer

    class Counting(tf.keras.layers.Layer):
        def call(self, x):
            self.add_update(tf.assign_add(first, 1), inputs=x)
            return x

    class Blank(tf.train.Optimizer):
        def __init__(self):
            inner = tf.train.GradientDescentOptimizer(2)
            self.compute_gradients = inner.compute_gradients
            self.apply_gradients = inner.apply_gradients

    first = tf.get_variable("first", initializer=0.0, use_resource=True)
    second = tf.Variable(first.initialized_value())
    loss = tf.nn.sigmoid_cross_entropy_with_logits(_sentinel=None, labels=1.0, logits=second)
    step = NPULossScaleOptimizer(Blank(), FixedLossScaleManager(8)).minimize(loss)
    (layer := Counting())(tf.ones(1))
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run([step, layer.updates])
        assert session.run([first, second]) == [1, 1]
