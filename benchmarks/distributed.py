"""Allreduce against bare Gloo, and two ranks against one: ``python -m benchmarks.distributed``."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import subprocess
import sys
import tempfile

from benchmarks.harness import in_turn, report
from benchmarks.training import Trainer

_ELEMENTS = 4 * 1024**2
_REPEATS, _STEPS = 10, 30


def allreduce_rank() -> None:
    import time

    import numpy as np

    from npu_bridge.distributed import gloo_process, link
    from npu_bridge.npu_init import get_rank_id, hccl_ops, tf

    rank = get_rank_id()
    gloo = gloo_process.load_binding(link.find_binding())
    store = os.path.join(os.environ["NPU_BRIDGE_RENDEZVOUS"], "bare")
    os.makedirs(store, exist_ok=True)
    context = gloo_process.open_context(gloo, rank, 2, store, "127.0.0.1")
    values, result = np.full(_ELEMENTS, rank + 1, np.float32), np.empty(_ELEMENTS, np.float32)
    variable = tf.Variable(values)
    last = hccl_ops.allreduce(variable, "sum")[-1]
    session = tf.Session()
    session.run(variable.initializer)

    def bare() -> float:
        float32 = gloo.GlooDataType_t.glooFloat32
        gloo.allreduce(context, values.ctypes.data, result.ctypes.data, _ELEMENTS, float32)
        return result[-1]

    def timed(allreduce) -> float:  # The same number of calls on both ranks.
        if allreduce() != 3:
            raise AssertionError("The sum is wrong")
        started = time.perf_counter()
        for _ in range(_REPEATS):
            allreduce()
        return (time.perf_counter() - started) / _REPEATS

    times = in_turn({"bare": lambda: timed(bare), "ours": lambda: timed(lambda: session.run(last))})
    if rank == 0:
        report("allreduce of 16 MiB: ours / bare Gloo", times["ours"], times["bare"], at_most=1.5)


def scaling() -> None:
    cores = sorted(os.sched_getaffinity(0))
    with contextlib.ExitStack() as stack:
        place = stack.enter_context(tempfile.TemporaryDirectory())

        def trainer(rank: int, size: int) -> Trainer:
            job = {"RANK_ID": str(rank), "RANK_SIZE": str(size), "NPU_BRIDGE_RENDEZVOUS": place}
            python = [
                "env",
                *map("=".join, job.items()),
                "taskset",
                "-c",
                str(cores[rank]),
                sys.executable,
            ]
            made = Trainer("ours", "transformer", python, iterations_per_loop=10)
            stack.callback(made.close)
            return made

        alone, pair = trainer(0, 1), [trainer(0, 2), trainer(1, 2)]

        def together(steps: int) -> float:
            for rank in pair:
                rank.ask(steps)
            return max(rank.answer() for rank in pair) / len(pair)

        # The ranks have the same batches, so their mean gradient is the lone rank's.
        alone.train(100), together(100)
        if abs(alone.last["loss"] / pair[0].last["loss"] - 1) > 0.005:
            raise AssertionError(f"The losses disagree: {alone.last}, {pair[0].last}")
        times = in_turn({"one": lambda: alone.train(_STEPS), "two": lambda: together(_STEPS)})
    report("transformer, for a batch: one one-core rank / two", times["one"], times["two"], 1.6)


def main() -> None:
    if importlib.util.find_spec("xoscar") is None or len(os.sched_getaffinity(0)) < 2:
        print("Several ranks are left out: they need the extra 'distributed' and two cores.")
        return
    launcher = [sys.executable, "-m", "npu_bridge", "run", "-n", "2"]
    subprocess.run([*launcher, "-m", "benchmarks.distributed", "rank"], check=True)
    scaling()


if __name__ == "__main__":
    allreduce_rank() if sys.argv[1:] == ["rank"] else main()
