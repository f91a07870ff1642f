"""The vendor's path to the device's dropout, which importing this gives to Keras's layers."""

from npu_bridge.training.keras.dropout import dropout_call, install

__all__ = ["dropout_call"]

install()
