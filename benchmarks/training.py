"""Training steps, against a stock Estimator: ``python -m benchmarks.training [MODEL ...]``.

``BENCH_TF215_PYTHON`` may name an interpreter that has TensorFlow 2.15, to add its Estimator.
"""

from __future__ import annotations

import contextlib
import json
import math
import os
import sys
from collections.abc import Sequence
from typing import Any

from benchmarks.harness import IS_FULL, in_turn, report, report_memory
from benchmarks.worker import Worker

LOOP = 100
#: The steps in a timed block, and the least speed-up.
TARGETS = {
    "small": (1000, 3.5),
    "small, deep": (1000, 3.5),
    "small, linear": (1000, 3.5),
    "MLP": (300, 1.8),
    "CNN": (100, 1.0),
    "transformer": (100, 1.3),
    "transformer, dropout": (100, None),
}
_WITH_FLOAT16 = ("CNN", "transformer")


class Trainer(Worker):
    def __init__(
        self,
        kind: str,
        model: str,
        python: Sequence[str] = (sys.executable,),
        **options: Any,
    ) -> None:
        super().__init__(*python, "-m", "benchmarks.trainer", kind, model, json.dumps(options))
        self.last: dict[str, Any] = {}

    def train(self, steps: int) -> float:
        """The seconds that each of the next `steps` took."""
        self.ask(steps)
        return self.answer()

    def answer(self) -> float:
        self.last = self.read()
        return self.last["seconds"]


def contenders(model: str) -> dict[str, Trainer]:
    trainers = {
        "stock": Trainer("stock", model),
        "ours": Trainer("ours", model, iterations_per_loop=LOOP),
    }
    if IS_FULL and TARGETS[model][1] is not None:
        trainers["no loop"] = Trainer("ours", model)
        if python := os.environ.get("BENCH_TF215_PYTHON"):
            trainers["2.15"] = Trainer("tf2.15", model, [python])
    if model in _WITH_FLOAT16:
        mixed = {"precision_mode": "allow_mix_precision"}
        trainers["mixed"] = Trainer("ours", model, iterations_per_loop=LOOP, **mixed)
        trainers["by hand"] = Trainer("ours", f"{model}, float16", iterations_per_loop=LOOP)
    return trainers


def compare(model: str) -> None:
    block, target = TARGETS[model]
    with contextlib.ExitStack() as stack:
        trainers = contenders(model)
        for trainer in trainers.values():
            stack.callback(trainer.close)
        # The first block holds the planning.
        first = {name: trainer.train(block) * block for name, trainer in trainers.items()}
        check_agreement(model, {name: trainer.last["loss"] for name, trainer in trainers.items()})
        times = in_turn({name: lambda t=t: t.train(block) for name, t in trainers.items()})

    def line(label: str, above: str, below: str, **bound: float | None) -> None:
        if above in times:
            report(f"{model}: {label}", times[above], times[below], **bound)

    line("stock / ours", "stock", "ours", at_least=target)
    report_memory(trainers["ours"].last["peak"], trainers["stock"].last["peak"])
    line("TensorFlow 2.15 / ours", "2.15", "ours")
    line("no loop / stock", "no loop", "stock", at_most=1.1)
    line("mixed precision / float32", "mixed", "ours", at_most=1.25)
    line("float16 by hand / float32", "by hand", "ours", at_most=1.5)
    print(f"{model}: the first {block} steps: {first['ours']:.1f} s, stock {first['stock']:.1f} s")


def check_agreement(model: str, losses: dict[str, float]) -> None:
    for name, loss in losses.items():
        tolerance = 0.05 if name in ("mixed", "by hand", "2.15") else 0.005
        if not math.isclose(loss, losses["stock"], rel_tol=tolerance):
            raise AssertionError(f"{model}: the losses disagree: {losses}")


def main(models: list[str]) -> None:
    for model in models or (TARGETS if IS_FULL else [m for m in TARGETS if "small" in m]):
        compare(model)


if __name__ == "__main__":
    main(sys.argv[1:])
