"""The vendor's path to the optimizers."""

from npu_device.train import optimizer

__all__ = ["optimizer"]
