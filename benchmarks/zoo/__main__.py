"""python -m benchmarks.zoo CHECKOUT DRAW_OR_MODEL ...

A recipe is a module in recipes/, named after its model. It has ``prepare()``, which runs in a copy
of the model, makes small data there and returns the command that trains. Or it says why the model
leaves the draw: ``SKIPPED`` if it is unsafe to run, ``BROKEN`` if it fails on TensorFlow 1.15 too.
``PACKAGES`` lists what it needs beyond the extra ``zoo``.

A model that trains is run a second time, to its end, with its loops cut by ``npu-bridge check``.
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
from typing import Any

from benchmarks.zoo import draw, ending

_OBSERVER = Path(__file__).with_name("observer")
_VERDICT = "verdict.json"
_GRACE_SECONDS = 30


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="of Ascend/ModelZoo-TensorFlow")
    parser.add_argument("chosen", nargs="+", help=f"a draw ({', '.join(draw.DRAWS)}) or a recipe")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "zoo-runs"))
    parser.add_argument("--timeout", type=float, default=600, help="seconds for each run")
    parser.add_argument("--steps", type=int, default=30, help="of each loop, on the way to the end")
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
    }
    variables.pop("TF2_BEHAVIOR", None)  # A recipe's own import of TensorFlow sets it.
    if tf1:
        variables |= dict.fromkeys(
            ("ASCEND_DEVICE_ID", "DEVICE_ID", "RANK_ID", "DEVICE_INDEX"), "0"
        )
        variables |= {"JOB_ID": "1", "RANK_SIZE": "1", "ZOO_STUBS": "1"}
        variables["PATH"] = f"{Path(tf1).parent}{os.pathsep}{variables['PATH']}"
    return variables


def _run(
    model: Path,
    recipe: Any,
    folder: Path,
    start: list[str],
    options: argparse.Namespace,
    **more: str,
) -> int | None:
    """Run a fresh copy until it ends or has a verdict. Gives its status, if it has ended."""
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(model, folder / model.name)
    os.chdir(folder / model.name)
    launcher = [] if options.tf1 else [sys.executable, "-m", "npu_bridge", *start]
    with (folder / "log").open("w") as log, (folder / "output").open("w") as output:
        job = subprocess.Popen(
            [*launcher, "bash", "-c", recipe.prepare()],
            env=_environment(folder, options.tf1) | more,
            stdin=subprocess.DEVNULL,
            stdout=output if "check" in launcher else log,
            stderr=log,
            start_new_session=True,
        )
    # A check keeps to its own limit, and then needs a moment to report.
    deadline = time.monotonic() + options.timeout + _GRACE_SECONDS * ("check" in launcher)
    try:
        while job.poll() is None and time.monotonic() < deadline:
            if (folder / _VERDICT).exists():
                break
            time.sleep(0.2)
        return job.poll()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(job.pid, signal.SIGKILL)


def _train(model: Path, recipe: Any, folder: Path, options: argparse.Namespace) -> tuple[str, str]:
    verdict = folder / _VERDICT
    status = _run(model, recipe, folder, ["run"], options, ZOO_VERDICT=str(verdict))
    if not verdict.exists():
        how = "timed out" if status is None else "ended without a training step"
        return "FAILED", f"{how}; see {folder / 'log'}"
    found = json.loads(verdict.read_text())
    return "trained" if found.pop("trained") else "FAILED", json.dumps(found)


def _end(model: Path, recipe: Any, folder: Path, options: argparse.Namespace) -> tuple[str, str]:
    limits = ["--steps", str(options.steps), "--time-limit", str(options.timeout)]
    status = _run(model, recipe, folder, ["check", "--json", "--unprotected", *limits], options)
    if report := (folder / "output").read_text():
        return ending.of_report(json.loads(report))
    if options.tf1 and status == 0:  # Nothing cuts the loops there.
        return "ended", ""
    how = "timed out" if status is None else f"exited with {status}"
    return "FAILED", f"{how}; see {folder / 'log'}"


def _try(model: Path, options: argparse.Namespace) -> tuple[str, str, str]:
    """Whether it trains, whether it reaches its end, and the details."""
    name = draw.short_name(model)
    recipe = importlib.import_module(f"benchmarks.zoo.recipes.{name}")
    if hasattr(recipe, "SKIPPED"):
        return "skipped", "", recipe.SKIPPED
    if hasattr(recipe, "BROKEN") and not options.tf1:
        return "broken", "", recipe.BROKEN
    outcome, details = _train(model, recipe, options.work / name / "train", options)
    if outcome != "trained":
        return outcome, "", details
    end, reason = _end(model, recipe, options.work / name / "end", options)
    return outcome, end, f"{details} {reason}"


def main() -> None:
    options = _arguments()
    options.work = options.work.resolve()
    models = draw.in_order(options.checkout.resolve())
    by_name = {draw.short_name(model): model for model in reversed(models)}
    for chosen in options.chosen:
        places = draw.DRAWS.get(chosen)
        outcomes: collections.Counter[str] = collections.Counter()
        ends: collections.Counter[str] = collections.Counter()
        for model in [models[place] for place in places] if places else [by_name[chosen]]:
            start = time.monotonic()
            outcome, end, details = _try(model, options)
            outcomes[outcome] += 1
            ends.update([end] if end else [])
            seconds = time.monotonic() - start
            name = draw.short_name(model)
            print(f"{outcome:8}{end:8}{name:40}{seconds:4.0f} s  {details}", flush=True)
        if places:
            judged = outcomes["trained"] + outcomes["FAILED"]
            print(f"Draw {chosen}: {outcomes['trained']} of {judged} trained. {dict(outcomes)}")
            print(f"Of those, {ends['ended']} reached their end. {dict(ends)}")


main()
