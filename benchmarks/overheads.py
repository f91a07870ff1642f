"""Start-up, planning time and memory: ``python -m benchmarks.overheads``."""

from __future__ import annotations

import gc
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from npu_bridge.npu_init import NPUEstimator, NPURunConfig, npu_config_proto, tf

# isort: split
from benchmarks.harness import in_turn, report, verdict
from benchmarks.models import MODELS

# The least that makes Estimator importable on this TensorFlow.
_IMPORT_STOCK = """
import os; os.environ["TF_USE_LEGACY_KERAS"] = "1"
import tensorflow
from npu_bridge.compat.tf1 import estimator
estimator.install()
"""
_IMPORT_OURS = "from npu_bridge.npu_init import *"
_FLAT_MIB = 32


def start_up() -> None:
    def importing(source: str) -> float:
        started = time.perf_counter()
        subprocess.run([sys.executable, "-c", source], check=True, capture_output=True)
        return time.perf_counter() - started

    times = in_turn(
        {"ours": lambda: importing(_IMPORT_OURS), "stock": lambda: importing(_IMPORT_STOCK)}
    )
    report("start-up: ours / TensorFlow and Estimator", times["ours"], times["stock"])
    added = statistics.median(a - b for a, b in zip(times["ours"], times["stock"], strict=True))
    print(f"start-up: adds {added:.2f} s   {verdict(added, at_most=1)}")


def planning() -> None:
    def chain(nodes: int) -> tuple[tf.Graph, tf.Operation, tf.Operation]:
        with tf.Graph().as_default() as graph:
            x = tf.placeholder_with_default(tf.ones([4, 4]), [4, 4])
            for _ in range(nodes // 37):  # With its gradient and its update, a layer is 37 nodes.
                x = tf.layers.dense(x, 4, tf.tanh)
            step = tf.train.MomentumOptimizer(0.1, 0.9).minimize(tf.reduce_sum(x))
            return graph, tf.global_variables_initializer(), step

    def seconds_per_node(graph: tf.Graph, initializer: tf.Operation, step: tf.Operation) -> float:
        config = npu_config_proto()
        (entry,) = config.graph_options.rewrite_options.custom_optimizers
        entry.parameter_map["precision_mode"].s = b"allow_mix_precision"
        started = time.perf_counter()
        with tf.Session(graph=graph, config=config) as session:
            session.run(initializer)
            session.run(step)
        return (time.perf_counter() - started) / len(graph.get_operations())

    graphs = {size: chain(size) for size in (2000, 20000)}
    times = in_turn({str(n): lambda g=g: seconds_per_node(*g) for n, g in graphs.items()}, 3)
    small, large = (len(graph.get_operations()) for graph, _, _ in graphs.values())
    report(
        f"planning, for each node: {large} nodes / {small}",
        times["20000"],
        times["2000"],
        at_most=1.5,
    )


def resident_mib() -> float:
    gc.collect()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1024**2


def memory() -> None:
    model = MODELS["small"]
    sizes = []

    class Weigh(tf.train.StepCounterHook):
        def _log_and_record(self, *args: object) -> None:
            sizes.append(resident_mib())

    with tempfile.TemporaryDirectory() as folder:
        config = NPURunConfig(100, model_dir=folder, save_checkpoints_steps=10**9)
        estimator = NPUEstimator(model.model_fn, config=config)
        estimator.train(model.input_fn, [Weigh(every_n_steps=10_000)], steps=120_100)
        _report_growth("100,000 steps", sizes[-1] - sizes[-11])

        sizes.clear()
        for _ in range(60):
            estimator.train(model.input_fn, steps=100).evaluate(model.input_fn, steps=5)
            sizes.append(resident_mib())
        _report_growth("50 calls each of train and evaluate", sizes[-1] - sizes[-51])


def _report_growth(label: str, mib: float) -> None:
    print(f"memory: grows by {mib:.1f} MiB over {label}   {verdict(mib, at_most=_FLAT_MIB)}")


def main() -> None:
    start_up()
    planning()
    memory()


if __name__ == "__main__":
    main()
