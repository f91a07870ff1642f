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


def compare(seed):
    import npu_bridge.estimator  # noqa: F401  TensorFlow 1 must be on before the programs load.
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
    arguments = parser.parse_args()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    seeds, differences = range(arguments.first, arguments.first + arguments.count), 0
    for start in range(0, len(seeds), BATCH):
        batch = seeds[start : start + BATCH]
        with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
            for found in filter(None, pool.map(compare, batch)):
                differences += 1
                print(found, flush=True)
        print(f"{start + len(batch)} programs, {differences} with a difference", flush=True)
    return int(differences > 0)


if __name__ == "__main__":
    sys.exit(main())
