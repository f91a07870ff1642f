"""The example for TensorFlow 2, and the commands that take such a script as a whole."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from npu_bridge import cli

EXAMPLE = Path(__file__).parents[1] / "examples/train_tf2.py"
GPU_SCRIPT = """\
import numpy as np
import tensorflow as tf
with tf.distribute.MirroredStrategy().scope():
    model = tf.keras.Sequential([tf.keras.layers.Dense(1, None, True, "ones", input_shape=[3])])
    model.compile(tf.optimizers.SGD(), "mse")
model.fit(np.ones([64, 3], "float32"), np.ones([64, 1], "float32"), epochs=100, verbose=0)
"""
HOROVOD_SCRIPT = """\
import horovod.tensorflow as hvd
import tensorflow as tf
hvd.init()
weight = tf.Variable([[3.0 + hvd.rank()]])
@tf.function
def step(x):
    hvd.broadcast_variables([weight], root_rank=0)
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(x @ weight)
    tape = hvd.DistributedGradientTape(tape)
    weight.assign_sub(tape.gradient(loss, [weight])[0])
step(tf.constant([[1.0 + hvd.rank()]]))
assert (hvd.size(), weight.numpy().item()) == (2, 3 - (1 + 2) / 2)
"""
DUMPING = """\
import sys, npu_device, numpy as np, tensorflow as tf
options = npu_device.global_options()
options.precision_mode = options.dump_config.dump_path = sys.argv[1]
options.dump_config.enable_dump = True
npu_device.open().as_default()
tf.keras.utils.set_random_seed(0)
big = tf.keras.layers.Lambda(lambda x: tf.square(x * 1000) * 1e-6)
model = tf.keras.Sequential([tf.keras.layers.Dense(4), big, tf.keras.layers.Dense(1)])
x, y = tf.random.uniform([64, 3]), tf.random.uniform([64, 1])
model.compile(tf.keras.optimizers.SGD(0.0), "mse")
model.fit(x, y, verbose=0)
small = tf.keras.Sequential([tf.keras.layers.Dense(4, "tanh", input_shape=[3])])
with tf.GradientTape() as tape:
    loss = tf.function(lambda x: tf.reduce_sum(tf.square(small(x))))(x)
tape.gradient(loss, small.weights)
scaled = npu_device.train.optimizer.NpuLossScaleOptimizer(
    tf.keras.optimizers.SGD(0.0), initial_scale=2**24
)
small.compile(scaled, "mse")
small.fit(x, y, verbose=0)
"""


@pytest.fixture
def python(tmp_path, monkeypatch, quick_interpreters):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TF_USE_LEGACY_KERAS", raising=False)

    def python(*words, status=0):
        done = subprocess.run([sys.executable, *words], capture_output=True, text=True, timeout=300)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    return python


def test_the_example_learns_the_digits(python):
    assert float(re.search(r"held-out digits: (.*)%", python(EXAMPLE))[1]) > 95


def test_a_converted_script_passes_the_check_only_while_it_opens_the_device(python):
    check = ("-m", "npu_bridge", "check", "--json", "--unprotected", "ported.py")
    Path("gpu.py").write_text(GPU_SCRIPT)
    assert cli.main(["convert", "gpu.py", "-o", "ported.py"]) == 0
    report = json.loads(python(*check))
    assert (report["findings"], report["training_steps"]) == ([], 10)

    Path("ported.py").write_text(Path("ported.py").read_text().replace(".as_default()", ""))
    (finding,) = json.loads(python(*check, status=1))["findings"]
    assert (finding["kind"], finding["line"]) == ("no-device", 8)
    assert "npu_device.open().as_default()" in finding["remedy"]


@pytest.mark.long
def test_a_converted_horovod_script_averages_its_gradients_and_passes_the_check(python):
    Path("gpu.py").write_text(HOROVOD_SCRIPT)
    assert cli.main(["convert", "gpu.py", "-o", "ported.py"]) == 0
    printed = python("-m", "npu_bridge", "check", "--json", "--unprotected", "-n", "2", "ported.py")
    assert (json.loads(printed)["findings"], json.loads(printed)["training_steps"]) == ([], 1)


def test_compare_takes_fit_a_tape_around_a_function_and_skipped_steps(python, capsys):
    Path("train.py").write_text(DUMPING)
    for mode in ("force_fp32", "force_fp16"):
        python("-m", "npu_bridge", "run", "train.py", mode)
    cli.main(["compare", "force_fp32", "force_fp16"])
    printed = capsys.readouterr().out
    assert re.match(r"train.py:7: overflow in \S+ \(Square\)", printed)
    assert "lacks" not in printed
    assert "over 6 steps" in printed
    assert "under a dynamic loss scale" in printed
    assert not re.search(r"overflow in .* at step [2-5]", printed)
