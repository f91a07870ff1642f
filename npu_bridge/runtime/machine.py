"""The emulated machine: its chip, how many devices it has, their size, and which one a job uses."""

from __future__ import annotations

import contextlib
import numbers
import re
import sys
from collections.abc import Sequence
from typing import Any

from npu_bridge.base import environment
from npu_bridge.base.messages import must_be, show
from npu_bridge.runtime.chips import ASCEND_910, CHIPS, Chip, chip_named, run_mode_named
from npu_bridge.runtime.device import Device
from npu_bridge.runtime.errors import ConfigurationError, InvalidDeviceError
from npu_bridge.runtime.locking import bookkeeping
from npu_bridge.runtime.memory import DeviceMemory
from npu_bridge.runtime.sizes import parse_bytes
from npu_bridge.runtime.visibility import VISIBLE_VARIABLE, listed_devices

HOST_ID = -1
SOC_VARIABLE = "NPU_BRIDGE_SOC"
RUN_MODE_VARIABLE = "NPU_BRIDGE_RUN_MODE"

_KEYS = ("soc", "run_mode", "device_count", "device_memory")
_DEVICE_VARIABLES = ("ASCEND_DEVICE_ID", "DEVICE_ID")

_settings: dict[str, Any] = {}
#: By logical number.
_devices: dict[int, Device] = {}
#: By physical number.
_memories: dict[int, DeviceMemory] = {}


def configure(
    *,
    device_count: int | None = None,
    device_memory: int | str | None = None,
    soc: str | None = None,
) -> None:
    """Set the number of devices, the memory of each and their chip, before any of them is used.

    `device_memory` is a byte count or text such as ``"512MiB"``. These values win over
    ``NPU_BRIDGE_DEVICE_COUNT``, ``NPU_BRIDGE_DEVICE_MEMORY`` and ``NPU_BRIDGE_SOC``.
    """
    given = {"device_count": device_count, "device_memory": device_memory, "soc": soc}
    wanted = {key: _parse(key, value, key) for key, value in given.items() if value is not None}
    with bookkeeping:
        for key, value in wanted.items():
            if _devices and value != _setting(key):
                raise ConfigurationError(
                    f"{key} cannot change from {_setting(key)} to {value} once a device is in "
                    "use. Call configure() earlier, or npu_bridge.runtime.reset() first."
                )
        _settings.update(wanted)


def reset() -> None:
    """Forget every device and setting, without waiting for work.

    Whoever holds an old device can go on using it, apart from the new ones.
    """
    with bookkeeping:
        _devices.clear()
        _memories.clear()
        _settings.clear()


def device_count() -> int:
    """Return how many devices this process sees."""
    return len(visible_devices())


def physical_device_count() -> int:
    """Return how many devices the machine has, whether this process sees them or not."""
    return _setting("device_count")


def visible_devices() -> Sequence[int]:
    """Return the physical number of each device that this process sees, by its logical number."""
    listed, count = _listed_devices(), physical_device_count()
    if any(number >= count for number in listed):
        rule = (
            f"numbers from 0 to {count - 1}, since the number of devices "
            f"(NPU_BRIDGE_DEVICE_COUNT) is {count}"
        )
        raise ConfigurationError(must_be(VISIBLE_VARIABLE, rule, _spelt(listed)))
    return listed or range(count)


def device_memory() -> int:
    """Return the bytes that each device has."""
    return _setting("device_memory")


def chosen_chip() -> Chip | None:
    """Return the chip that the user has named, which asks for its arithmetic."""
    name = _setting("soc")
    return chip_named(name) if name else None


def chip_of(device: Device | None) -> Chip | None:
    """Return the chosen chip, unless `device` is the host."""
    return None if device and device.id == HOST_ID else chosen_chip()


def soc_name() -> str:
    """Return the chosen chip's name, or that of the one that old scripts were written for."""
    return _setting("soc") or ASCEND_910.name


def shares_memory() -> bool:
    """Return whether the user has asked for a board's run mode, in which there is one memory."""
    if _setting("run_mode") != "device":
        return False
    if not _devices and not ((chip := chosen_chip()) and chip.has_device_mode):
        boards = " or ".join(each.name for each in CHIPS if each.has_device_mode)
        raise ConfigurationError(
            f"The run mode 'device' (--run-mode, {RUN_MODE_VARIABLE}) needs the chip of a board, "
            f"such as {boards} (--soc, {SOC_VARIABLE}). The chip is {soc_name()}."
        )
    return True


def get_device(device_id: int) -> Device:
    """Return the device of this logical number, which is the same object on every call."""
    with bookkeeping:
        device_id = _check_device_id(device_id, "device_id")
        if device_id not in _devices:
            shares_memory()  # It refuses a run mode that the chip lacks.
            # From here on the machine is fixed, whatever becomes of the environment.
            _settings.update({key: _setting(key) for key in _KEYS})
            _settings["listed_devices"] = _listed_devices()
            device = Device(device_id, device_memory())
            device.memory = _memories.setdefault(visible_devices()[device_id], device.memory)
            _devices[device_id] = device
        return _devices[device_id]


def host_device() -> Device:
    """Return the host as a device: it has streams, and room for anything."""
    return Device(HOST_ID, sys.maxsize)


def select_device_id(session_device_id: int | None = None) -> int:
    """Return `session_device_id`, else ``ASCEND_DEVICE_ID``, else ``DEVICE_ID``, else 0."""
    if session_device_id is not None:
        return _check_device_id(session_device_id, "session_device_id")
    for variable in _DEVICE_VARIABLES:
        if text := environment.variable(variable):
            return _check_device_id(_digits_to_int(text), variable)
    return 0


def _check_device_id(value: object, source: str) -> int:
    count = device_count()
    number = _as_int(value)
    if number is None or not 0 <= number < count:
        reason = f"the number of devices (NPU_BRIDGE_DEVICE_COUNT) is {count}"
        if listed := _listed_devices():
            reason = f"the devices of {VISIBLE_VARIABLE}={_spelt(listed)} are numbered from 0"
        rule = f"an integer from 0 to {count - 1}, since {reason}"
        raise InvalidDeviceError(must_be(source, rule, value))
    return number


def _listed_devices() -> tuple[int, ...]:
    return _settings["listed_devices"] if "listed_devices" in _settings else listed_devices()


def _spelt(devices: Sequence[int]) -> str:
    return ",".join(map(str, devices))


def _setting(key: str) -> Any:
    if (value := _settings.get(key)) is not None:
        return value
    variable = f"NPU_BRIDGE_{key.upper()}"
    text = environment.variable(variable)
    if text:
        return _parse(key, text, variable)
    if key == "device_memory":
        return (chosen_chip() or ASCEND_910).memory
    return 8 if key == "device_count" else ""


def _parse(key: str, value: object, source: str) -> int | str:
    if key == "soc":
        return chip_named(value, source).name
    if key == "run_mode":
        return run_mode_named(value, source)
    is_size = key == "device_memory"
    number = _as_int(value)
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            number = parse_bytes(value) if is_size else int(value)
    if number is None or number < 1:
        rule = "a positive byte count or a size such as '512MiB'" if is_size else "an integer >= 1"
        raise ConfigurationError(f"{source} must be {rule}. Received: {show(value)}")
    return number


def _digits_to_int(text: str) -> int | str:
    return int(text) if re.fullmatch(r"[0-9]{1,9}", text) else text


def _as_int(value: object) -> int | None:
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return int(value)
    return None
