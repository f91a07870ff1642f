"""Arguments that several commands take.

The runtime is imported only for a chip or a run mode, since it is a third of a launch's time.
"""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable

from npu_bridge.base import environment
from npu_bridge.base.messages import show
from npu_bridge.launch import dialect
from npu_bridge.launch.ranks import MAX_RANKS


def integer(least: int, most: int | None = None) -> Callable[[str], int]:
    """Return an argparse type for a whole number within these bounds."""

    def parse(text: str) -> int:
        if re.fullmatch("[0-9]{1,9}", text) and least <= int(text) <= (most or int(text)):
            return int(text)
        rule = f"from {least} to {most}" if most else f">= {least}"
        raise argparse.ArgumentTypeError(f"must be an integer {rule}. Received: {show(text)}")

    return parse


def add_dialect(parser: argparse.ArgumentParser) -> None:
    purpose = "the TensorFlow that the script is for (default: 2 if it imports npu_device, else 1)"
    parser.add_argument("--tensorflow", choices=("1", "2"), help=purpose)


def export_dialect(parser: argparse.ArgumentParser, flag: str | None) -> None:
    """Pass ``--tensorflow`` on to every Python of the job, or else check the variable."""
    if flag:
        environment.export(**{dialect.VARIABLE: flag})
    try:
        dialect.requested()
    except ValueError as error:
        parser.error(str(error))


def add_soc(parser: argparse.ArgumentParser) -> None:
    purpose = "the chip whose arithmetic and memory to emulate, such as Ascend910B4"
    parser.add_argument("--soc", metavar="CHIP", help=purpose)


def export_soc(parser: argparse.ArgumentParser, flag: str | None) -> None:
    """Pass ``--soc`` on to every process of the job, or else check the variable."""
    if flag is None and not environment.variable("NPU_BRIDGE_SOC"):
        return
    from npu_bridge.runtime import chips, machine

    try:
        if flag is not None:
            environment.export(**{machine.SOC_VARIABLE: chips.chip_named(flag, "--soc").name})
        machine.chosen_chip()
    except ValueError as error:
        parser.error(str(error))


def add_run_mode(parser: argparse.ArgumentParser) -> None:
    purpose = "'device' runs AscendCL as on a board, with one memory (default: 'host')"
    parser.add_argument("--run-mode", metavar="MODE", help=purpose)


def export_run_mode(parser: argparse.ArgumentParser, flag: str | None) -> None:
    """Pass ``--run-mode`` on to every process of the job, and check that the chip has that mode."""
    if flag is None and not environment.variable("NPU_BRIDGE_RUN_MODE"):
        return
    from npu_bridge.runtime import chips, machine

    try:
        if flag is not None:
            mode = chips.run_mode_named(flag, "--run-mode")
            environment.export(**{machine.RUN_MODE_VARIABLE: mode})
        machine.shares_memory()
    except ValueError as error:
        parser.error(str(error))


def add_ranks(parser: argparse.ArgumentParser) -> None:
    purpose = "start the script once for each of N devices"
    parser.add_argument("-n", "--ranks", type=integer(1, MAX_RANKS), metavar="N", help=purpose)
