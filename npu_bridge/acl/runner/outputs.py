"""Splits a batch's outputs into those of its samples, and writes them."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npu_bridge.base import files


def split(output: NDArray[Any], parts: int, axis: int) -> list[NDArray[Any]]:
    """Cut an output into equal views, one for each sample of the batch."""
    if parts == 1:
        return [output]
    if axis >= output.ndim or output.shape[axis] % parts:
        raise ValueError(
            f"A batch has {parts} files, and an output of the shape {list(output.shape)} cannot "
            f"be split among them along the axis {axis}. Give --output_batchsize_axis, or files "
            "that each hold a whole batch."
        )
    return np.split(output, parts, axis)


def write(path: str, output: NDArray[Any], floats: str, *, ends_vector: bool = True) -> None:
    """Write a ``.bin``, a ``.npy`` or a ``.txt``, whose floats have the format `floats`.

    Text has a line for each run of the last axis. Unless it `ends_vector`, an output of one
    axis has no newline.
    """
    suffix = os.path.splitext(path)[1]
    with files.atomic_file(path, syncs=False) as file:
        if suffix == ".bin":
            file.write(output.ravel().view(np.uint8).data)
        elif suffix == ".npy":  # NumPy cannot read bfloat16 back.
            np.save(file, output.astype(np.float32) if output.dtype.kind == "V" else output)
        else:
            rows = output.reshape(-1, output.shape[-1] if output.size and output.ndim else 1)
            line = f"{{:{'d' if output.dtype.kind in 'biu' else floats}}} " * rows.shape[1]
            line += "\n" if ends_vector or output.ndim != 1 else ""
            file.writelines(line.format(*row.tolist()).encode() for row in rows)
