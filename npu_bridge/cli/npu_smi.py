"""``npu-smi``: lists the emulated devices, in the layout that scripts for a card read."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator

import npu_bridge
from npu_bridge import runtime

_WIDTHS = 19, 17, 54
#: What the vendor's tool shows for a value that it cannot measure.
_UNMEASURED = "NA"
_NOTE = "These devices are emulated on the CPU by npu_bridge. Each process has its own, all free."


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="npu-smi",
        description="List the emulated devices.",
        epilog="The vendor's other commands read or set real hardware, and are not emulated.",
    )
    version = f"npu-smi version: {npu_bridge.__version__} (emulated by npu_bridge)"
    parser.add_argument("-v", action="version", version=version)
    parser.add_argument("command", choices=["info"])
    forms = parser.add_mutually_exclusive_group()
    for flag, form, summary in (("-l", _cards, "the cards' ids"), ("-m", _chips, "their chips")):
        forms.add_argument(
            flag, dest="form", action="store_const", const=form, help=f"list {summary}"
        )
    options, others = parser.parse_known_args(arguments)
    if others:
        parser.error(f"{' '.join(others)} is not emulated. There are: info, info -l, info -m, -v")
    try:
        # At one go: a reader such as `head` may be gone before a second write.
        sys.stdout.write("".join(f"{line}\n" for line in (options.form or _table)()))
    except runtime.ConfigurationError as error:
        print(f"npu-smi: {error}", file=sys.stderr)
        return 1
    return 0


def _table() -> Iterator[str]:
    """Yield the table. Scripts take the chip's name from the third word of the seventh line."""
    width = sum(_WIDTHS) + len(_WIDTHS) - 1
    megabytes = runtime.device_memory() // 2**20
    yield f"+{'-' * width}+"
    yield "|" + f" {'npu-smi (emulated)':37}Version: {npu_bridge.__version__}".ljust(width) + "|"
    yield _rule("-")
    yield _row("NPU", "Name", "Health", f"{'Power(W)':13}{'Temp(C)':18}Hugepages-Usage(page)")
    yield _row("Chip", "Device", "Bus-Id", f"{'AICore(%)':13}Memory-Usage(MB)")
    yield _rule("=")
    for device in range(runtime.physical_device_count()):
        yield _row(device, _chip_name(), "OK", f"{_UNMEASURED:13}{_UNMEASURED:18}0    / 0")
        yield _row(0, device, _UNMEASURED, f"{_UNMEASURED:13}0    / {megabytes}")
        yield _rule("=")
    yield _NOTE


def _rule(stroke: str) -> str:
    return "+" + "".join(f"{stroke * width}+" for width in _WIDTHS)


def _row(first: object, second: object, *others: str) -> str:
    cells = zip((f"{first!s:8}{second}", *others), _WIDTHS, strict=True)
    return "|" + "".join(f" {text:{width - 2}} |" for text, width in cells)


def _cards() -> Iterator[str]:
    count = runtime.physical_device_count()
    yield f"\t{'Total Count':31}: {count}"
    for device in range(count):
        yield from ("", f"\t{'NPU ID':31}: {device}", f"\t{'Chip Count':31}: 1")
    yield from ("", _NOTE)


def _chips() -> Iterator[str]:
    yield f"\t{'NPU ID':31}{'Chip ID':31}{'Chip Logic ID':31}Chip Name"
    for device in range(runtime.physical_device_count()):
        yield f"\t{device:<31}{0:<31}{device:<31}Ascend {_chip_name()}"
    yield _NOTE


def _chip_name() -> str:
    """Return the name to which a script prefixes ``Ascend`` to get its ``--soc_version``."""
    return runtime.soc_name().removeprefix("Ascend")
