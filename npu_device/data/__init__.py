"""The vendor's path to the transforms of datasets."""

from npu_device.data import dataset_ops

__all__ = ["dataset_ops"]
