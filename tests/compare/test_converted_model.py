import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from tests.models.om.conftest import atc, tool
from tests.models.om.test_atc import served

__all__ = ["atc", "tool"]
X = np.float32(np.random.default_rng(0).uniform(300, 900, (4, 32)))


def two_faults():
    """The underflow shows only once the overflow is mended, and a slice lies inside it."""
    x = tf.placeholder(tf.float32, [None, 32], "x")
    first = tf.sqrt(tf.square(x, "first"), "root")
    second = tf.transpose(tf.exp((256 - first) / 16, "second"), name="turned")
    tf.log(second, "y")


def compared(tool, line):
    status, text = tool(f"compare m.om --json {line}")
    return status, json.loads(text)


def test_the_written_file_mends_every_fault(atc, tool):
    shape = "--input_shape=x:-1,32 --dynamic_batch_size=2,4"
    atc(shape, two_faults)
    Path("bins").mkdir()
    X.tofile("bins/a.bin")
    X[:2].tofile("bins/b.bin")
    status, report = compared(tool, "--input bins")
    assert (status, report["steps"], report["soc"]) == (1, 2, "Ascend310")
    assert [culprit["cause"] for culprit in report["culprits"]][:2] == ["overflow", "underflow"]
    assert "--keep_dtype" in report["culprits"][0]["remedy"]
    (output,) = report["model"]["outputs"]
    assert output["mended_error"] < 0.002 < 0.5 < output["error"]

    atc(f"{shape} --keep_dtype={report['model']['keep_dtype_path']}", two_faults)
    np.testing.assert_allclose(served(X)[0], (256 - X.T) / 16, rtol=0.005)
    status, report = compared(tool, "--input bins --samples 1")
    assert (status, report["steps"], report["model"]["keep_dtype"]) == (0, 1, [])


def test_the_file_keeps_what_the_model_kept(atc, tool):
    Path("keep.cfg").write_text("first\nroot\n")
    atc("--input_shape=x:4,32 --keep_dtype=keep.cfg", two_faults)
    np.save("x.npy", X)
    _, report = compared(tool, "--input x.npy --keep_dtype keep.cfg")
    assert {"first", "root", "second"} <= set(report["model"]["keep_dtype"])
    assert Path("keep.cfg").read_text() == "first\nroot\n"
    assert Path(report["model"]["keep_dtype_path"]).name == "keep-2.cfg"


def test_what_no_file_can_mend_is_said(atc, tool):
    def build():
        x = tf.placeholder(tf.float32, [1, 4, 32, 1], "x")
        tf.nn.conv2d(x, np.full((1, 1, 1, 1), 500, "f"), 1, "SAME", name="conv")

    atc("", build)
    X.tofile("x.bin")
    status, text = tool("compare m.om --input x.bin")
    assert (status, "No --keep_dtype file can" in text, "Atlas A2" in text) == (1, True, True)
    assert not list(Path().glob("*.cfg"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("m.om", "either two dumps"),
        ("m.pb --input x.bin", "has not been converted"),
        ("m.om --input x.bin", "has 12 bytes"),
        ("m.om --input x.bin,x.bin", "one file or folder for each"),
        ("m.om --input x.npy", "of shape [4, 32]"),
    ],
)
def test_bad_input(atc, tool, line, message):
    atc("--input_shape=x:4,32", two_faults)
    X[0, :3].tofile("x.bin")
    np.save("x.npy", X.T)
    status, text = tool(f"compare {line}")
    assert (status, message in text) == (2, True), text


def test_an_exponential_that_overflows_is_no_mask(atc, tool):
    atc("", lambda: tf.log(tf.exp(tf.placeholder(tf.float32, [4, 32], "x") / 16, "power")))
    X.tofile("x.bin")
    assert [culprit["op"] for culprit in compared(tool, "--input x.bin")[1]["culprits"]] == [
        "power"
    ]
