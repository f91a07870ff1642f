"""Training steps, against a stock session: ``python -m benchmarks.sessions [MODEL ...]``.

``BENCH_TF115_PYTHON`` may name an interpreter that has TensorFlow 1.15 and tf-slim.
"""

from __future__ import annotations

import contextlib
import os
import statistics
import sys

from benchmarks.harness import IS_FULL, in_turn, report, report_memory, timer, verdict
from benchmarks.session_trainer import MIXED, ROUNDS, SessionTrainer
from benchmarks.training import check_agreement

_PRODUCTS = ("MatMul", "Conv2D")
_SEVEN_KINDS = ["ResNet-50", "BERT", "MLP", "CNN", "LSTM", "transformer", "recommender"]
_OTHERS = ["click model", "pooled CNN", "residual CNN"]
#: Nothing has been tuned to these.
_UNTUNED = ["U-Net", "word2vec", "graph network"]
_MIXED_MODELS = ("ResNet-50", "BERT", "CNN", "LSTM", *_UNTUNED)
_VARIANTS = dict.fromkeys(("MLP", "CNN"), ("float16",))
_VARIANTS |= dict.fromkeys(("pooled CNN", "residual CNN"), ("channels first",))
#: The most time that each may take, against a stock session in float32.
_TARGETS = {"float32": 1.05, "mixed": 1.25, "float16": 1.35, "channels first": 1.15}
_TF115 = os.environ.get("BENCH_TF115_PYTHON", "")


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


def compare(model: str, flops: float, bandwidth: float) -> float | None:
    """Print the rows of `model` and its variants. Give its speed-up over TensorFlow 1.15."""
    kinds = {"stock": (model, None), "float32": (model, {})}
    if IS_FULL or model in _MIXED_MODELS:
        kinds["mixed"] = (model, MIXED)
    kinds |= {variant: (f"{model}, {variant}", {}) for variant in _VARIANTS.get(model, ())}
    with contextlib.ExitStack() as stack:
        trainers = {name: SessionTrainer(*kind) for name, kind in kinds.items()}
        if _TF115 and model not in _OTHERS:
            trainers["1.15"] = SessionTrainer(model, None, _TF115)
        for trainer in trainers.values():
            stack.callback(trainer.close)
        losses = {name: trainer.loss() for name, trainer in trainers.items()}
        check_agreement(model, {name: losses[name] for name in kinds if kinds[name][0] == model})
        rounds = ROUNDS if trainers["stock"].step_seconds() < 0.1 else 9
        times = in_turn({name: trainer.step_seconds for name, trainer in trainers.items()}, rounds)
        peaks = {name: trainer.peak_mib() for name, trainer in trainers.items()}
        trace = trainers["float32"].profile()

    for name in list(kinds)[1:]:
        target = 0.5 if (model, name) == ("click model", "float32") else _TARGETS[name]
        report(f"{model}: {name} / stock", times[name], times["stock"], at_most=target)
        report_memory(peaks[name], peaks["stock"])
    seconds = statistics.median(times["float32"])
    in_products = sum(s for op, s in trace["ops"].items() if any(word in op for word in _PRODUCTS))
    print(
        f"  float32: {in_products / sum(trace['ops'].values()):.0%} of the time in products,",
        f"{trace['flops'] / seconds / flops:.0%} of the product peak,",
        f"{trace['bytes'] / seconds / bandwidth:.0%} of the bandwidth",
    )
    print("  ms:", ", ".join(f"{op} {s * 1e3:.3g}" for op, s in list(trace["ops"].items())[:9]))
    if "1.15" not in times:
        return None
    report(f"{model}: TensorFlow 1.15 / float32", times["1.15"], times["float32"], at_least=1.5)
    return statistics.median(a / b for a, b in zip(times["1.15"], times["float32"], strict=True))


def main(models: list[str]) -> None:
    flops, bandwidth = machine_limits()
    print(f"Measured peaks: {flops / 1e9:.0f} GFLOP/s, {bandwidth / 1e9:.1f} GB/s")
    models = models or _SEVEN_KINDS + _OTHERS + _UNTUNED * IS_FULL
    by_model = {model: compare(model, flops, bandwidth) for model in models}
    if all(gains := list(map(by_model.get, _SEVEN_KINDS))):
        mean = statistics.geometric_mean(gains)
        print(f"TensorFlow 1.15 / float32, geometric mean: {mean:.2f}", verdict(mean, at_least=2.2))


if __name__ == "__main__":
    main(sys.argv[1:])
