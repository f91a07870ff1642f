"""Reads the samples on which ``compare`` runs a converted model."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npu_bridge.acl.core.tensors import TensorSpec
from npu_bridge.acl.runner.inputs import listed_paths, paired_by_name
from npu_bridge.base.messages import show
from npu_bridge.models.arrays import array_for
from npu_bridge.models.model import Port

Sample = list[NDArray[Any]]


def sample_files(ports: Sequence[Port], listed: str) -> Sequence[Sequence[str]]:
    """Give the files of each sample, paired as ``msame`` pairs them."""
    tensors = [TensorSpec(port.name, port.dtype, ()) for port in ports]
    return paired_by_name(listed_paths(listed), tensors)


def read_sample(ports: Sequence[Port], paths: Sequence[str]) -> Sample:
    """Read a ``.npy`` file, or one of raw bytes, for each of `ports`."""
    return [array_for(x, _read(x, Path(path))) for x, path in zip(ports, paths, strict=True)]


def _read(port: Port, path: Path) -> NDArray[Any]:
    if path.suffix.lower() == ".npy":
        try:
            return np.asarray(np.load(path, allow_pickle=False))
        except (ValueError, EOFError) as error:
            raise ValueError(f"{show(str(path))} is no array of numbers: {error}") from None
    shape = [-1 if size is None else size for size in port.shape or ()]
    step, size = abs(math.prod(shape)) * port.dtype.itemsize, path.stat().st_size
    if shape.count(-1) > 1:
        raise ValueError(f"The input {show(port.name)} has open sizes, so give it as a .npy file.")
    if size % step if -1 in shape else size != step:
        raise ValueError(
            f"{show(str(path))} has {size:,} bytes, which the input {show(port.name)} cannot "
            f"take: it is {port.dtype} {shape}."
        )
    return np.fromfile(path, port.dtype).reshape(shape)
