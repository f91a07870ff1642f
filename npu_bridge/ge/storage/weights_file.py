"""A part's weights, as an ``.npz`` file. It has no limit of size, and holds no pickle."""

from __future__ import annotations

import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from numpy.typing import NDArray
from tensorflow.core.framework.tensor_pb2 import TensorProto

from npu_bridge.base import files
from npu_bridge.ge.variables import VariableSlice, slice_of
from npu_bridge.graph.nodes import Nodes


def write_weights(path: Path, values: Iterable[tuple[str, NDArray[Any]]]) -> None:
    """Write each value under its node's name. Strings are the bytes of a ``TensorProto``."""
    with files.atomic_path(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, value in values:
            if value.dtype.kind == "O":
                value = np.frombuffer(tf.make_tensor_proto(value).SerializeToString(), np.uint8)
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as file:
                np.save(file, value, allow_pickle=False)


def read_weights(path: Path, nodes: Nodes) -> Iterator[tuple[VariableSlice, NDArray[Any]]]:
    with np.load(path, allow_pickle=False) as archive:
        for name in archive.files:
            held, value = slice_of(nodes[name]), archive[name]
            if held.dtype.kind == "O":
                yield held, tf.make_ndarray(TensorProto.FromString(value.tobytes()))
            else:
                yield held, value.view(held.dtype)  # NumPy stores bfloat16 as raw bytes.
