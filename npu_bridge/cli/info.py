"""``npu-bridge info``: versions, devices and the AdamW variant in use."""

from __future__ import annotations

import argparse
import platform
import sys
from collections.abc import Iterator
from importlib import metadata

import npu_bridge
from npu_bridge import runtime
from npu_bridge.cli.arguments import add_soc, export_soc
from npu_bridge.compat import quiet
from npu_bridge.graph import card_ops

_DISTRIBUTIONS = ("tensorflow", "tf-keras", "tensorflow-estimator", "tf-slim", "numpy")


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="npu-bridge info", description="Show versions, devices and the AdamW variant in use."
    )
    add_soc(parser)
    export_soc(parser, parser.parse_args(arguments).soc)
    try:
        for label, value in _facts():
            print(f"{label:22}{value}", flush=True)
    except (runtime.DeviceError, ImportError, ValueError) as error:
        print(f"npu-bridge info: {error}", file=sys.stderr)
        return 1
    return 0


def _facts() -> Iterator[tuple[str, str]]:
    yield "npu_bridge", npu_bridge.__version__
    yield "Python", f"{platform.python_version()} ({sys.executable})"
    for name in _DISTRIBUTIONS:
        yield name, _version(name)
    device = runtime.get_device(runtime.select_device_id())
    memory = runtime.format_bytes(device.memory.capacity)
    yield from _chip_facts()
    yield "Devices", f"{runtime.device_count()} emulated, with {memory} each"
    yield "Visible devices", ", ".join(map(str, runtime.visible_devices()))
    yield "Selected device", str(device.id)
    yield "AdamW", _adamw_variant()


def _chip_facts() -> Iterator[tuple[str, str]]:
    if (chip := runtime.chosen_chip()) is None:
        yield "Chip", f"{runtime.soc_name()}, in float32 since none is named"
        return
    yield "Chip", f"{chip.name} ({chip.family})"
    yield "Op table", f"{len(card_ops.table(chip))} ops, {card_ops.origin(chip)}"


def _version(distribution: str) -> str:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return "not installed"


def _adamw_variant() -> str:
    quiet.import_tensorflow()
    from npu_bridge.ops import native

    if not native.available():
        return f"standard TensorFlow ops, because {native.unavailable_reason()}"
    return f"{native.variant()} (this CPU runs {', '.join(native.variants())})"
