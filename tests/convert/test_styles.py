"""Unported scripts, from the conversion to the weights that they end with."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from npu_bridge import cli

SCRIPTS = Path(__file__).with_name("scripts")
PHASES = {
    "plain_session": ["training"],
    "monitored_session": ["training"],
    "estimator": ["training", "evaluation", "export"],
    "tpu_estimator": ["training", "evaluation"],
    "keras_fit": ["training", "evaluation", "prediction"],
    "horovod_ranks": ["training"],
}
#: TensorFlow 1 with no device. Horovod has one rank, and so does nothing.
ON_STOCK = """
import runpy, sys, types
from npu_bridge.compat import tf1
tf1.enable()
import tensorflow as tf
sys.modules["horovod"] = sys.modules["horovod.tensorflow"] = hvd = types.SimpleNamespace(
    init=int, rank=int, local_rank=int, size=lambda: 1, Compression=types.SimpleNamespace(none=0),
    DistributedOptimizer=lambda optimizer, compression: optimizer,
    BroadcastGlobalVariablesHook=lambda root: tf.train.SessionRunHook(),
)
hvd.tensorflow = hvd
runpy.run_path(sys.argv.pop(1), run_name="__main__")
assert "npu_bridge.engine" not in sys.modules
"""
ON_DEVICE = """
import runpy, sys
import npu_bridge.estimator
from npu_bridge import engine
runs, stock = [], engine.DeviceSession.run
engine.DeviceSession.run = lambda *args, **kwargs: runs.append(1) or stock(*args, **kwargs)
runpy.run_path(sys.argv.pop(1), run_name="__main__")
assert len(runs) > 8
"""


def npu_bridge(*words):
    command = [sys.executable, "-m", "npu_bridge", *words]
    return subprocess.run(command, capture_output=True, text=True, timeout=200)


@pytest.mark.parametrize(
    "style",
    [pytest.param(name, marks=[pytest.mark.long] * (name != "horovod_ranks")) for name in PHASES],
)
def test_a_ported_script_passes_the_check_and_ends_with_the_same_weights(
    style, tmp_path, monkeypatch, run_python
):
    monkeypatch.chdir(tmp_path)
    assert cli.main(["convert", str(SCRIPTS / f"{style}.py"), "-o", "ported.py"]) == 0
    ranks = ["-n", "2"] if style == "horovod_ranks" else []

    checked = npu_bridge("check", *ranks, "--json", "--fail-on", "warning", "ported.py", "ours")
    assert checked.returncode == 0, checked.stdout
    assert json.loads(checked.stdout)["phases"] == PHASES[style]

    run_python(ON_STOCK, SCRIPTS / f"{style}.py", "stock")
    Path("on_device.py").write_text(ON_DEVICE)
    done = npu_bridge("run", *ranks, "on_device.py", "ported.py", "ours")
    assert done.returncode == 0, done.stderr
    ours, stock = np.load("ours.npz"), np.load("stock.npz")
    assert len(stock) >= 4
    for name in stock:
        np.testing.assert_allclose(ours[name], stock[name], rtol=1e-4, atol=1e-6)
