import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from tests.acl.calls import start_afresh
from tests.models.om.test_ais_bench import save, subtract
from tests.stored_models import expected, rows


@pytest.fixture
def msame(tool):
    def msame(flags):
        start_afresh()
        return tool(f"msame --model m.om --output out {flags}")

    return msame


def written():
    return {path.name: path for path in Path("out").glob("*/*_output_*")}


def test_files_are_named_after_the_model_and_folders_after_their_files(atc, msame, warnings_logged):
    atc('--input_shape=x:2,16 --out_nodes="y:0;hidden:0"')
    Path("in").mkdir()
    Path("in/notes.txt").write_text("no input")
    for seed in range(2):
        rows(2, seed).tofile(f"in/{seed}.a.bin")
    status, text = msame("--input in/1.a.bin --outfmt txt --loop 2 --profiler true")
    assert (status, text.count("Inference time"), "without first time" in text) == (0, 2, True)
    np.testing.assert_allclose(
        np.loadtxt(written()["m_output_0.txt"]), expected(rows(2, 1)), atol=0.05
    )
    assert "MatMul" in next(Path("out/profiler").glob("*/ops.csv")).read_text()

    assert msame("--input in/")[0] == 0
    assert len(written()) == 6
    result = np.fromfile(written()["0.a_output_0.bin"], np.float32)
    np.testing.assert_allclose(result, expected(rows(2)).ravel(), atol=0.05)
    assert not any("leaks" in warning for warning in warnings_logged)


@pytest.mark.parametrize(
    ("converted", "chosen"),
    [
        ("--input_shape=x:-1,2,2,1 --dynamic_batch_size=1,4", "--dymBatch 1"),
        ("--input_shape=x:1,-1,-1,1 --dynamic_image_size=2,2;4,4", "--dymHW 2,2"),
        ("--input_shape=x:1,-1,2,1 --dynamic_dims=2;4", "--dymDims x:1,2,2,1"),
        ("--input_shape_range=x:[1,-1,2,1]", "--dymShape x:1,2,2,1 --outputSize 100"),
    ],
)
def test_each_kind_of_open_shape(atc, msame, converted, chosen):
    atc(converted, lambda: -tf.placeholder(tf.float32, None, "x"))
    np.float32([1, 2, 3, 4]).tofile("x.bin")
    assert msame("--input x.bin")[0] == 1
    assert msame(f"--input x.bin {chosen}")[0] == 0
    assert np.fromfile(written()["m_output_0.bin"], np.float32).tolist() == [-1, -2, -3, -4]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--input short.bin", "has 10 bytes, and the input 'x' takes 64"),
        ("--input short.bin,short.bin", "one file or folder for each of ['x']"),
        ("--input none.bin", "a file or a folder that exists"),
        ("--dymBatch 2", "has fixed shapes"),
        ("--device 99", "107001"),
        ("--model short.bin", "damaged or cut short"),
    ],
)
def test_bad_input_leaves_no_output(atc, msame, flags, message):
    atc("--input_shape=x:1,16")
    Path("short.bin").write_bytes(b"\xff" * 10)
    status, text = msame(flags)
    assert (status, message in text, Path("out").exists()) == (1, True, False), text


def test_folders_are_paired_by_name(atc, msame):
    atc("--input_shape=a:2;b:2", subtract)
    save(a__2_bin=[5, 5], a__3_bin=[9, 9], b__1_bin=[1, 1], b__2_bin=[2, 2])
    status, text = msame("--input a,b")
    assert (status, "'b' lacks 1 of those in 'a': ['3.bin']" in text, written()) == (1, True, {})

    save(b__3_bin=[3, 3])
    status, text = msame("--input a,b --loop 5 --outfmt TXT")
    assert (status, text.count("Inference time")) == (0, 2)
    assert re.search(r"Inference average time : \d+\.\d\d ms", text)
    texts = {name: path.read_text() for name, path in written().items()}
    assert texts == {"2_output_0.txt": "3 3 ", "3_output_0.txt": "6 6 "}


def test_command_lines_that_the_vendors_tool_takes(atc, tool):
    atc("--input_shape=x:1,16")
    status, text = tool("msame stray --model m.om --loop 101")
    assert (status, "'stray'" in text, "refuses a --loop" in text) == (0, True, True)
    assert re.search(r"Inference average time: \d+\.\d{6} ms", text)
    assert sorted(os.listdir()) == ["m.om", "m.pb"]
    with pytest.raises(SystemExit):
        tool("msame --model m.om --lop 2")


def test_the_launcher_has_the_tools_and_mindspore_lite(tmp_path, quick_interpreters):
    (tmp_path / "real").mkdir()
    (tmp_path / "real" / "mindspore_lite.py").write_text("Model = 'the real one'")
    script = """set -e
        atc --help | grep -q input_shape; msame --help | grep -q outfmt
        python3 -c 'import mindspore_lite as lite; print(lite.Model)'
        cd real; python3 -c 'import mindspore_lite as lite; print(lite.Model)'
    """
    command = [sys.executable, "-m", "npu_bridge", "run", "bash", "-c", script]
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.stdout == "<class 'npu_bridge.inference.lite.Model'>\nthe real one\n", done.stderr
