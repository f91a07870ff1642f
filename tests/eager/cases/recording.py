"""Dumps and profiles belong to the process, whichever function takes a step."""

import json

import numpy as np
import tensorflow as tf

import npu_device
from npu_bridge.base import profile_files
from npu_bridge.eager import device


def test_two_functions_share_the_steps_of_one_dump_and_one_profile(tmp_path):
    def new_functions():
        tf.random.set_seed(1)
        draw = tf.function(lambda x: x @ tf.random.uniform([8, 8], seed=2, name="draw"))
        return draw, tf.function(lambda x: tf.matmul(x, x, name="square"))

    def run():
        draw, square = new_functions()
        return [square(draw(tf.eye(8))) for _ in range(3)]

    expected = run()
    dumps, profiles = tmp_path / "dumps", tmp_path / "profiles"
    dumps.mkdir()
    profiles.mkdir()
    options = npu_device.global_options()
    options.dump_config.enable_dump = options.profiling_config.enable_profiling = True
    options.dump_config.dump_path, options.dump_config.dump_step = str(dumps), "2-3"
    request = {"output": str(profiles), "task_trace": "on"}
    options.profiling_config.profiling_options = json.dumps(request)
    npu_device.open().as_default()
    np.testing.assert_array_equal(run(), expected)
    device.close()

    (drawn,) = dumps.rglob("RandomUniform.draw*.output.0.npy")
    (squared,) = dumps.rglob("MatMul.square.output.0.npy")
    assert drawn.parent != squared.parent
    np.testing.assert_array_equal(np.load(squared), expected[1])
    profile = profile_files.read_summary(next(profiles.glob("*/profile.json")))
    (square,) = (op for op in profile.ops if op.name == "square")
    assert (profile.step_count, square.type, square.calls) == (6, "MatMul", 3)
    assert square.total_us > 0
