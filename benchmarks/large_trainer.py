"""One contender at real size, in a process of its own. It answers as `trainer` does."""

from __future__ import annotations

import collections
import json
import sys
import time
from pathlib import Path
from typing import Any

from npu_bridge.compat import tf1


def _profile(session: Any, step: Any, feeds: Any) -> dict[str, Any]:
    """One traced step: the seconds in each type of op, the products' operations, and the bytes.

    Each result of an op that takes time counts as written once and read once.
    """
    import tensorflow as tf
    from tensorflow.python.framework.ops import get_stats_for_node_def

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
    return {"seconds": 0, "ops": dict(seconds.most_common()), "flops": int(flops), "bytes": nbytes}


def main(kind: str, name: str, options: str) -> None:
    tf1.enable()
    import tensorflow as tf

    from benchmarks.large_models import MODELS

    tf.set_random_seed(1)
    feeds: dict[Any, Any] = {}
    loss, optimizer = MODELS[name](feeds)
    step = [loss, optimizer.minimize(loss), tf.get_collection(tf.GraphKeys.UPDATE_OPS)]
    config = tf.ConfigProto()
    if kind == "ours":
        from npu_bridge import estimator  # noqa: F401  It turns the device on.
        from npu_bridge import options as npu_options

        npu_options.append_to_config_proto(npu_options.Options(**json.loads(options)), config)
    session = tf.Session(config=config)
    session.run(tf.global_variables_initializer())
    for request in sys.stdin:
        if not (count := int(request)):
            print(json.dumps(_profile(session, step, feeds)), flush=True)
            continue
        started = time.perf_counter()
        losses = [float(session.run(step, feeds)[0]) for _ in range(count)]
        answer = {"seconds": (time.perf_counter() - started) / count, "loss": losses[-1]}
        # Not getrusage, which counts the peak of the process that started this one.
        status = Path("/proc/self/status").read_text()
        answer["peak"] = int(status.partition("VmHWM:")[2].split()[0]) / 1024
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
