"""The time and memory that ``atc`` takes for a large ONNX model."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks.harness import ROUNDS, verdict

#: The width and the number of blocks of each stage of ResNet-50, which has 102 MB of weights.
STAGES = ((64, 3), (128, 4), (256, 6), (512, 3))
# On Linux a child's peak starts at that of its parent, so a small process stands between.
_PRINT_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


def resnet() -> onnx.ModelProto:
    """Build ResNet-50 as PyTorch exports it, with its batch normalizations folded."""
    rng = np.random.default_rng(0)
    nodes: list[onnx.NodeProto] = []
    weights: list[onnx.TensorProto] = []

    def add(op_type: str, *inputs: str, **attributes: object) -> str:
        name = f"{op_type}_{len(nodes)}"
        nodes.append(helper.make_node(op_type, inputs, [f"{name}_output"], name, **attributes))
        return nodes[-1].output[0]

    def weight(*shape: int) -> str:
        values = rng.standard_normal(shape, np.float32) / 100
        weights.append(numpy_helper.from_array(values, f"weight_{len(weights)}"))
        return weights[-1].name

    def conv(x: str, taken: int, given: int, size: int, stride: int = 1) -> str:
        inputs = x, weight(given, taken, size, size), weight(given)
        return add("Conv", *inputs, pads=[size // 2] * 4, strides=[stride] * 2)

    x, channels = add("Relu", conv("image", 3, 64, 7, 2)), 64
    x = add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, (width, blocks) in enumerate(STAGES):
        for block in range(blocks):
            stride = 2 if stage and not block else 1
            y = add("Relu", conv(x, channels, width, 1))
            y = conv(add("Relu", conv(y, width, width, 3, stride)), width, 4 * width, 1)
            x = add("Relu", add("Add", y, x if block else conv(x, channels, 4 * width, 1, stride)))
            channels = 4 * width
    x = add("Flatten", add("GlobalAveragePool", x))
    x = add("Gemm", x, weight(1000, channels), weight(1000), transB=1)
    image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, 224, 224])
    scores = helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, [1, 1000])
    graph = helper.make_graph(nodes, "resnet", [image], [scores], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)])


def cost_of(*arguments: str) -> tuple[float, int]:
    """Give the seconds that Python takes with `arguments`, and the most bytes that it holds."""
    started = time.perf_counter()
    command = [sys.executable, "-c", _PRINT_PEAK, sys.executable, *arguments]
    peak = subprocess.check_output(command, env=os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3"})
    return time.perf_counter() - started, int(peak)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "resnet.onnx")
        onnx.save(resnet(), path)
        size = path.stat().st_size
        flags = f"--model={path}", f"--output={path.with_suffix('')}", "--soc_version=Ascend310P3"
        costs = [cost_of("-m", "npu_bridge", "atc", "--framework=5", *flags) for _ in range(ROUNDS)]
    _, own = cost_of("-c", "import tensorflow")
    times, peaks = zip(*costs, strict=True)
    seconds, ratio = statistics.median(times), (max(peaks) - own) / size
    label = f"atc, {size / 1e6:.0f} MB of ONNX"
    spread = f"({min(times):.1f} to {max(times):.1f})"
    print(f"{label}: {seconds:.1f} s {spread}   {verdict(seconds, at_most=15)}")
    beyond = f"{ratio:.2f} x its size beyond TensorFlow's {own / 1e6:.0f} MB"
    print(f"{label}: {beyond}   {verdict(ratio, at_most=4)}")


if __name__ == "__main__":
    main()
