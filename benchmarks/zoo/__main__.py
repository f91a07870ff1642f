"""python -m benchmarks.zoo CHECKOUT DRAW_OR_MODEL ...

A recipe is a module in recipes/, named after its model. It has ``prepare()``, which runs in a copy
of the model, makes small data there and returns the command that trains. Or it says why the model
leaves the draw: ``SKIPPED`` if it is unsafe to run, ``BROKEN`` if it fails on TensorFlow 1.15 too.
``PACKAGES`` lists what it needs beyond the extra ``zoo``.

A model that trains is run a second time, to its end, with its loops cut by ``npu-bridge check``.
One for TensorFlow 2 is run once, to its end, unless its recipe has ``SESSIONS``.
"""

from __future__ import annotations

import argparse
import collections
import contextlib
import importlib.util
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
    draws = ", ".join(draw.DRAWS | draw.EAGER_DRAWS)
    parser.add_argument("chosen", nargs="+", help=f"a draw ({draws}) or a recipe")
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
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_OBSERVER), os.getenv("PYTHONPATH")])),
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


def _run_eagerly(
    model: Path, recipe: Any, folder: Path, options: argparse.Namespace
) -> tuple[str, str, str]:
    verdict = folder / "weights.json"
    status = _run(model, recipe, folder, ["run"], options, ZOO_EAGER_VERDICT=str(verdict))
    found = json.loads(verdict.read_text()) if verdict.exists() else {}
    outcome = "trained" if found.pop("trained", False) else "FAILED"
    if status == 0:
        return outcome, "ended" * (outcome == "trained"), json.dumps(found)
    how = "timed out" if status is None else f"exited with {status}"
    return outcome, "FAILED" * (outcome == "trained"), f"{how}; see {folder / 'log'}"


def _try(model: Path, options: argparse.Namespace) -> tuple[str, str, str]:
    """Whether it trains, whether it reaches its end, and the details."""
    name = draw.short_name(model)
    if not importlib.util.find_spec(module := f"benchmarks.zoo.recipes.{name}"):
        return "untried", "", "It has no recipe."
    recipe = importlib.import_module(module)
    if hasattr(recipe, "SKIPPED"):
        return "skipped", "", recipe.SKIPPED
    if hasattr(recipe, "BROKEN") and not options.tf1:
        return "broken", "", recipe.BROKEN
    if model.is_relative_to(options.checkout / "TensorFlow2") and not hasattr(recipe, "SESSIONS"):
        return _run_eagerly(model, recipe, options.work / name, options)
    outcome, details = _train(model, recipe, options.work / name / "train", options)
    if outcome != "trained":
        return outcome, "", details
    end, reason = _end(model, recipe, options.work / name / "end", options)
    return outcome, end, f"{details} {reason}"


def main() -> None:
    options = _arguments()
    options.work, options.checkout = options.work.resolve(), options.checkout.resolve()
    models, eager = draw.in_order(options.checkout), draw.eager_in_order(options.checkout)
    by_name = {draw.short_name(model): model for model in reversed(models + eager)}
    for chosen in options.chosen:
        drawn = [models[place] for place in draw.DRAWS.get(chosen, ())]
        drawn += [eager[place] for place in draw.EAGER_DRAWS.get(chosen, ())]
        outcomes: collections.Counter[str] = collections.Counter()
        ends: collections.Counter[str] = collections.Counter()
        for model in drawn or [by_name[chosen]]:
            start = time.monotonic()
            outcome, end, details = _try(model, options)
            outcomes[outcome] += 1
            ends.update([end] if end else [])
            seconds = time.monotonic() - start
            name = draw.short_name(model)
            print(f"{outcome:8}{end:8}{name:40}{seconds:4.0f} s  {details}", flush=True)
        if drawn:
            judged = outcomes["trained"] + outcomes["FAILED"]
            print(f"Draw {chosen}: {outcomes['trained']} of {judged} trained. {dict(outcomes)}")
            print(f"Of those, {ends['ended']} reached their end. {dict(ends)}")


main()
