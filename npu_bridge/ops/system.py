"""The ops with which scripts start and stop the device. The emulated one starts on first use."""

from __future__ import annotations

import tensorflow.compat.v1 as tf


def initialize_system(name: str | None = None) -> tf.Operation:
    return tf.no_op(name or "NPUInit")


def shutdown_system(name: str | None = None) -> tf.Operation:
    return tf.no_op(name or "NPUShutdown")
