"""Each option that the table calls emulated changes something that a script can see."""

import json
import threading
import types
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from npu_bridge import engine
from npu_bridge.check.script.hooks import CheckingHook
from npu_bridge.check.script.step_budget import StepBudget
from npu_bridge.distributed import collectives, job
from npu_bridge.engine import make_loop_op
from npu_bridge.options import from_config_proto
from npu_bridge.options.declaration import OptionStatus
from npu_bridge.options.table import OPTIONS
from tests.support import device_config, outcome

MIXED = {"precision_mode": "allow_mix_precision"}
DUMP = {"enable_dump": True, "dump_path": "out"}
DEBUG = {"enable_dump_debug": True, "dump_path": "out"} | MIXED
PROFILE = {"profiling_mode": True, "profiling_options": '{"output": "out"}'}
GEARS = {"input_shape": "x:-1,2", "dynamic_dims": "1;2", "dynamic_node_type": 1}

#: The options that it needs, and a value that differs from theirs or from the default.
CASES = {
    "iterations_per_loop": ({}, 2),
    "graph_run_mode": ({}, 0),
    "session_device_id": ({}, 1),
    "variable_placement": ({}, "Host"),
    "precision_mode": ({}, "force_fp16"),
    "precision_mode_v2": ({}, "fp16"),
    "modify_mixlist": (MIXED, "../mixlist.json"),
    "customize_dtypes": ({}, "../types.cfg"),
    "deterministic": ({}, 1),
    "graph_memory_max_size": ({}, "1"),
    "variable_memory_max_size": ({}, "1"),
    "dynamic_input": ({}, True),
    "dynamic_inputs_shape_range": ({"dynamic_input": True}, "data:[5~6,2]"),
    "hccl_timeout": ({}, 7),
    "use_off_line": ({}, False),
    "profiling_mode": ({"profiling_options": '{"output": "out"}'}, True),
    "profiling_options": (PROFILE, '{"output": "other"}'),
    "enable_dump": ({"dump_path": "out"}, True),
    "enable_dump_debug": ({"dump_path": "out"} | MIXED, True),
    "dump_path": (DUMP, "other"),
    "dump_step": (DUMP, "1"),
    "dump_mode": (DUMP, "input"),
    "dump_debug_mode": (DEBUG, "atomic_overflow"),
    "dump_data": (DUMP, "stats"),
    "dump_layer": (DUMP, "y"),
    "input_shape": (GEARS, "x:-1,3"),
    "dynamic_dims": (GEARS, "3;4"),
    "dynamic_node_type": (GEARS | {"dynamic_dims": "3;4"}, 0),
}


def train(options, timeouts):
    x, weights = tf.placeholder(tf.float32, [None, 2], "x"), tf.Variable(tf.eye(2) * 1000.1)
    y = tf.matmul(x, weights, name="y")
    with tf.control_dependencies([y]):
        loop = make_loop_op([weights.assign_add(tf.tanh(weights))])
    thread = tf.py_func(lambda: threading.current_thread() is threading.main_thread(), [], tf.bool)
    with tf.Session(config=device_config(**options)) as session:
        session.run(weights.initializer)
        values = [session.run([y, loop], {x: np.full((n, 2), 100)})[0].tolist() for n in (1, 2)]
        device = engine.device_session(session)
        if device is None:
            return "the host"
        session.run(collectives.allreduce(1.0, "sum"))
        state = session.run(weights).tolist(), device.device.id, device.device.memory.used
        return values, state, session.run([thread, tf.abs(weights[0, 0])]), timeouts


def check(options):
    x, config = tf.placeholder(tf.float32, [None, 2], "x"), device_config(**options)
    y = tf.exp(tf.matmul(x, tf.eye(2) * 12))
    checked = CheckingHook(StepBudget(10, Mock(), Mock()), Mock())
    device = checked.open(x.graph, from_config_proto(config), config=config)
    with engine.opening_with(lambda **_: device), tf.Session() as session:
        for rows in (1, 2):
            session.run(y, {x: np.ones((rows, 2))})
        return [finding.kind for finding in checked.findings()]


def seen_with(options, folder, monkeypatch):
    folder.mkdir()
    monkeypatch.chdir(folder)
    timeouts = []

    def alone(collective, name, arrays, timeout):
        timeouts.append(timeout)
        return arrays

    monkeypatch.setattr(job, "current", lambda: types.SimpleNamespace(run=alone))
    with tf.Graph().as_default():
        trained = outcome(train, options, timeouts)
    with tf.Graph().as_default():
        checked = options.get("use_off_line", True) and outcome(check, options)
    files = (path.relative_to(folder).parts for path in folder.rglob("*") if path.is_file())
    return trained, checked, sorted((parts[0], *parts[2:]) for parts in files)


@pytest.mark.parametrize(
    "name", [n for n, o in OPTIONS.items() if o.status is OptionStatus.EMULATED]
)
def test_an_emulated_option_changes_something(name, tmp_path, monkeypatch):
    monkeypatch.setenv("RANK_SIZE", "2")
    monkeypatch.setenv("RANK_ID", "0")
    Path(tmp_path, "mixlist.json").write_text(json.dumps({"black-list": {"to-add": ["MatMul"]}}))
    Path(tmp_path, "types.cfg").write_text("y::InputDtype:float16,float16,OutputDtype:float16")
    needed, value = CASES[name]
    before, again, after = (
        seen_with(options, tmp_path / str(run), monkeypatch)
        for run, options in enumerate((needed, needed, needed | {name: value}))
    )
    assert before == again != after
