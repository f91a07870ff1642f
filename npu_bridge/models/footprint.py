"""The work memory and the weight memory that a card's compiler would plan for a model.

Its matrix unit takes blocks of 16, so the channels of images and both sides of a weight matrix are
padded to that. Each op has a buffer of its own, which is free again after its last reader.
"""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge.graph import facts
from npu_bridge.graph.traversal import reachable
from npu_bridge.models.converted import gear_shapes, sized_tensors
from npu_bridge.models.model import StoredModel

_BLOCK, _ALIGNMENT = 16, 512
_HOLDS_WEIGHT = facts.Ops("Const ReadVariableOp Variable")
_STARTS_DATA = facts.PLACEHOLDERS | facts.RANDOM


class Footprint(NamedTuple):
    work: int
    weights: int


def footprint(model: StoredModel) -> Footprint:
    """Estimate the memory for the largest gear. A tensor whose size stays open counts as 0."""
    inputs = max(gear_shapes(model), key=lambda dims: sum(abs(math.prod(d)) for d in dims))
    tensors = sized_tensors(model, inputs)
    results = [tensors[port.tensor] for port in model.outputs]
    needed = reachable((y.op for y in results), lambda op: (x.op for x in op.inputs))
    ops = [op for op in results[0].graph.get_operations() if op in needed]
    is_half = model.recipe.precision_mode not in (None, "force_fp32", "must_keep_origin_dtype")
    has_images = any(op.type in facts.CONVOLUTIONS for op in ops)

    def size(tensor: tf.Tensor, padded_axes: int) -> int:
        if not tensor.shape.is_fully_defined() or not tensor.dtype.is_numpy_compatible:
            return 0
        dims = tensor.shape.as_list()
        for axis in range(max(len(dims) - padded_axes, 0), len(dims)):
            dims[axis] = _rounded_up(dims[axis], _BLOCK)
        width = 2 if is_half and tensor.dtype == tf.float32 else tensor.dtype.size
        return _rounded_up(math.prod(dims) * width, _ALIGNMENT)

    weights, buffers = 0, dict[str, list[int]]()  # The size, and the first and last moment.
    for moment, op in enumerate(ops):
        read = [buffers[tensor.name] for tensor in op.inputs if tensor.name in buffers]
        for buffer in read:
            buffer[2] = moment
        if op.type in _HOLDS_WEIGHT:
            weights += size(op.outputs[0], 2 if _is_matrix(op.outputs[0]) else 0)
        elif op.type in facts.PASSES_ON:
            buffers |= {tensor.name: read[0] for tensor in op.outputs if read}
        elif read or op.type in _STARTS_DATA:
            for tensor in op.outputs:
                is_image = has_images and tensor.shape.rank == 4
                buffers[tensor.name] = [size(tensor, int(is_image)), moment, moment]
    changes = [0] * (len(ops) + 1)
    for nbytes, first, last in {id(buffer): buffer for buffer in buffers.values()}.values():
        changes[first] += nbytes
        changes[last + 1] -= nbytes
    counts = [max(math.prod(dims), 0) for dims in inputs]
    counts += (tensor.shape.num_elements() or 0 for tensor in results)
    ports = zip((*model.inputs, *model.outputs), counts, strict=True)
    held = sum(_rounded_up(count * port.dtype.itemsize, _ALIGNMENT) for port, count in ports)
    return Footprint(held + max(itertools.accumulate(changes)), weights)


def _is_matrix(weight: tf.Tensor) -> bool:
    return any(
        op.type in facts.CUBE or (op.type in facts.PASSES_ON and _is_matrix(op.outputs[0]))
        for op in weight.consumers()
        if weight.dtype.is_floating and op.type not in facts.CONTROL_FLOW
    )


def _rounded_up(number: int, step: int) -> int:
    return number + -number % step
