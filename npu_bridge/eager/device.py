"""Opens the device for an eager script, and makes it the one on which functions run."""

from __future__ import annotations

import atexit
import contextlib
import dataclasses
import threading

import tensorflow.compat.v2 as tf

from npu_bridge import engine, runtime
from npu_bridge.compat import dataset_loops, function_calls
from npu_bridge.compat.patches import When, patch
from npu_bridge.distributed import ranks
from npu_bridge.eager import options as global_options
from npu_bridge.eager.loops import LoopWatcher
from npu_bridge.engine.functions import FunctionSessions
from npu_bridge.engine.opening import is_being_checked
from npu_bridge.engine.passes.precision import policy_for


class NpuDeviceHandle:
    """The process's one open device."""

    def __init__(self, device_id: int) -> None:
        self.device_id = device_id
        self.options = dataclasses.replace(global_options.freeze(), session_device_id=device_id)
        # So a bad file is refused before any function.
        self._policy = policy_for(self.options, runtime.chosen_chip())
        self.workers_num, self.worker_id = ranks.get_rank_size(), ranks.get_rank_id()
        self.is_default = False
        self.sessions = FunctionSessions(self.options, LoopWatcher)
        # Results must not depend on the host. Once TensorFlow has started, that is settled.
        with contextlib.suppress(RuntimeError):
            tf.config.set_visible_devices([], "GPU")

    def as_default(self) -> NpuDeviceHandle:
        """Run every ``tf.function`` on this device from now on."""
        self.is_default = True
        _intercept_functions()
        if self._policy or self.options.is_observed or is_being_checked():
            _bring_dataset_loops_to_the_device()
        return self

    def name(self) -> str:
        return f"/job:localhost/replica:0/task:0/device:NPU:{self.device_id}"

    def scope(self) -> contextlib.AbstractContextManager[None]:
        """Give a context for ops on this device, which are computed by the CPU."""
        return tf.device("/device:CPU:0")

    def is_cluster_worker(self) -> bool:
        return self.workers_num > 1


_opened: list[NpuDeviceHandle] = []
_opening = threading.Lock()


def open(device_id: int | None = None) -> NpuDeviceHandle:
    """Start a device with the global options. The default is that of ``ASCEND_DEVICE_ID``.

    Raises:
        RuntimeError: The process has opened another device.
    """
    chosen = runtime.select_device_id(device_id)
    with _opening:
        if not _opened:
            _opened.append(NpuDeviceHandle(chosen))
            atexit.register(close)
    if _opened[0].device_id != chosen:
        raise RuntimeError(
            f"A process can open one device, and this one has opened {_opened[0].device_id}. "
            f"Received: device_id={chosen}"
        )
    return _opened[0]


def global_npu_ctx() -> NpuDeviceHandle | None:
    """Give the default device, or None before `NpuDeviceHandle.as_default`."""
    return next((handle for handle in _opened if handle.is_default), None)


def close() -> None:
    """Write the profile, and give back the device's memory. It runs at exit."""
    for handle in _opened:
        handle.sessions.shared.close()


@patch(When.ASKED, "`tf.function`, by `npu_device`'s `as_default`", "Runs on the device")
def _intercept_functions() -> None:
    engine.record_gradients()
    function_calls.intercept(_opened[0].sessions.open_runner)


@patch(
    When.ASKED,
    "`for` over a dataset in a `tf.function`, with a precision mode, a dump, a profile or `check`",
    "Loops over an iterator, so that its body runs on the device",
)
def _bring_dataset_loops_to_the_device() -> None:
    dataset_loops.loop_over_iterators()
