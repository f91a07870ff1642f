"""The ``npu-bridge`` command.

A subcommand is a line in `_COMMANDS` and a module of that name here, with
``main(arguments) -> exit code``. Only the chosen one is imported.
"""

from __future__ import annotations

import atexit
import gc
import importlib
import sys
from collections.abc import Sequence

import npu_bridge

_COMMANDS = {
    "run": "run a Python or shell script written for an Ascend NPU",
    "convert": "port a TensorFlow 1 script or project to the Ascend adapter",
    "check": "run a job with its loops cut short, and report what to fix for a card",
    "compare": "name the ops that make two dumps differ, or a converted model inaccurate",
    "atc": "convert a frozen graph or an ONNX model to an .om",
    "msame": "run an .om model on files of input",
    "ais_bench": "run an .om model on batches of files, and summarize its times",
    "npu-smi": "list the emulated devices, as the vendor's tool lists cards",
    "toolkit": "write a folder like the vendor's toolkit, to build C and C++ programs with",
    "profile": "summarize a profile",
    "shard": "shard a model over several devices",
    "info": "show versions, devices and the AdamW variant in use",
}


def main(arguments: Sequence[str] | None = None) -> int:
    import argparse  # Not at the top: every launched interpreter imports this package.

    parser = argparse.ArgumentParser(prog="npu-bridge", description="An emulated Ascend NPU.")
    parser.add_argument("--version", action="version", version=npu_bridge.__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        commands.add_parser(name, help=summary)
    if arguments is None:
        arguments = sys.argv[1:]
        # A command closes its files, so Python need not search TensorFlow's objects as it exits.
        atexit.register(gc.freeze)
    command = parser.parse_args(arguments[:1]).command
    module = importlib.import_module(f"{__name__}.{command.replace('-', '_')}")
    return module.main(list(arguments[1:]))
