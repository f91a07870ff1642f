"""One contender of the training benchmark, in a process of its own.

It trains in a single call of ``train``, and pauses after each block of steps until it is asked for
the next. Requests are lines on stdin, and answers are lines of JSON on stdout.
"""

from __future__ import annotations

import json
import sys
import tempfile
import time
from typing import Any

from benchmarks.harness import peak_mib


def main(kind: str, model_name: str, options: str) -> None:
    if kind != "tf2.15":
        from npu_bridge.compat import tf1

        tf1.enable()  # Estimator needs it on this TensorFlow. It changes nothing in sessions.
    import tensorflow.compat.v1 as tf

    from benchmarks.models import MODELS

    tf.disable_v2_behavior()
    model = MODELS[model_name]
    settings = json.loads(options)
    steps_per_run = settings.get("iterations_per_loop", 1)

    class Blocks(tf.train.SessionRunHook):
        steps_left = 0

        def before_run(self, run_context: Any) -> Any:
            if self.steps_left <= 0:
                self.steps = self.steps_left = int(sys.stdin.readline() or sys.exit())
                self.started = time.perf_counter()
            self.steps_left -= steps_per_run
            return tf.train.SessionRunArgs(tf.get_collection(tf.GraphKeys.LOSSES)[0])

        def after_run(self, run_context: Any, run_values: Any) -> None:
            if self.steps_left <= 0:
                seconds = (time.perf_counter() - self.started) / self.steps
                answer = {"seconds": seconds, "loss": float(run_values.results), "peak": peak_mib()}
                print(json.dumps(answer), flush=True)

    with tempfile.TemporaryDirectory() as folder:
        settings |= {"model_dir": folder, "tf_random_seed": 1}
        settings |= {"save_summary_steps": 0, "save_checkpoints_steps": 10**9}
        if kind == "no kernel":
            from npu_bridge.engine.passes import iterators

            iterators.read_by_caller = lambda node, scope: [node]
        if kind in ("ours", "no kernel"):
            from npu_bridge.estimator.npu import NPUEstimator, NPURunConfig

            estimator = NPUEstimator(model.model_fn, config=NPURunConfig(**settings))
        else:
            config = tf.estimator.RunConfig(**settings)
            estimator = tf.estimator.Estimator(model.model_fn, config=config)
        estimator.train(model.input_fn, [Blocks()], max_steps=10**6)


if __name__ == "__main__":
    main(*sys.argv[1:])
