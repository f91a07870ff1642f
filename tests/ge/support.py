import json

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge import ge


def parallel(stages=None, replicas=None, ranks=None, virtual=None, **top):
    """The content of an option file. A size may be "auto"."""
    sections = {
        "pipeline_parallel_option": ("pipe_stage_num", stages),
        "data_parallel_option": ("data_parallel_size", replicas),
        "tensor_parallel_option": ("tensor_parallel_size", ranks),
    }
    for name, (key, size) in sections.items():
        if size is not None:
            top[name] = {
                "is_enabled": True,
                **({"is_auto": True} if size == "auto" else {key: size}),
            }
    if virtual:
        top["pipeline_parallel_option"]["schedule_opt_virtual_stage_num"] = virtual
    return top


def session_for(folder, content, spmd=True, **options):
    path = folder / "parallel.json"
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return ge.Session(
        {
            "ge.enableGraphParallel": "1",
            "ge.graphParallelOptionPath": path,
            "ge.exec.modelDeployMode": "SPMD" if spmd else "",
            **{f"ge.exec.{key}": value for key, value in options.items()},
        }
    )


def graph_of(build, name="net"):
    """`build` gives lists or dicts of its inputs and outputs."""
    with tf.Graph().as_default() as graph:
        inputs, outputs = (list(v.values() if isinstance(v, dict) else v) for v in build())
    return ge.Graph(name, graph, inputs, outputs)


def run(session, original_id, inputs=()):
    return session.run_graph(session.sharded_ids(original_id)[0], inputs)


def assert_close(found, wanted):
    assert len(found) == len(wanted)
    for actual, expected in zip(found, map(np.asarray, wanted), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5, strict=True)
