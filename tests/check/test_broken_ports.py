import json

import pytest

STEP = "step = sgd.minimize(loss_of(tf.constant(DATA)))\n"
HAND_MADE = """
import tensorflow as tf
config = tf.ConfigProto()
config.graph_options.rewrite_options.custom_optimizers.add().name = "NpuOptimizer"
w = tf.Variable([[1.0]])
step = tf.train.GradientDescentOptimizer(0.1).minimize(tf.matmul(w, w))
with tf.Session(config=config) as session:
    session.run(w.initializer)
    session.run(step)
"""


def test_a_stock_estimator_drops_the_options(check, warnings_logged):
    report = check("""
        config = NPURunConfig(model_dir="model", session_config=config_of())
        tf.estimator.Estimator(model_fn, config=config).train(batches, steps=2)
    """)
    assert [(f.kind, f.grade) for f in report.findings] == [("stock-estimator", "error")]
    assert any("Only NPUEstimator" in message for message in warnings_logged)


@pytest.mark.parametrize("name", ["NPUOptimizer", "npu_optimizer", "NpuOptimiser", "NupOptimizer "])
def test_a_misspelt_entry_is_named(check, name):
    report = check(
        f"{STEP}config = config_of()\n"
        f"config.graph_options.rewrite_options.custom_optimizers.add(name={name!r})\n"
        "sess = tf.Session(config=config)\n"
        "sess.run(tf.global_variables_initializer())\nsess.run(step)"
    )
    (finding,) = report.findings
    assert (finding.kind, finding.grade) == ("misspelt-entry", "error")
    assert repr(name) in finding.message


def test_training_on_the_host_is_found_at_its_first_steps(check):
    report = check(
        f"{STEP}sess = tf.Session()\nsess.run(tf.global_variables_initializer())\n"
        "for i in range(9):\n    sess.run(step)\n    assert i < 3"
    )
    (finding,) = report.findings
    assert (finding.kind, finding.grade) == ("no-device", "error")
    assert "npu-bridge convert" in finding.remedy


def test_a_port_without_the_import_and_with_remapping(command, tmp_path):
    (tmp_path / "job.py").write_text(HAND_MADE)
    report = json.loads(command("--json", "job.py").stdout)
    found = [(f["kind"], f["grade"], f["line"]) for f in report["findings"]]
    assert found == [("no-import", "warning", 4), ("remapping", "warning", 4)]


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("y = tf.gather([1.0], i)\nsession().run(y, {i: 7})", "7 is not in [0, 1)"),
        ("y = tf.assert_equal(i, 1, message='my words')\nsession().run(y, {i: 7})", "my words"),
        (
            "y = tf.py_func(lambda _: {}['gone'], [i], tf.int32)\nsession().run(y, {i: 7})",
            "KeyError: 'gone'",
        ),
        ("batches().map(tf.function(lambda x: x @ x))", "Dimensions must be equal"),
    ],
)
def test_a_failure_has_its_cause_and_the_scripts_line(check, tmp_path, code, cause):
    (finding,) = check(f"i = tf.placeholder(tf.int32, [])\n{code}").findings
    assert cause in finding.message
    assert "File " not in finding.message and "Graph execution error" not in finding.message
    assert finding.line == len((tmp_path / "script.py").read_text().splitlines())
