"""``python -m tests.differential.long_run FIRST COUNT`` compares that range of programs."""

import argparse
import logging
import multiprocessing
import os
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor

#: TensorFlow keeps something of each graph, so the processes are replaced after this many programs.
BATCH = 500


def compare(version, seed):
    if version == 2:
        from tests.differential.eager import difference
    else:
        import npu_bridge.estimator  # noqa: F401  It turns TensorFlow 1 on.
        from tests.differential.programs import difference

    logging.disable(logging.ERROR)
    try:
        return difference(seed)
    except Exception:
        return f"Program {seed} failed:\n{traceback.format_exc()}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--tensorflow", type=int, choices=[1, 2], default=1)
    arguments = parser.parse_args()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    seeds, differences = range(arguments.first, arguments.first + arguments.count), 0
    for start in range(0, len(seeds), BATCH):
        batch = seeds[start : start + BATCH]
        with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
            for found in filter(
                None, pool.map(compare, [arguments.tensorflow] * len(batch), batch)
            ):
                differences += 1
                print(found, flush=True)
        print(f"{start + len(batch)} programs, {differences} with a difference", flush=True)
    return int(differences > 0)


if __name__ == "__main__":
    sys.exit(main())
