"""What the runtime raises. Each class is one cause, so that a caller can map it to a status."""

from __future__ import annotations

from npu_bridge.runtime.sizes import format_bytes


class DeviceError(RuntimeError):
    """The base of the runtime's errors."""


class ConfigurationError(DeviceError, ValueError):
    """The number or size of the devices is invalid, or is set too late."""


class InvalidDeviceError(DeviceError, ValueError):
    """There is no such device."""


class InvalidHandleError(DeviceError):
    """A context or stream is destroyed, or may not be used in this way."""


class StreamLimitError(DeviceError):
    """The device has no stream left."""


class StreamWorkError(DeviceError):
    """Work launched on a stream did not finish. What it raised is the `__cause__`."""


class WaitTimeoutError(DeviceError, TimeoutError):
    """A wait for a stream or an event ran out of time. The work goes on."""


class EventTimeError(DeviceError):
    """An event has no time: it was not recorded, or its stream has not reached it."""


class OutOfMemoryError(DeviceError):
    """A request does not fit in the device's free memory. Sizes are in bytes."""

    def __init__(self, device_id: int, label: str, requested: int, used: int, capacity: int):
        super().__init__(device_id, label, requested, used, capacity)
        self.device_id = device_id
        self.label = label
        self.requested = requested
        self.used = used
        self.capacity = capacity

    def __str__(self) -> str:
        return (
            f"NPU {self.device_id} is out of memory: {format_bytes(self.requested)} requested for "
            f"{self.label}, but {format_bytes(self.capacity - self.used)} of "
            f"{format_bytes(self.capacity)} is free ({format_bytes(self.used)} in use)."
        )
