"""The vendor's path to the ways to broadcast a Keras model."""

from npu_bridge.eager.callbacks import (
    NPUBroadcastGlobalVariablesCallback,
    broadcast_keras_model,
    npu_broadcast_scope_wrapper,
)

__all__ = [
    "NPUBroadcastGlobalVariablesCallback",
    "broadcast_keras_model",
    "npu_broadcast_scope_wrapper",
]
