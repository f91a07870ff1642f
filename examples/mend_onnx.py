"""Converts an ONNX model that overflows in float16, and mends it with what `compare` writes.

    python examples/mend_onnx.py [FOLDER]

The model normalizes readings in the thousands, with the layer norm spelt out as PyTorch exports
it below opset 17. Their squares do not fit float16. It needs the extra ``onnx``.
"""

import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

ATC = "atc --model=model.onnx --framework=5 --soc_version=Ascend310P3 --input_shape=readings:8,64"


def write_model(folder: Path) -> None:
    rng = np.random.default_rng(0)
    weights = {
        "two": np.float32(2),
        "epsilon": np.float32(1e-5),
        "head.weight": rng.standard_normal((10, 64), np.float32) / 8,
    }
    nodes = [
        helper.make_node("ReduceMean", ["readings"], ["mean"], "/norm/ReduceMean", axes=[1]),
        helper.make_node("Sub", ["readings", "mean"], ["centred"], "/norm/Sub"),
        helper.make_node("Pow", ["centred", "two"], ["squares"], "/norm/Pow"),
        helper.make_node("ReduceMean", ["squares"], ["variance"], "/norm/ReduceMean_1", axes=[1]),
        helper.make_node("Add", ["variance", "epsilon"], ["padded"], "/norm/Add"),
        helper.make_node("Sqrt", ["padded"], ["deviation"], "/norm/Sqrt"),
        helper.make_node("Div", ["centred", "deviation"], ["normal"], "/norm/Div"),
        helper.make_node("Gemm", ["normal", "head.weight"], ["scores"], "/head/Gemm", transB=1),
    ]
    graph = helper.make_graph(
        nodes,
        "sensor",
        [helper.make_tensor_value_info("readings", onnx.TensorProto.FLOAT, ["batch", 64])],
        [helper.make_tensor_value_info("scores", onnx.TensorProto.FLOAT, ["batch", 10])],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)])
    onnx.save(model, folder / "model.onnx")
    np.save(folder / "readings.npy", 1000 * rng.standard_normal((8, 64), np.float32))


def npu_bridge(line: str) -> int:
    print(f"\n$ npu-bridge {line}", flush=True)
    return subprocess.call([sys.executable, "-m", "npu_bridge", *shlex.split(line)])


def mend(run: Callable[[str], int] = npu_bridge) -> list[int]:
    """Give the exit code of each command. Only the first comparison finds a culprit."""
    write_model(Path.cwd())
    return [
        run(f"{ATC} --output=model"),
        run("compare model.om --input readings.npy --top 0"),
        run(f"{ATC} --output=mended --keep_dtype=suggested_keep_dtype.cfg"),
        run("compare mended.om --input readings.npy --top 0"),
    ]


if __name__ == "__main__":
    place = Path(sys.argv[1] if sys.argv[1:] else tempfile.mkdtemp())
    place.mkdir(parents=True, exist_ok=True)
    os.chdir(place)
    sys.exit(mend() != [0, 1, 0, 0])
