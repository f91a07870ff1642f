"""Each command on a small input and on one ten times as large: ``python -m benchmarks.commands``.

The input is a network of residual blocks, 10 or 100 of them. Each command is timed once, from
its start to its exit.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

_BLOCKS = 10, 100
_SCRIPT = """
import sys
import numpy as np
import tensorflow as tf
from npu_bridge.npu_init import *

blocks, *options = sys.argv[1:]
tf.set_random_seed(1)
x = y = tf.placeholder(tf.float32, [8, 16, 16, 16], "x")
for _ in range(int(blocks)):
    y += tf.nn.relu(tf.layers.batch_normalization(tf.layers.conv2d(y, 16, 3, 1, "same"))) / 100
y = tf.identity(tf.layers.dense(tf.reduce_mean(y, [1, 2]), 10), "y")
step = tf.train.MomentumOptimizer(0.01, 0.9).minimize(tf.reduce_mean(y * y))
config = npu_config_proto(tf.ConfigProto())
settings = config.graph_options.rewrite_options.custom_optimizers[0].parameter_map
for key, value in (option.split("=") for option in options):
    settings[key].s = value.encode()
settings["enable_dump"].b = "dump_path" in settings
settings["dump_step"].s = b"0"
with tf.Session(config=config) as session:
    session.run(tf.global_variables_initializer())
    for _ in range(20):
        session.run(step, {x: np.random.default_rng(0).standard_normal(x.shape)})
    if not options:
        frozen = tf.graph_util.convert_variables_to_constants(session, session.graph_def, ["y"])
        tf.io.write_graph(frozen, ".", "net.pb", as_text=False)
"""
_MIXED = "precision_mode=allow_mix_precision"


def prepare(folder: Path, blocks: int) -> None:
    (folder / "train.py").write_text(_SCRIPT)
    (folder / "empty.py").touch()
    for name in ("project", "inputs"):
        (folder / name).mkdir()
    unported = _SCRIPT.replace("from npu_bridge.npu_init import *", "").replace("npu_config_", "")
    rng = np.random.default_rng(0)
    for index in range(blocks):
        (folder / "project" / f"train_{index}.py").write_text(unported * 10)
    for index in range(10 * blocks):
        rng.standard_normal((8, 16, 16, 16), np.float32).tofile(folder / f"inputs/{index}.bin")


def commands(blocks: int) -> dict[str, str]:
    train = f"train.py {blocks}"
    return {
        "run, an empty script": "run empty.py",
        "run, 20 steps and an export": f"run {train}",
        "run, in mixed precision": f"run {train} {_MIXED}",
        "check, the same": f"check {train} {_MIXED}",
        "run, with one step dumped": f"run {train} dump_path=a",
        "run, in mixed precision and dumped": f"run {train} dump_path=b {_MIXED}",
        "compare, those dumps": "compare a b",
        "convert, a file for each block": "convert project -o ported",
        "atc": "atc --model=net.pb --framework=3 --output=net --soc_version=Ascend310",
        "compare, the .om": "compare net.om --input inputs/0.bin",
        "msame, 100 inferences": "msame --model net.om --output msame --loop 100",
        "ais_bench, ten files for each block": "ais_bench --model net.om --input inputs -o ais",
    }


def seconds_of(command: str, folder: Path) -> float:
    started = time.perf_counter()
    arguments = [sys.executable, "-m", "npu_bridge", *command.split()]
    done = subprocess.run(arguments, cwd=folder, capture_output=True, text=True, check=False)
    has_findings = done.returncode == 1 and command.startswith(("check", "compare"))
    if done.returncode and not has_findings:
        raise RuntimeError(f"{command} has failed:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - started


def main() -> None:
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        folders = dict(zip(_BLOCKS, map(Path, (small, large)), strict=True))
        for blocks, folder in folders.items():
            prepare(folder, blocks)
        for label in commands(0):
            few, many = (seconds_of(commands(n)[label], folder) for n, folder in folders.items())
            print(f"{label:40} {few:6.2f} s {many:7.2f} s {many / few:5.1f} x", flush=True)


if __name__ == "__main__":
    main()
