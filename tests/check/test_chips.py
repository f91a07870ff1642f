import json

import pytest

from npu_bridge import runtime
from npu_bridge.check.command.project_settings import ProjectSettings

OLD, NEW = "Ascend910", "Ascend910B4"
CASES = {
    "a default mode": (
        "x = tf.placeholder(tf.float32, [8, 4])\n"
        "train(sgd.minimize(loss_of(x)), lambda _: {x: DATA * 1e6})",
        {OLD: {"overflow"}},
    ),
    "float32 convolutions": (
        "x = tf.layers.conv2d(tf.ones([1, 4, 4, 1]), 2, 2)\n"
        "loss = tf.reduce_mean(tf.layers.max_pooling2d(x, 2, 1))\n"
        "train(sgd.minimize(loss), precision_mode='must_keep_origin_dtype')",
        {OLD: {"unsupported-type"}},
    ),
    "a bfloat16 mode": (
        "train(sgd.minimize(loss_of(tf.constant(DATA))), precision_mode_v2='mixed_bfloat16')",
        {OLD: {"chip"}},
    ),
    "a bfloat16 op": (
        "x = tf.cast(tf.layers.dense(tf.constant(DATA), 4), tf.bfloat16)\n"
        "train(sgd.minimize(loss_of(tf.cast(x * x, tf.float32))))",
        {OLD: {"unsupported-type"}},
    ),
    "inf mode": (
        "npu_plugin.set_device_sat_mode(1)\ntrain(sgd.minimize(loss_of(tf.constant(DATA))))",
        {OLD: {"chip"}},
    ),
    "a mask": (
        "keep = tf.placeholder(tf.float32, [8, 4])\n"
        "scores = tf.layers.dense(tf.constant(DATA), 4) + (1 - keep) * -1e9\n"
        "loss = loss_of(tf.nn.softmax(scores))\n"
        "train(sgd.minimize(loss), lambda _: {keep: np.eye(8, 4) + np.eye(8, 4, -4)},"
        " precision_mode='force_fp16')",
        {NEW: {"overflow"}},
    ),
}


@pytest.mark.parametrize("chip", [OLD, NEW])
@pytest.mark.parametrize("case", CASES)
def test_each_chip_has_its_own_errors(check, warnings_logged, case, chip):
    runtime.configure(soc=chip)
    script, expected = CASES[case]
    report = check(script)
    assert {found.kind for found in report.failures("error")} == expected.get(chip, set())
    assert f"Chip: {chip}. Its op table is" in report.to_text()


def test_a_chip_for_inference_does_not_train(check):
    runtime.configure(soc="Ascend310P3")
    assert check("train(loss_of(tf.constant(DATA)))").ok
    (found,) = check("train(sgd.minimize(loss_of(tf.constant(DATA))))").failures("error")
    assert "inference only" in found.message


def test_two_chips_are_compared(bare_command, write_script, tmp_path):
    (tmp_path / "pyproject.toml").write_text(f'[tool.npu-bridge.check]\nsoc = ["{OLD}", "{NEW}"]')
    script = write_script(CASES["a default mode"][0])
    done = bare_command("--json", "--unprotected", "--steps=2", script)
    report = json.loads(done.stdout)
    assert [f["only_on"] for f in report["findings"] if f["kind"] == "overflow"] == [OLD]
    assert list(report["chips"]) == [OLD, NEW]
    assert "derived" in report["chips"][NEW]
    assert "Overflow: saturates -> inf by default" in report["changes"]
    assert done.returncode == 1


@pytest.mark.parametrize("soc", ["", "A2", f"{OLD},{OLD}", f"{OLD},{NEW},Ascend310", 910])
def test_bad_chips_are_refused(soc):
    with pytest.raises(ValueError, match="soc must be"):
        ProjectSettings(soc=soc)
