"""What ``msame`` and ``ais_bench`` share: the flags for shapes, a job's start, and its end."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from npu_bridge import acl
from npu_bridge.acl.config import profile_all
from npu_bridge.acl.core import state
from npu_bridge.acl.core.dumping import DumpRequest
from npu_bridge.acl.models.description import GearTensors
from npu_bridge.acl.runner import gears
from npu_bridge.acl.runner.model import REFUSALS, ROOM, ModelRunner, start
from npu_bridge.base.messages import must_be, show
from npu_bridge.base.tables import printable
from npu_bridge.models.om.recipe import BATCH, DIMS, IMAGE, RANGE
from npu_bridge.options import DumpConfig

_GEAR_FLAGS = {BATCH: "--dymBatch", IMAGE: "--dymHW", DIMS: "--dymDims", RANGE: "--dymShape"}
_WORDS = {**_GEAR_FLAGS, ROOM: "--outputSize"}
_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "1"), True)
_BOOLEANS |= dict.fromkeys(("false", "f", "no", "n", "0"), False)


def boolean(text: str) -> bool:
    if (word := text.strip().lower()) not in _BOOLEANS:
        raise argparse.ArgumentTypeError(f"must be true or false. Received: {show(text)}")
    return _BOOLEANS[word]


def add_shared_flags(parser: argparse.ArgumentParser, short: dict[str, str]) -> None:
    """Add the flags of both tools. `short` has the one-letter forms that this tool adds."""

    def names(flag: str) -> list[str]:
        return [short[flag], flag] if flag in short else [flag]

    parser.add_argument("-m", "--model", required=True, help="the model")
    for flag, purpose in (
        ("--dymBatch", "the batch size, as in 8"),
        ("--dymHW", "the image's size, as in 224,224"),
        ("--dymDims", "the gear, as in x:1,20;mask:1,20"),
        ("--dymShape", "the shapes within a model's ranges, in the same form"),
        ("--outputSize", "the bytes to hold each output of open size, as in 800,4"),
    ):
        parser.add_argument(*names(flag), default="", help=purpose)
    for flag, purpose in (
        ("--debug", "list the model's inputs and outputs"),
        ("--profiler", "write a profile to OUTPUT/profiler"),
        ("--dump", "write each op's inputs and outputs to OUTPUT/dump"),
    ):
        parser.add_argument(*names(flag), type=boolean, default=False, metavar="BOOL", help=purpose)


def run_job(
    job: Callable[[argparse.Namespace], None],
    options: argparse.Namespace,
    config_path: str | None = None,
) -> int:
    """Run `job` with AscendCL started as the flags say, and give the exit code."""
    try:
        _start(options, config_path)
        job(options)
    except REFUSALS as error:
        print(f"[ERROR] {printable(str(error))}", file=sys.stderr)
        return 1
    finally:
        acl.finalize()
    return 0


@contextmanager
def loaded(options: argparse.Namespace, device: int) -> Iterator[ModelRunner]:
    with closing(ModelRunner(options.model, device, _WORDS)) as runner:
        description = runner.description
        inputs = description.declared_inputs[: len(description.declared)]
        sides = {"input": inputs, "output": description.largest_outputs}
        for side, tensors in sides.items() if options.debug else ():
            for index, tensor in enumerate(tensors):
                say(f"{side} {index}: {tensor.name}, {tensor.dtype} {list(tensor.dims)}")
        yield runner


def chosen_tensors(runner: ModelRunner, options: argparse.Namespace) -> GearTensors:
    """Give the model's tensors at the gear or the shapes that the flags choose."""
    texts = {key: getattr(options, flag.lstrip("-")).strip() for key, flag in _GEAR_FLAGS.items()}
    chosen = {key: text for key, text in texts.items() if text not in ("", "0")}
    if len(chosen) > 1:
        raise ValueError(f"Give only one of {' and '.join(_GEAR_FLAGS[key] for key in chosen)}.")
    if not chosen:
        return runner.fixed()
    ((key, text),) = chosen.items()
    if key in (BATCH, IMAGE):
        return runner.at_gear(key, gears.parse_numbers(_GEAR_FLAGS[key], text))
    return runner.at_shapes(key, gears.parse_shapes(_GEAR_FLAGS[key], text))


def chosen_room(runner: ModelRunner, options: argparse.Namespace, *, is_needed: bool) -> list[int]:
    sizes = gears.parse_numbers(_WORDS[ROOM], options.outputSize)
    return runner.room(sizes) if sizes or is_needed else []


def say(line: str) -> None:
    """Print at once, so that a log that is piped shows how far the run is."""
    print(printable(line), flush=True)


def _start(options: argparse.Namespace, config_path: str | None) -> None:
    if options.dump and options.profiler:
        raise ValueError("--dump and --profiler exclude each other, since a dump slows each op.")
    if (options.dump or options.profiler) and not options.output:
        raise ValueError(f"{'--dump' if options.dump else '--profiler'} needs --output.")
    if options.output and os.path.isfile(options.output):
        raise ValueError(must_be("--output", "a folder", options.output))
    start(config_path)
    if options.profiler:
        profile_all(os.path.join(options.output, "profiler"))
    if options.dump:
        os.makedirs(folder := os.path.join(options.output, "dump"), exist_ok=True)
        config = DumpConfig(enable_dump=True, dump_path=folder, dump_mode="all")
        state.current.dump = DumpRequest(config)
