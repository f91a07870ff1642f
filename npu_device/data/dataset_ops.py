"""The vendor's transforms of datasets. Importing them opens the device."""

from npu_bridge.eager import device
from npu_bridge.eager.datasets import map, map_and_batch

__all__ = ["map", "map_and_batch"]

device.open()
