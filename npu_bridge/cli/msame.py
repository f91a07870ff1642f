"""``msame``: runs a model on files of input, and writes its outputs as the vendor's tool does."""

from __future__ import annotations

import argparse
import re
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npu_bridge import acl
from npu_bridge.acl.program import AclProgram, checked
from npu_bridge.base import files
from npu_bridge.base.messages import must_be, show
from npu_bridge.base.output import make_unique_folder
from npu_bridge.base.tables import printable
from npu_bridge.cli.arguments import integer


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="msame", description="Run an .om model on the emulated NPU. Times are this CPU's."
    )
    add = parser.add_argument
    add("-m", "--model", required=True, help="the model")
    add("-i", "--input", default="", help="a file or a folder for each input (default: zeros)")
    add("-o", "--output", required=True, type=Path, help="the outputs go to a new folder in this")
    add("-f", "--outfmt", type=str.upper, choices=("BIN", "TXT"), default="BIN")
    add("-l", "--loop", type=integer(1), default=1, help="runs of each input (default: 1)")
    add("-e", "--device", type=int, default=0)
    add("-y", "--dymBatch", help="the batch size, as in 8")
    add("--dymHW", help="the image's size, as in 224,224")
    add("--dymDims", help="the gear, as in x:1,20;mask:1,20")
    add("--dymShape", help="the shapes within a model's ranges, in the same form")
    add("--outputSize", default="", help="the bytes to hold each output of open size, as in 800,4")
    for flag, purpose in (
        ("--debug", "list the model's inputs and outputs"),
        ("--profiler", "write a profile to OUTPUT/profiler"),
        ("--dump", "has no effect here"),
    ):
        add(flag, type=str.lower, choices=("true", "false"), default="false", help=purpose)
    return parser


def main(arguments: list[str]) -> int:
    options = _parser().parse_args([word for word in arguments if word.strip()])
    try:
        _run(options)
    except (ValueError, OSError) as error:
        print(f"[ERROR] {printable(str(error))}", file=sys.stderr)
        return 1
    print("[INFO] Execute sample success")
    return 0


def _run(options: argparse.Namespace) -> None:
    jobs = _jobs(options.input, Path(options.model).stem)
    room = _numbers("--outputSize", options.outputSize)
    with closing(AclProgram(options.model, options.device, room)) as program:
        _choose_shapes(program, options)
        for line in program.ports() if options.debug == "true" else ():
            print(printable(line))
        if options.dump == "true":
            print("[WARN] --dump has no effect here.")
        if options.profiler == "true":
            checked(acl.prof.init(options.output / "profiler"))
            checked(acl.prof.start(acl.prof.create_config([options.device], 0, 0, 0)))
        folder, times = None, []
        for name, paths in jobs:
            for path in paths:
                print(printable(f"[INFO] start to process file:{path}"))
            program.feed(paths)
            for _ in range(options.loop):
                times.append(program.run() * 1000)
                print(f"Inference time: {times[-1]:.3f}ms")
            if folder is None:
                folder = make_unique_folder(options.output, time.strftime("%Y%m%d_%H%M%S"))
                print(printable(str(folder)))
            for index, output in enumerate(program.results()):
                path = folder / f"{name}_output_{index}.{options.outfmt.lower()}"
                with files.atomic_file(path, syncs=False) as file:
                    file.writelines(
                        [output.tobytes()] if options.outfmt == "BIN" else _text(output)
                    )
    # Scripts pick their figures from these lines.
    print(f"Inference average time : {np.mean(times):.2f} ms")
    if times[1:]:
        print(f"Inference average time without first time: {np.mean(times[1:]):.2f} ms")
    print("[INFO] These times are the CPU's, and do not predict a card's.")


def _jobs(listed: str, model_name: str) -> list[tuple[str, Sequence[Path]]]:
    """List each run's name and files. It is named after the model, or after a folder's file."""
    paths = [Path(word.strip()) for word in listed.split(",") if word.strip()]
    for path in paths:
        if not path.exists():
            raise ValueError(
                must_be("Each of --input", "a file or a folder that exists", str(path))
            )
    folders = {path: _files_in(path) for path in paths if path.is_dir()}
    if not folders:
        return [(model_name, paths)]
    counts = {str(path): len(found) for path, found in folders.items()}
    if len(set(counts.values())) > 1 or 0 in counts.values():
        raise ValueError(must_be("The numbers of files in --input", "equal, and above 0", counts))
    names = [file.stem for file in next(iter(folders.values()))]
    columns = (folders.get(path) or [path] * len(names) for path in paths)
    return list(zip(names, zip(*columns, strict=True), strict=True))


def _files_in(folder: Path) -> list[Path]:
    """List a folder's files: only the ``.bin`` ones, if it has any."""
    found = sorted(p for p in folder.iterdir() if p.is_file() and not p.name.startswith("."))
    found = [path for path in found if path.suffix.lower() == ".bin"] or found
    if len({path.stem for path in found}) < len(found):
        raise ValueError(f"Files in {show(str(folder))} differ only in their suffix. Rename them.")
    return found


def _choose_shapes(program: AclProgram, options: argparse.Namespace) -> None:
    def shapes(flag: str, text: str) -> dict[str, list[int]]:
        parts = (part.rpartition(":") for part in text.split(";") if part.strip())
        return {name.strip().removesuffix(":0"): _numbers(flag, dims) for name, _, dims in parts}

    if options.dymBatch or options.dymHW:
        flag = "--dymBatch" if options.dymBatch else "--dymHW"
        program.choose_gear(flag, _numbers(flag, options.dymBatch or options.dymHW))
    elif options.dymDims or options.dymShape:
        flag = "--dymDims" if options.dymDims else "--dymShape"
        program.choose_shapes(flag, shapes(flag, options.dymDims or options.dymShape))
    else:
        program.require_fixed_shapes()


def _numbers(flag: str, text: str) -> list[int]:
    words = [word.strip() for word in text.split(",") if word.strip()]
    if not all(re.fullmatch("[0-9]{1,12}", word) for word in words):
        raise ValueError(must_be(flag, "whole numbers with commas between them", text))
    return list(map(int, words))


def _text(output: NDArray[Any]) -> Iterator[bytes]:
    """Yield a line for each run of the last axis, with six significant digits."""
    form = "{:d} " if output.dtype.kind in "biu" else "{:g} "
    for row in output.reshape(-1, output.shape[-1] if output.size and output.ndim else 1):
        yield f"{''.join(map(form.format, row.tolist()))}\n".encode()
