"""C++ programs on the library. Most of the checks are in scenarios.cc."""

import json

import pytest
import tensorflow.compat.v1 as tf

from tests.stored_models import freeze


@pytest.fixture
def model_folder(tmp_path):
    freeze(
        tmp_path / "model.pb",
        lambda: tf.multiply(tf.placeholder(tf.float32, [None, 2], "x"), 2, "y"),
    )
    recipe = {
        "format_version": 1,
        "model": "model.pb",
        "input_shape": {"x": [-1, 2]},
        "dynamic_batch_size": [1, 2],
    }
    (tmp_path / "model.json").write_text(json.dumps(recipe))
    return tmp_path


def test_the_runtime_callbacks_images_and_misuse(program, tmp_path):
    done = program("calls", tmp_path)
    assert "calls: logged 100%" in done.stderr
    assert done.stdout == ""


def test_python_leaves_the_process_alone_and_ignores_its_surroundings(program, tmp_path):
    for name in ("numpy", "signal", "npu_bridge", "sitecustomize"):
        (tmp_path / f"{name}.py").write_text("import os; os._exit(98)")
    env = {"LC_ALL": "C.UTF-8", "PYTHONHOME": "/nowhere", "PYTHONPATH": str(tmp_path)}
    done = program("process", tmp_path, 3, env)
    assert (done.stdout, done.stderr) == ("first\nlast\ndestructor 0\n", "")


def test_eight_threads_making_100_000_calls_leak_nothing(program, tmp_path):
    done = program("leaks", tmp_path)
    objects, heap, objects_after, heap_after = map(int, done.stdout.split())
    # One object for each of the 808 threads would pass the first, and 80 bytes each the second.
    assert objects_after - objects < 400
    assert heap_after - heap < 64_000
    assert done.stderr == ""


def test_models_operators_and_profiles_with_finalize_in_a_destructor(program, model_folder):
    assert program("models", model_folder, env={"LC_ALL": "C.UTF-8"}).stdout == "destructor 0\n"
    assert list((model_folder / "profile").iterdir())


def test_a_program_can_exit_while_models_run(program, model_folder):
    assert "Traceback" not in program("abrupt", model_folder, 4).stderr
