"""``msame``: runs a model on files of input, and writes its outputs as the vendor's tool does."""

from __future__ import annotations

import argparse
import datetime
import os
import statistics
from collections.abc import Sequence
from pathlib import Path

from npu_bridge.acl.runner import inputs, outputs
from npu_bridge.base.messages import show
from npu_bridge.base.output import make_unique_folder
from npu_bridge.cli import running
from npu_bridge.cli.arguments import integer
from npu_bridge.cli.running import say

_CARDS_MOST_LOOPS = 100


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="msame", description="Run an .om model on the emulated NPU. Times are this CPU's."
    )
    short = {"--dymBatch": "-y", "--debug": "-g", "--profiler": "-p", "--dump": "-d"}
    running.add_shared_flags(parser, short)
    add = parser.add_argument
    add("-i", "--input", default="", help="a file or a folder for each input (default: zeros)")
    add("-o", "--output", help="the outputs go to a new folder in this (default: no files)")
    add("-f", "--outfmt", default="BIN", help="BIN or TXT (default: BIN)")
    add("-l", "--loop", type=integer(1), default=1, help="runs, if no input is a folder")
    add("-e", "--device", type=int, default=0)
    return parser


def main(arguments: list[str]) -> int:
    parser = _parser()
    options, strays = parser.parse_known_args([word for word in arguments if word.strip()])
    if flags := [word for word in strays if word.startswith("-")]:
        parser.error(f"unrecognized arguments: {show(flags)}")
    if options.outfmt.upper() not in ("BIN", "TXT"):
        parser.error(f"--outfmt must be BIN or TXT. Received: {show(options.outfmt)}")
    if strays:
        say(f"[WARN] These words belong to no flag, and are ignored: {show(strays)}")
    if not (status := running.run_job(_run, options)):
        say("[INFO] Execute sample success")
    return status


def _run(options: argparse.Namespace) -> None:
    paths = inputs.listed_paths(options.input)
    # The position of the input whose files name the outputs.
    leading = next((index for index, path in enumerate(paths) if os.path.isdir(path)), None)
    has_folders = leading is not None
    with running.loaded(options, options.device) as runner:
        room = running.chosen_room(runner, options, is_needed=runner.has_open_outputs)
        tensors = running.chosen_tensors(runner, options)
        samples = inputs.paired_by_name(paths, tensors.buffers) if paths else [()]
        for sample in samples:
            inputs.check_sizes(sample, tensors.buffers, runner.description.largest_inputs, 1)
        _warn_of_differences(options, paths, has_folders)
        folder = None
        for sample in samples:
            for path in sample:
                say(f"[INFO] start to process file:{path}")
            feeds = inputs.feeds_for([sample], tensors.buffers)
            for _ in range(1 if has_folders else options.loop):
                results = runner.run(feeds, tensors, room)
                say(f"Inference time: {runner.times.compute[-1]:.3f}ms")
            if options.output:
                folder = folder or _new_folder(options.output)
                name = Path(options.model if leading is None else sample[leading]).stem
                for index, result in enumerate(results):
                    target = folder / f"{name}_output_{index}.{options.outfmt.lower()}"
                    outputs.write(str(target), result, "g", ends_vector=False)
        _report(runner.times.compute, has_folders)


def _new_folder(parent: str) -> Path:
    folder = make_unique_folder(Path(parent), f"{datetime.datetime.now():%Y%m%d_%H_%M_%S_%f}")
    say(str(folder))
    return folder


def _warn_of_differences(options: argparse.Namespace, paths: list[str], has_folders: bool) -> None:
    """Say what the vendor's tool would do otherwise, and which flags come to nothing."""
    if options.loop > _CARDS_MOST_LOOPS:
        say(f"[WARN] On a card, msame refuses a --loop above {_CARDS_MOST_LOOPS}.")
    if options.outfmt != "TXT" and options.outfmt.upper() == "TXT":
        say("[WARN] On a card, msame writes BIN unless --outfmt is TXT, in capitals.")
    if len(paths) == 1 and not has_folders and ".bin" not in paths[0]:
        say("[WARN] On a card, msame takes a single input file only if it is named .bin.")
    if options.loop > 1 and has_folders:
        say("[WARN] Each file of a folder runs once, whatever --loop is.")
    if not options.output:
        say("[WARN] Without --output, no files are written.")


def _report(times: Sequence[float], has_folders: bool) -> None:
    # Scripts pick their figures from these lines, whose form differs between files and folders.
    gap, digits = (" ", 2) if has_folders else ("", 6)
    say(f"Inference average time{gap}: {statistics.fmean(times):.{digits}f} ms")
    if later := times[1:]:
        say(f"Inference average time without first time: {statistics.fmean(later):.{digits}f} ms")
    say("[INFO] These times are the CPU's, and do not predict a card's.")
