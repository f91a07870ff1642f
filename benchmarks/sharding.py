"""How the time to shard grows with a graph, and how even the stages are when they run."""

from __future__ import annotations

import json
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import tensorflow.compat.v1 as tf

from benchmarks.harness import in_turn, report, verdict
from examples.shard_transformer import TOKENS, transformer
from npu_bridge import engine, ge

STAGES = {"pipeline_parallel_option": {"pipe_stage_num": 4}}
MIXED = {
    "pipeline_parallel_option": {"pipe_stage_num": 4},
    "tensor_parallel_option": {"tensor_parallel_size": 2},
}


def transformer_graph(layers: int, width: int) -> tf.Graph:
    with tf.Graph().as_default() as graph:
        transformer(layers, width)
    return graph


def sharded(graph: tf.Graph, option_file: Path, parallel: dict[str, Any]) -> ge.Session:
    option_file.write_text(json.dumps(parallel))
    session = ge.Session({"ge.enableGraphParallel": "1", "ge.graphParallelOptionPath": option_file})
    session.add_graph(0, ge.Graph("model", graph))
    session.shard_graphs()
    return session


def scaling(option_file: Path) -> None:
    one, two = (len(transformer_graph(layers, 8).get_operations()) for layers in (1, 2))
    graphs = [transformer_graph(round(nodes / (two - one)), 8) for nodes in (50_000, 5_000)]
    graphs = {f"{len(graph.get_operations()):,}": graph for graph in graphs}

    def seconds(graph: tf.Graph, parallel: dict[str, Any]) -> float:
        """The small graph is repeated, so that both meet as much of the machine's drift."""
        repeats, started = round(50_000 / len(graph.get_operations())), time.perf_counter()
        for _ in range(repeats):
            sharded(graph, option_file, parallel)
        return (time.perf_counter() - started) / repeats

    for label, parallel in (("4 stages", STAGES), ("4 stages x 2 ranks", MIXED)):
        times = in_turn({n: lambda g=g, p=parallel: seconds(g, p) for n, g in graphs.items()}, 3)
        report(f"Sharding into {label}, {' / '.join(graphs)} nodes", *times.values(), at_most=15)


def balance(option_file: Path) -> None:
    session = sharded(transformer_graph(12, 256), option_file, STAGES)
    costs = [part.cost for part in session.report(0).parts]
    ids, ratios, run = np.zeros((32, TOKENS), np.int32), [], engine.DeviceSession.run

    def timed_run(device_session: engine.DeviceSession, *arguments: Any) -> Any:
        started = time.perf_counter()
        values = run(device_session, *arguments)
        spent[device_session.device.id] += time.perf_counter() - started
        return values

    with mock.patch.object(engine.DeviceSession, "run", timed_run):
        for _ in range(6):
            spent: Counter[int] = Counter()
            for _ in range(10):
                session.run_graph(session.graph_ids()[0], [ids])
            ratios.append(max(spent.values()) / statistics.mean(spent.values()))
    found = {
        "estimated": max(costs) / statistics.mean(costs),
        "timed": statistics.median(ratios[1:]),
    }
    for kind, ratio in found.items():
        print(
            f"12 layers in 4 stages, heaviest / mean, {kind}: {ratio:.3f}",
            verdict(ratio, None, 1.15),
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        balance(Path(folder, "options.json"))
        scaling(Path(folder, "options.json"))
