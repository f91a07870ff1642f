"""Allreduce against bare Gloo, and two ranks against one: ``python -m benchmarks.distributed``."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
import subprocess
import sys
import tempfile

from benchmarks.harness import in_turn, report, report_memory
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

        def trainer(core: int, rank: int, size: int) -> Trainer:
            job = {"RANK_ID": str(rank), "RANK_SIZE": str(size), "NPU_BRIDGE_RENDEZVOUS": place}
            python = [
                "env",
                *map("=".join, job.items()),
                "taskset",
                "-c",
                str(cores[core]),
                sys.executable,
            ]
            made = Trainer("ours", "transformer", python, iterations_per_loop=10)
            stack.callback(made.close)
            return made

        apart, pair = [trainer(0, 0, 1), trainer(1, 0, 1)], [trainer(0, 0, 2), trainer(1, 1, 2)]

        def together(ranks: list[Trainer], steps: int = _STEPS) -> float:
            for rank in ranks:
                rank.ask(steps)
            return max(rank.answer() for rank in ranks) / len(ranks)

        # The ranks have the same batches, so their mean gradient is the lone rank's.
        together(apart, 100), together(pair, 100)
        if abs(apart[0].last["loss"] / pair[0].last["loss"] - 1) > 0.005:
            raise AssertionError(f"The losses disagree: {apart[0].last}, {pair[0].last}")
        teams = {"one": apart[:1], "two": pair, "apart": apart}
        times = in_turn({name: functools.partial(together, team) for name, team in teams.items()})
    report("transformer, for a batch: one one-core rank / two", times["one"], times["two"], 1.75)
    report_memory(pair[0].last["peak"], apart[0].last["peak"])
    report("  the limit: one / two that exchange nothing", times["one"], times["apart"])


def main() -> None:
    if importlib.util.find_spec("xoscar") is None or len(os.sched_getaffinity(0)) < 2:
        print("Several ranks are left out: they need the extra 'distributed' and two cores.")
        return
    launcher = [sys.executable, "-m", "npu_bridge", "run", "-n", "2"]
    subprocess.run([*launcher, "-m", "benchmarks.distributed", "rank"], check=True)
    scaling()


if __name__ == "__main__":
    allreduce_rank() if sys.argv[1:] == ["rank"] else main()
