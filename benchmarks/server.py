"""Loads a frozen graph, serves it for a moment, and prints the peak of its memory."""

from __future__ import annotations

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

from benchmarks.harness import peak_mib


def main(who: str, path: str, callers: str, *row_shape: str) -> None:
    rows = [np.ones((1, *map(int, row_shape)), np.float32)] * 2 * int(callers)
    with ThreadPoolExecutor(int(callers)) as threads:
        if who == "ours":
            from npu_bridge.inference import ModelParallelRunner

            with ModelParallelRunner() as runner:
                runner.init(path)
                list(threads.map(lambda row: runner.predict([row]), rows))
        else:
            with tf.Graph().as_default(), tf.Session() as session:
                tf.import_graph_def(tf.GraphDef.FromString(Path(path).read_bytes()), name="")
                list(threads.map(lambda row: session.run("y:0", {"x:0": row}), rows))
    print(peak_mib())


if __name__ == "__main__":
    main(*sys.argv[1:])
