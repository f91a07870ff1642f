"""What oneDNN gains on a CPU with AVX2 alone: ``python -m benchmarks.onednn [MODEL ...]``.

TensorFlow leaves oneDNN off on such a CPU. On a newer one, oneDNN is limited to AVX2 here.
"""

from __future__ import annotations

import contextlib
import os
import sys

from benchmarks.harness import in_turn, report
from benchmarks.session_trainer import ROUNDS, SessionTrainer


def start_trainers(stack: contextlib.ExitStack, model: str) -> dict[str, SessionTrainer]:
    trainers = {}
    for name, value in (("off", "0"), ("on", "1")):
        os.environ.update(TF_ENABLE_ONEDNN_OPTS=value, ONEDNN_MAX_CPU_ISA="AVX2")
        trainers[name] = stack.enter_context(contextlib.closing(SessionTrainer(model, {})))
    return trainers


def main(models: list[str]) -> None:
    for model in models or ("MLP", "CNN", "ResNet-50", "BERT"):
        with contextlib.ExitStack() as stack:
            trainers = start_trainers(stack, model)
            times = in_turn({name: each.step_seconds for name, each in trainers.items()}, ROUNDS)
        report(f"{model}: with oneDNN / without", times["on"], times["off"])


if __name__ == "__main__":
    main(sys.argv[1:])
