"""The suite runs in TensorFlow 1 mode. What needs an untouched process uses `run_python`."""

import gc
import logging
import os
import subprocess
import sys
import textwrap

import pytest
import tensorflow as tf
from hypothesis import settings

from npu_bridge import engine, log, runtime
from npu_bridge.compat import tf1
from npu_bridge.engine import pipeline
from tests.pipeline_contract import checked_pass

tf1.enable()

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

JOB_VARIABLES = ("RANK_", "CM_", "ASCEND_", "DEVICE_", "JOB_ID", "TF_CONFIG", "NPU_BRIDGE_")
# At the default of 700, the collector walks TensorFlow's many objects again and again.
GC_THRESHOLD = 100_000


def pytest_collection_finish():
    gc.freeze()
    gc.set_threshold(GC_THRESHOLD)


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    for name in list(os.environ):
        if name.startswith(JOB_VARIABLES):
            monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def fresh_devices(clean_environment):
    """A session that an earlier test left to the collector is then charged to none of them."""
    runtime.reset()
    yield
    runtime.reset()
    runtime.set_overflow_gives_inf(None)


@pytest.fixture(autouse=True)
def sessions_on_the_host():
    """Undo what importing npu_init does, so that a plain Session is a stock one to compare with."""
    engine.use_device_by_default(False)


@pytest.fixture(autouse=True)
def pipeline_contract(monkeypatch):
    """Check the contract of the passes after each one, in every test that runs a graph."""
    monkeypatch.setattr(pipeline, "run_pass", checked_pass)


@pytest.fixture
def graph():
    """A fresh default graph."""
    with tf.Graph().as_default() as graph:
        yield graph


@pytest.fixture
def warnings_logged():
    """The list of this package's warnings, growing as they are given."""
    messages = []

    class Collector(logging.Handler):
        def emit(self, record):
            if record.getMessage().startswith("npu_bridge:"):
                messages.append(record.getMessage())

    log.forget_warnings()
    collector = Collector(logging.WARNING)
    logging.getLogger("absl").addHandler(collector)
    yield messages
    logging.getLogger("absl").removeHandler(collector)


@pytest.fixture
def quick_interpreters(monkeypatch, tmp_path_factory):
    """Every Python that the test starts collects garbage as seldom as this one does."""
    folder = tmp_path_factory.mktemp("site")
    (folder / "sitecustomize.py").write_text(f"import gc; gc.set_threshold({GC_THRESHOLD})")
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)


@pytest.fixture
def run_python(tmp_path, quick_interpreters):
    """Run source text in a fresh interpreter, in `tmp_path`, and require it to succeed."""

    def run(source, *args, env=None, check=True):
        script = tmp_path / "script.py"
        script.write_text(textwrap.dedent(source))
        done = subprocess.run(
            [sys.executable, str(script), *map(str, args)],
            cwd=tmp_path,
            env=os.environ | (env or {}),
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    return run
