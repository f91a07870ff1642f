"""The emulated runtime: devices, contexts, streams, events and counted device memory.

It does not import TensorFlow.
"""

from npu_bridge.runtime import forks as forks  # It must see every fork.
from npu_bridge.runtime.chips import Chip, Overflow, chip_named
from npu_bridge.runtime.device import Context, Device, use_stream
from npu_bridge.runtime.errors import (
    ConfigurationError,
    DeviceError,
    EventTimeError,
    InvalidDeviceError,
    InvalidHandleError,
    OutOfMemoryError,
    StreamLimitError,
    StreamWorkError,
    WaitTimeoutError,
)
from npu_bridge.runtime.machine import (
    HOST_ID,
    chip_of,
    chosen_chip,
    configure,
    device_count,
    device_memory,
    get_device,
    host_device,
    physical_device_count,
    reset,
    select_device_id,
    soc_name,
    visible_devices,
)
from npu_bridge.runtime.memory import DeviceMemory, Reservation
from npu_bridge.runtime.overflow import overflow_gives_inf, overflow_of, set_overflow_gives_inf
from npu_bridge.runtime.sizes import format_bytes, parse_bytes
from npu_bridge.runtime.stream import Event, Stream

__all__ = [
    "HOST_ID",
    "Chip",
    "ConfigurationError",
    "Context",
    "Device",
    "DeviceError",
    "DeviceMemory",
    "Event",
    "EventTimeError",
    "InvalidDeviceError",
    "InvalidHandleError",
    "OutOfMemoryError",
    "Overflow",
    "Reservation",
    "Stream",
    "StreamLimitError",
    "StreamWorkError",
    "WaitTimeoutError",
    "chip_named",
    "chip_of",
    "chosen_chip",
    "configure",
    "device_count",
    "device_memory",
    "format_bytes",
    "get_device",
    "host_device",
    "overflow_gives_inf",
    "overflow_of",
    "parse_bytes",
    "physical_device_count",
    "reset",
    "select_device_id",
    "set_overflow_gives_inf",
    "soc_name",
    "use_stream",
    "visible_devices",
]
