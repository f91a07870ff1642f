"""Device loops with and without our iterator kernel: ``python -m benchmarks.kernels``."""

from __future__ import annotations

import contextlib
import functools

from benchmarks.harness import in_turn, report
from benchmarks.training import LOOP, Trainer


def compare(model: str) -> None:
    with contextlib.ExitStack() as stack:
        trainers = {
            kind: Trainer(kind, model, iterations_per_loop=LOOP) for kind in ("ours", "no kernel")
        }
        for trainer in trainers.values():
            stack.callback(trainer.close)
            trainer.train(LOOP)
        blocks = {kind: functools.partial(each.train, LOOP) for kind, each in trainers.items()}
        times = in_turn(blocks, rounds=25)
    report(f"{model}: without the kernel / with it", times["no kernel"], times["ours"], 1.1)


if __name__ == "__main__":
    for name in ("small, linear", "small, deep", "bag of words"):
        compare(name)
