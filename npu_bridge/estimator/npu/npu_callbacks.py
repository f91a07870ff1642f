"""The vendor's path to Keras's callback."""

from npu_bridge.training.keras.broadcast import NPUBroadcastGlobalVariablesCallback

__all__ = ["NPUBroadcastGlobalVariablesCallback"]
