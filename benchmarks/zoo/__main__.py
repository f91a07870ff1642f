"""python -m benchmarks.zoo CHECKOUT DRAW_OR_MODEL ...

A recipe is a module in recipes/, named after its model. It has ``prepare()``, which runs in a copy
of the model, makes small data there and returns the command that trains. Or it says why the model
leaves the draw: ``SKIPPED`` if it is unsafe to run, ``BROKEN`` if it fails on TensorFlow 1.15 too.
``PACKAGES`` lists what it needs beyond the extra ``zoo``.
"""

from __future__ import annotations

import argparse
import collections
import contextlib
import importlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.zoo import draw

_OBSERVER = Path(__file__).with_name("observer")


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="of Ascend/ModelZoo-TensorFlow")
    parser.add_argument("chosen", nargs="+", help=f"a draw ({', '.join(draw.DRAWS)}) or a recipe")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "zoo-runs"))
    parser.add_argument("--timeout", type=float, default=600, help="seconds for each model")
    parser.add_argument(
        "--tf1",
        metavar="PYTHON",
        help="run on its TensorFlow 1.15, with the vendor's names stubbed",
    )
    return parser.parse_args()


def _environment(folder: Path, tf1: str | None) -> dict[str, str]:
    for name in ("home", "obs", "tmp"):
        (folder / name).mkdir(exist_ok=True)
    variables = os.environ | {
        "HOME": str(folder / "home"),
        "MPLBACKEND": "Agg",
        "NPU_BRIDGE_OBS_ROOT": str(folder / "obs"),
        "PYTHONPATH": str(_OBSERVER),
        "TMPDIR": str(folder / "tmp"),
        "ZOO_VERDICT": str(folder / "verdict.json"),
    }
    variables.pop("TF2_BEHAVIOR", None)  # A recipe's own import of TensorFlow sets it.
    if tf1:
        variables |= dict.fromkeys(
            ("ASCEND_DEVICE_ID", "DEVICE_ID", "RANK_ID", "DEVICE_INDEX"), "0"
        )
        variables |= {"JOB_ID": "1", "RANK_SIZE": "1", "ZOO_STUBS": "1"}
        variables["PATH"] = f"{Path(tf1).parent}{os.pathsep}{variables['PATH']}"
    return variables


def _try(model: Path, options: argparse.Namespace) -> tuple[str, str]:
    """The outcome, and its details."""
    name = draw.short_name(model)
    recipe = importlib.import_module(f"benchmarks.zoo.recipes.{name}")
    if hasattr(recipe, "SKIPPED"):
        return "skipped", recipe.SKIPPED
    if hasattr(recipe, "BROKEN") and not options.tf1:
        return "broken", recipe.BROKEN
    folder = options.work.resolve() / name
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(model, folder / model.name)
    os.chdir(folder / model.name)
    command = ["bash", "-c", recipe.prepare()]
    if not options.tf1:
        command = [sys.executable, "-m", "npu_bridge", "run", *command]
    with (folder / "log").open("w") as log:
        job = subprocess.Popen(
            command,
            env=_environment(folder, options.tf1),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    verdict, deadline = folder / "verdict.json", time.monotonic() + options.timeout
    try:
        while job.poll() is None and not verdict.exists() and time.monotonic() < deadline:
            time.sleep(0.2)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(job.pid, signal.SIGKILL)
    if not verdict.exists():
        how = "timed out" if time.monotonic() > deadline else "ended without a training step"
        return "FAILED", f"{how}; see {log.name}"
    found = json.loads(verdict.read_text())
    return "trained" if found.pop("trained") else "FAILED", json.dumps(found)


def main() -> None:
    options = _arguments()
    options.work = options.work.resolve()
    models = draw.in_order(options.checkout.resolve())
    by_name = {draw.short_name(model): model for model in reversed(models)}
    for chosen in options.chosen:
        places = draw.DRAWS.get(chosen)
        outcomes: collections.Counter[str] = collections.Counter()
        for model in [models[place] for place in places] if places else [by_name[chosen]]:
            start = time.monotonic()
            outcome, details = _try(model, options)
            outcomes[outcome] += 1
            seconds = time.monotonic() - start
            print(f"{outcome:8}{draw.short_name(model):40}{seconds:4.0f} s  {details}", flush=True)
        if places:
            judged = outcomes["trained"] + outcomes["FAILED"]
            print(f"Draw {chosen}: {outcomes['trained']} of {judged} trained. {dict(outcomes)}")


main()
