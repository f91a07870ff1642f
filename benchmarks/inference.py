"""Single-row requests to ModelParallelRunner, a shared Session and ONNX Runtime."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import psutil
import tensorflow.compat.v1 as tf

from benchmarks.harness import IS_FULL, in_turn, report, report_memory, timer
from benchmarks.served_networks import Net, cnn, make_net, mlp, mobilenet_v2, resnet50
from npu_bridge.inference import ModelParallelRunner

CALLERS, SECONDS = 32, 0.7
Predict = Callable[[np.ndarray], np.ndarray]


def onnx_runtime(net: Net) -> Predict:
    import onnxruntime

    sessions = []
    for threads in (0, 1):  # Its default, and what suits many callers. The faster one counts.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(net.onnx, options)
        sessions.append(lambda x, session=session: session.run(None, {"x": x})[0])
    return min(sessions, key=lambda predict: sum(under_load(predict, net, []) for _ in range(2)))


@contextlib.contextmanager
def contenders(net: Net) -> Iterator[dict[str, Predict]]:
    graph = net.graph
    x, y = graph.get_tensor_by_name("x:0"), graph.get_tensor_by_name("y:0")
    with (
        tempfile.TemporaryDirectory() as folder,
        tf.Session(graph=graph) as session,
        ModelParallelRunner() as runner,
    ):
        path = Path(folder, "net.pb")
        path.write_bytes(graph.as_graph_def().SerializeToString())
        runner.init(path)
        found: dict[str, Predict] = {
            "ours": lambda row: runner.predict([row])[0],
            "Session": lambda row: session.run(y, {x: row}),
        }
        if importlib.util.find_spec("onnxruntime"):
            found["ONNX Runtime"] = onnx_runtime(net)
        else:
            print("ONNX Runtime is left out: install the extra 'bench'.")
        row = a_row(net)
        for predict in found.values():
            np.testing.assert_allclose(predict(row), found["Session"](row), 1e-4, 1e-4)
        yield found


def a_row(net: Net) -> np.ndarray:
    return np.random.default_rng(1).standard_normal((1, *net.row_shape), np.float32)


def in_callers(work: Callable[[], None]) -> None:
    threads = [threading.Thread(target=work) for _ in range(CALLERS)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def under_load(predict: Predict, net: Net, latencies: list[float]) -> float:
    """The seconds for each request, while every caller sends one after another."""
    row, before = a_row(net), len(latencies)
    clock: list[float] = []
    ready = threading.Barrier(CALLERS, lambda: clock.append(time.perf_counter()))

    def call() -> None:
        ready.wait()
        while (sent := time.perf_counter()) < clock[0] + SECONDS:
            predict(row)
            latencies.append(time.perf_counter() - sent)

    in_callers(call)
    seconds = time.perf_counter() - clock[0]
    time.sleep(0.1)  # Its threads spin for a moment, and would slow the next contender.
    return seconds / (len(latencies) - before)


def compare(name: str, net: Net, targets: dict[str, float]) -> None:
    with contenders(net) as found:
        latencies: dict[str, list[float]] = {who: [] for who in found}
        times = in_turn(
            {who: lambda who=who: under_load(found[who], net, latencies[who]) for who in found},
        )
        for who, seconds in latencies.items():
            p50, p99 = np.percentile(seconds, [50, 99]) * 1000
            rate = 1 / statistics.median(times[who])
            print(f"{name}, {who}: {rate:,.0f} requests/s, p50 {p50:.2f} ms, p99 {p99:.2f} ms")
        for peer in list(found)[1:]:
            label = f"{name}, {CALLERS} callers: {peer} / ours"
            report(label, times[peer], times["ours"], at_least=targets.get(peer))

        row = a_row(net)
        alone = in_turn({who: timer(lambda who=who: found[who](row), 0.1) for who in found})
        report(f"{name}, one caller: ours / Session", alone["ours"], alone["Session"], at_most=1)
    report_memory(*(peak_of(who, net) for who in ("ours", "Session")))


def peak_of(who: str, net: Net) -> float:
    with tempfile.NamedTemporaryFile(suffix=".pb") as file:
        Path(file.name).write_bytes(net.graph.as_graph_def().SerializeToString())
        arguments = [who, file.name, *map(str, (CALLERS, *net.row_shape))]
        command = [sys.executable, "-m", "benchmarks.server", *arguments]
        return float(subprocess.check_output(command, stderr=subprocess.DEVNULL))


def memory_over_a_million(net: Net) -> None:
    with contenders(net) as found:
        row, resident = a_row(net), []

        def call() -> None:
            for _ in range(100_000 // CALLERS):
                found["ours"](row)

        for _ in range(11):
            in_callers(call)
            resident.append(psutil.Process().memory_info().rss / 2**20)
    print(f"Resident memory over a million requests: {resident[-1] - resident[0]:+.1f} MiB")


def main() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    compare("MLP", make_net((784,), mlp), {"Session": 3, "ONNX Runtime": 2.0})
    compare("CNN", make_net((28, 28, 1), cnn), {"ONNX Runtime": 1.0})
    image = (224, 224, 3)
    compare("MobileNetV2", make_net(image, mobilenet_v2), {"ONNX Runtime": 1.0})
    compare("ResNet-50", make_net(image, resnet50), {"ONNX Runtime": 1.15})
    if IS_FULL:
        memory_over_a_million(make_net((784,), lambda b, x: b.dense_layers(x, 128, 10)))


if __name__ == "__main__":
    main()
