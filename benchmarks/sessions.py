"""Training steps, against a stock session: ``python -m benchmarks.sessions [MODEL ...]``."""

from __future__ import annotations

import contextlib
import statistics
import sys

import numpy as np

from benchmarks.harness import IS_FULL, in_turn, report, timer, verdict
from benchmarks.session_trainer import MIXED, ROUNDS, SessionTrainer
from benchmarks.training import check_agreement

_PRODUCTS = ("MatMul", "Conv2D")
_SMALL_MODELS = ["MLP", "CNN", "LSTM", "transformer", "recommender"]


def machine_limits() -> tuple[float, float]:
    """Operations a second in a large matrix product, and bytes a second in an update in place."""
    import tensorflow as tf

    matrix, vector = tf.ones([3072, 3072]), tf.Variable(tf.ones(2**27))
    change = tf.ones(2**27)
    times = in_turn(
        {
            "product": timer(lambda: matrix @ matrix, 0),
            "update": timer(lambda: vector.assign_add(change, read_value=False), 0),
        },
        rounds=1,
    )
    return 2 * 3072**3 / min(times["product"]), 3 * 4 * 2**27 / min(times["update"])


def compare(model: str, flops: float, bandwidth: float) -> None:
    with contextlib.ExitStack() as stack:
        trainers = {
            name: stack.enter_context(SessionTrainer(model, options))
            for name, options in (("stock", None), ("ours", {}), ("mixed", MIXED))
        }
        check_agreement(model, {name: trainer.loss for name, trainer in trainers.items()})
        times = in_turn({name: trainer.step_seconds for name, trainer in trainers.items()}, ROUNDS)
        peaks = {name: trainer.peak_mib() for name, trainer in trainers.items()}
        trace = trainers["ours"].profile()

    for name, target in (("ours", 0.85), ("mixed", 1.0)):
        report(f"{model}: {name} / stock", times[name], times["stock"], at_most=target)
        ratio = peaks[name] / peaks["stock"]
        print(f"  peak memory {peaks[name]:.0f} MiB, {ratio:.2f} x", verdict(ratio, at_most=1.2))
    seconds = statistics.median(times["ours"])
    in_products = sum(s for op, s in trace["ops"].items() if any(word in op for word in _PRODUCTS))
    print(
        f"  ours: {in_products / np.sum(list(trace['ops'].values())):.0%} of the time in products,",
        f"{trace['flops'] / seconds / flops:.0%} of the product peak,",
        f"{trace['bytes'] / seconds / bandwidth:.0%} of the bandwidth",
    )
    print("  ms:", ", ".join(f"{op} {s * 1e3:.0f}" for op, s in list(trace["ops"].items())[:9]))


def main(models: list[str]) -> None:
    flops, bandwidth = machine_limits()
    print(f"Measured peaks: {flops / 1e9:.0f} GFLOP/s, {bandwidth / 1e9:.1f} GB/s")
    for model in models or ["ResNet-50", "BERT", *_SMALL_MODELS * IS_FULL]:
        compare(model, flops, bandwidth)


if __name__ == "__main__":
    main(sys.argv[1:])
