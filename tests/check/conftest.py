import hashlib
import json
import runpy
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import tensorflow.compat.v1 as tf

import npu_bridge.estimator  # noqa: F401 (Patches made inside an inspection would end with it.)
from npu_bridge import runtime
from npu_bridge.check.report import from_errors, locations, protocol
from npu_bridge.check.script.inspection import Inspection
from tests.check import machines

PRELUDE = """\
import os, shutil
import numpy as np
import tensorflow.compat.v1 as tf
from npu_bridge.estimator.npu import NPUEstimator, NPURunConfig, npu_plugin, util
from npu_bridge.estimator.npu.npu_loss_scale_manager import *
from npu_bridge.estimator.npu.npu_loss_scale_optimizer import NPULossScaleOptimizer

tf.set_random_seed(0)
DATA = np.random.default_rng(0).normal(size=(8, 4)).astype("float32")
sgd = tf.train.GradientDescentOptimizer(1e-3)

def batches():
    return tf.data.Dataset.from_tensors(DATA).repeat()

def loss_of(x):
    return tf.reduce_mean(tf.tanh(tf.layers.dense(tf.layers.dense(x, 4), 3)))

def model_fn(features, mode):
    loss = loss_of(features)
    train_op = tf.train.GradientDescentOptimizer(0.1).minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

def config_of(**options):
    config = tf.ConfigProto()
    config.graph_options.rewrite_options.remapping = config.graph_options.rewrite_options.OFF
    npu = config.graph_options.rewrite_options.custom_optimizers.add(name="NpuOptimizer")
    for key, value in options.items():
        field = {bool: "b", int: "i", str: "s"}[type(value)]
        setattr(npu.parameter_map[key], field, value.encode() if field == "s" else value)
    return config

def session(**options):
    sess = tf.Session(config=config_of(**options))
    sess.run([tf.global_variables_initializer(), tf.tables_initializer()])
    return sess

def train(op, feeds=lambda step: {}, **options):
    with session(**options) as sess:
        for step in range(5):
            sess.run(op, feeds(step))
"""


@pytest.fixture
def write_script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(body):
        path = tmp_path / "script.py"
        path.write_text(PRELUDE + textwrap.dedent(body))
        return path

    return write


class Enough(BaseException):
    pass


@pytest.fixture
def check(write_script, monkeypatch, tmp_path):
    """Inspect `PRELUDE` followed by the given source. It runs unguarded, in this process."""

    monkeypatch.setattr(locations, "is_users", lambda file: file.startswith(str(tmp_path)))
    # Other tests import these modules.
    monkeypatch.setattr("npu_bridge.check.script.inspection._DEPLOYMENT", ())

    def stop():
        raise Enough

    process = SimpleNamespace(
        has_imported_adapter=True, stop=stop, on_first_session=Mock(), on_shortened=Mock()
    )

    def check(body, steps=3, keeps_folders=False):
        inspection, failures, status = Inspection(steps, process), [], 0
        there_before = set(tmp_path.iterdir())
        try:
            with tf.Graph().as_default(), inspection.install():
                runpy.run_path(str(write_script(body)), run_name="__main__")
        except Enough:
            pass
        except SystemExit as ending:
            status = ending.code
        except Exception as error:
            failures.append(from_errors.of_error(error))
        finally:
            runtime.set_overflow_gives_inf(None)
            for folder in filter(Path.is_dir, set(tmp_path.iterdir()) - there_before):
                if not keeps_folders:
                    shutil.rmtree(folder)
        report = inspection.report()
        report.add_failures(failures)
        return protocol.conclude(report, status)

    return check


@pytest.fixture(params=[machines.as_it_is, machines.in_a_container], ids=machines.GUARDS.get)
def machine(request):
    return request.param


@pytest.fixture
def guard(machine):
    """The name of the guard that must run."""
    if not machines.allows_its_guard(machine):
        pytest.skip(f"the kernel allows no {machines.GUARDS[machine]} here")
    return machines.GUARDS[machine]


@pytest.fixture
def command(bare_command, machine, guard):
    """Runs the command on each kind of machine, and asserts that the right guard ran."""

    def run(*arguments, **settings):
        done = bare_command(*arguments, **{"preexec_fn": machine} | settings)
        if done.stdout.startswith("{"):
            assert json.loads(done.stdout)["guard"] == guard, done.stderr
        else:
            assert f"Guard: {guard}." in done.stdout, done.stderr
        return done

    return run


@pytest.fixture
def bare_command(tmp_path, tmp_path_factory, monkeypatch, quick_interpreters):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))

    def run(*arguments, **settings):
        words = [sys.executable, "-m", "npu_bridge", "check", *map(str, arguments)]
        pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
        settings = {"cwd": tmp_path, "timeout": 300} | pipes | settings
        return subprocess.run(words, text=True, **settings)

    return run


@pytest.fixture
def contents():
    """Returns a function that lists the content, mode, owner and time of all in a folder."""

    def describe(path):
        status = path.lstat()
        digest = path.is_file() and hashlib.sha256(path.read_bytes()).digest()
        return digest, status.st_mode, status.st_uid, status.st_gid, status.st_mtime_ns

    def contents(folder):
        return {path: describe(path) for path in folder.rglob("*")}

    return contents
