"""Trains one model in a session, in a process of its own. It runs on TensorFlow 1.15 too."""

from __future__ import annotations

import collections
import json
import statistics
import sys
import time
import timeit
from typing import Any

from benchmarks.harness import peak_mib
from benchmarks.worker import Worker

#: Many short rounds, since a machine's speed drifts within a second.
ROUNDS, _ROUND_SECONDS = 25, 0.03
MIXED = {"precision_mode": "allow_mix_precision"}
#: In the trainer's process: the session, its fetches and its feeds.
_training: list[Any] = []


class SessionTrainer(Worker):
    """Trains on the device with `options`, or in a stock session of `python` if they are None."""

    def __init__(self, model: str, options: dict[str, Any] | None, python: str = "") -> None:
        super().__init__(python or sys.executable, "-m", __name__, model, json.dumps(options))

    def loss(self) -> float:
        """The loss of the third step."""
        return self._call("loss")

    def step_seconds(self) -> float:
        """The median time of a step in one short round."""
        return self._call("step")

    def peak_mib(self) -> float:
        return self._call("peak")

    def profile(self) -> dict[str, Any]:
        return self._call("profile")

    def _call(self, request: str) -> Any:
        self.ask(request)
        return self.read()


def _start(model: str, options: dict[str, Any] | None) -> float:
    if sys.version_info >= (3, 10):  # noqa: UP036  Else this is TensorFlow 1.15 itself.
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
        if not op.startswith(("Const", "Identity", "Reshape", "Scatter", "VariableV2", "_Arg")):
            results = (out.tensor_description.allocation_description for out in node.output)
            nbytes += 2 * sum(result.requested_bytes for result in results)
    graph = session.graph
    forward = (op for op in graph.get_operations() if not op.name.startswith("gradients"))
    products = (op for op in forward if op.type in ("BatchMatMulV2", "Conv2D", "MatMul"))
    flops = 3 * sum(  # An op in a loop runs many times.
        get_stats_for_node_def(graph, op.node_def, "flops").value * _runs_of(op, trace)
        for op in products
    )
    return {"ops": dict(seconds.most_common()), "flops": int(flops), "bytes": nbytes}


def _runs_of(op: Any, trace: Any) -> int:
    nodes = trace.step_stats.dev_stats[0].node_stats
    names = {op.name, *(user.name for user in op.outputs[0].consumers())}  # It may be fused.
    return max(1, *(sum(node.node_name == name for node in nodes) for name in names))


def main(model: str, options: str) -> None:
    loss = _start(model, json.loads(options))
    answers = {"loss": lambda: loss, "step": _step_seconds, "peak": peak_mib, "profile": _profile}
    for request in sys.stdin:
        print(json.dumps(answers[request.strip()]()), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
