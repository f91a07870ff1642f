"""Train the digits model, export it, and serve it to many threads.

python examples/serve_digits.py
"""

import tempfile
from concurrent.futures import ThreadPoolExecutor

from npu_bridge.npu_init import NPUEstimator, NPURunConfig

# isort: split
import numpy as np
from sklearn.datasets import load_digits
from train_digits import input_fn, model_fn, serving_input_fn

from npu_bridge.inference import Context, ModelParallelRunner, RunnerConfig

CALLERS = 16


def serve(export, pixels):
    context = Context()
    context.target = ["ascend"]
    config = RunnerConfig(
        context, workers_num=2, device_ids=[0, 1], max_batch_size=8, batch_timeout_ms=1
    )
    with ModelParallelRunner() as runner, ThreadPoolExecutor(CALLERS) as callers:
        runner.init(export, config)
        answers = list(callers.map(lambda row: runner.predict({"pixels": row[None]}), pixels))
        statistics = runner.statistics()
    print(
        f"{statistics.completed} requests from {CALLERS} threads in {statistics.batches} batches, "
        f"p50 {statistics.latency_p50_ms:.1f} ms, p99 {statistics.latency_p99_ms:.1f} ms"
    )
    return answers


def main():
    pixels, labels = load_digits(return_X_y=True)
    pixels = (pixels / 16).astype("float32")
    with tempfile.TemporaryDirectory() as folder:
        config = NPURunConfig(model_dir=folder, iterations_per_loop=100, tf_random_seed=0)
        estimator = NPUEstimator(model_fn, config=config)
        estimator.train(input_fn(pixels, labels, training=True), max_steps=500)
        predictions = list(estimator.predict(input_fn(pixels, labels)))
        answers = serve(estimator.export_saved_model(f"{folder}/export", serving_input_fn), pixels)

    for answer, prediction in zip(answers, predictions, strict=True):
        assert answer["digit"][0] == prediction["digit"]
        np.testing.assert_allclose(
            answer["probabilities"][0], prediction["probabilities"], atol=1e-5
        )
    print(f"all {len(answers)} answers are those of NPUEstimator.predict")


if __name__ == "__main__":
    main()
