"""Trains one model in a session, in a process of its own."""

from __future__ import annotations

import collections
import multiprocessing
import statistics
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

#: Many short rounds, since a machine's speed drifts within a second.
ROUNDS, _ROUND_SECONDS = 25, 0.03
MIXED = {"precision_mode": "allow_mix_precision"}
#: In the trainer's process: the session, its fetches and its feeds.
_training: list[Any] = []


class SessionTrainer(ProcessPoolExecutor):
    """Trains on the device with `options`, or in a stock session if they are None."""

    def __init__(self, model: str, options: dict[str, Any] | None) -> None:
        super().__init__(1, multiprocessing.get_context("spawn"))
        #: The loss of the third step.
        self.loss = self.submit(_start, model, options).result()

    def step_seconds(self) -> float:
        """The median time of a step in one short round."""
        return self.submit(_step_seconds).result()

    def peak_mib(self) -> float:
        return self.submit(_peak_mib).result()

    def profile(self) -> dict[str, Any]:
        return self.submit(_profile).result()


def _start(model: str, options: dict[str, Any] | None) -> float:
    from npu_bridge.compat import tf1

    tf1.enable()
    import tensorflow as tf

    from benchmarks.session_models import MODELS

    tf.set_random_seed(1)
    feeds: dict[Any, Any] = {}
    loss, optimizer = MODELS[model](feeds)
    step = [loss, optimizer.minimize(loss), tf.get_collection(tf.GraphKeys.UPDATE_OPS)]
    config = tf.ConfigProto()
    if options is not None:
        import npu_bridge.estimator  # noqa: F401  It turns the device on.
        from npu_bridge.options import Options, append_to_config_proto

        append_to_config_proto(Options(**options), config)
    session = tf.Session(config=config)
    session.run(tf.global_variables_initializer())
    _training[:] = session, step, feeds
    return [float(session.run(step, feeds)[0]) for _ in range(3)][-1]


def _step_seconds() -> float:
    session, step, feeds = _training
    times: list[float] = []
    while sum(times) < _ROUND_SECONDS:
        times += timeit.repeat(lambda: session.run(step, feeds), number=1, repeat=1)
    time.sleep(0.005)  # Its threads spin for a moment, and would slow the next contender.
    return statistics.median(times)


def _peak_mib() -> float:
    # Not getrusage, which counts the peak of the process that started this one.
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def _profile() -> dict[str, Any]:
    """One traced step: the seconds in each type of op, the products' operations, and the bytes.

    Each result of an op that takes time counts as written once and read once.
    """
    import tensorflow as tf
    from tensorflow.python.framework.ops import get_stats_for_node_def

    session, step, feeds = _training
    trace, seconds, nbytes = tf.RunMetadata(), collections.Counter[str](), 0
    session.run(step, feeds, tf.RunOptions(trace_level=tf.RunOptions.SOFTWARE_TRACE), trace)
    for node in trace.step_stats.dev_stats[0].node_stats:
        op = node.timeline_label.partition(" = ")[2].partition("(")[0]
        seconds[op] += node.all_end_rel_micros / 1e6
        if op not in ("Const", "Identity", "Reshape", "VariableV2", "_Arg"):
            results = (out.tensor_description.allocation_description for out in node.output)
            nbytes += 2 * sum(result.requested_bytes for result in results)
    graph = session.graph
    forward = (op for op in graph.get_operations() if not op.name.startswith("gradients"))
    products = (op for op in forward if op.type in ("BatchMatMulV2", "Conv2D", "MatMul"))
    flops = 3 * sum(get_stats_for_node_def(graph, op.node_def, "flops").value for op in products)
    return {"ops": dict(seconds.most_common()), "flops": int(flops), "bytes": nbytes}
