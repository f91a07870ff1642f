"""Turns a graph and options into plans that run on an emulated device.

The user's graph is never changed: a `DeviceSession` runs a rewritten copy of it.
"""

from __future__ import annotations

import tensorflow.compat.v1 as tf

from npu_bridge.compat import gradient_records
from npu_bridge.compat.patches import When, patch
from npu_bridge.engine.backend import adapter
from npu_bridge.engine.loop import LOOP_OP_NAME, StepLimit, make_loop_op
from npu_bridge.engine.observers import watch_for_skips
from npu_bridge.engine.opening import open_session, opening_with
from npu_bridge.engine.session import DeviceSession, open_sessions
from npu_bridge.engine.session_config import npu_config_proto
from npu_bridge.graph import tags
from npu_bridge.ops.layers.activations import CARD_OP_TAG, INSIDE

__all__ = [
    "LOOP_OP_NAME",
    "DeviceSession",
    "StepLimit",
    "device_session",
    "install",
    "make_loop_op",
    "open_session",
    "open_sessions",
    "opening_with",
    "record_gradients",
    "use_device_by_default",
    "watch_for_skips",
]

_device_is_default = False


@patch(
    When.DEVICE,
    "`Session`, `SessionManager.prepare_session`",
    "Run a session that has an `NpuOptimizer` on the device",
)
def install() -> None:
    """From now on, run each ``tf.Session`` that has an ``NpuOptimizer`` on the device."""
    record_gradients()
    adapter.intercept_sessions(open_session, _configure)


def record_gradients() -> None:
    """Tag each gradient that is made from now on with its forward op."""
    inherited = {tags.KEEP_DTYPE_TAG: "yes", tags.HOST_TAG: "yes", CARD_OP_TAG: INSIDE}
    gradient_records.INHERITED.update((key, text.encode()) for key, text in inherited.items())
    gradient_records.install()


def use_device_by_default(enabled: bool = True) -> None:
    """Give every later session an ``NpuOptimizer``, by editing its config in place."""
    global _device_is_default
    _device_is_default = enabled


def device_session(session: tf.Session) -> DeviceSession | None:
    """Give the engine's side of `session`, or None if it runs on the host."""
    found = adapter.delegate_of(session)
    return found if isinstance(found, DeviceSession) else None


def _configure(config: object) -> object:
    is_valid = config is None or isinstance(config, tf.ConfigProto)  # Else TensorFlow objects.
    return npu_config_proto(config) if _device_is_default and is_valid else config
