"""Builds the TensorFlow ops that a card's operator stands for, by the op table."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.acl.core.tensors import FORMATS, TensorSpec
from npu_bridge.acl.status import AclError, Status
from npu_bridge.base.messages import brief, show, suggestion
from npu_bridge.compat.tf1.internals import registered_op
from npu_bridge.graph import card_ops, facts
from npu_bridge.models.model import Port, StoredModel
from npu_bridge.ops.layers import activations

Attrs = dict[str, Any]

#: TensorFlow's names for the card's attributes, where they differ.
_SPELLINGS = {
    "transpose_x1": ["transpose_a"],
    "transpose_x2": ["transpose_b"],
    "adj_x1": ["adj_x"],
    "adj_x2": ["adj_y"],
    "axes": ["reduction_indices", "axis"],
    "axis": ["reduction_indices", "dimension"],
    "concat_dim": ["axis"],
    "negative_slope": ["alpha"],
    "offsets": ["begin"],
    "shape": ["dims"],
}
#: These only repeat what the descriptions say, or tune a card's kernel.
_IGNORED = {"N", "dst_type", "dtype", "offset_x", "groups", "impl_mode", "truncate"}
_WITHOUT_KERNEL = ("Conv2DBackpropFilterV2", "Conv2DBackpropInputV2")
_OUTPUT_TYPES = ("DstT", "out_type", "output_type", "dtype")


def build(
    op_type: str,
    inputs: Sequence[TensorSpec],
    attrs: Mapping[str, Any],
    outputs: Sequence[TensorSpec],
) -> StoredModel:
    """Build a model of one operator. As on a card, float16 is computed in float32 and rounded."""
    named = card_ops.families_named(op_type)
    families = [family for family in named if family in _SPECIAL or family in _tensorflows()]
    if not families:
        hint = suggestion(op_type, (n for row in card_ops.TABLE.values() for n in row.names))
        if named or op_type in card_ops.CARD_ONLY:
            hint = " A card has it, but TensorFlow has no such op."
        raise AclError(Status.OP_NOT_FOUND, f"There is no operator {show(op_type)} here.{hint}")
    with tf.Graph().as_default() as graph:
        fed = [tf.placeholder(tensor.dtype, tensor.dims) for tensor in inputs]
        wide = [tf.cast(x, tf.float32) if x.dtype == tf.float16 else x for x in fed]
        family = families[0]
        special = _SPECIAL.get(op_type) or _SPECIAL.get(family)
        try:
            if special:
                results = [special(wide, dict(attrs), inputs)]
            else:
                results = _generic(family, wide, dict(attrs), outputs)
        except AclError:
            raise
        except (TypeError, ValueError, KeyError, IndexError) as error:
            message = f"{op_type} cannot take these inputs and attributes: {brief(error)}"
            raise AclError(Status.OP_INPUT_NOT_MATCH, message) from None
    if len(outputs) > len(results):
        message = f"{op_type} has {len(results)} outputs, and {len(outputs)} are described."
        raise AclError(Status.OP_OUTPUT_NOT_MATCH, message)

    def ports(tensors: Sequence[tf.Tensor], described: Sequence[TensorSpec]) -> tuple[Port, ...]:
        pairs = zip(tensors, described, strict=False)
        return tuple(Port(x.name, x.name, tensor.dtype, tensor.dims) for x, tensor in pairs)

    return StoredModel(op_type, graph, ports(fed, inputs), ports(results, outputs))


def _generic(
    family: str, inputs: list[tf.Tensor], attrs: Attrs, outputs: Sequence[TensorSpec]
) -> list[tf.Tensor]:
    """Build the newest version of the op that takes what is given."""
    if family in facts.STATEFUL or family in facts.CONTROL_FLOW:
        message = f"{family} changes a variable or steers a graph, and cannot run by itself."
        raise AclError(Status.FEATURE_UNSUPPORTED, message)
    failure: Exception | None = None
    for definition in _versions()[family]:
        try:
            arguments = _arguments(definition, inputs, attrs, outputs)
            return list(tf.nest.flatten(getattr(tf.raw_ops, definition.name)(**arguments)))
        except (TypeError, ValueError) as error:
            failure = error
    assert failure is not None
    raise failure


@functools.cache
def _tensorflows() -> frozenset[str]:
    return frozenset(map(facts.family, dir(tf.raw_ops)))


@functools.cache
def _versions() -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    for name in sorted(dir(tf.raw_ops), reverse=True):
        definition = registered_op(name) if card_ops.of(name) else None
        if definition and not definition.deprecation.version and name not in _WITHOUT_KERNEL:
            found.setdefault(facts.family(name), []).append(definition)
    return found


def _arguments(
    definition: Any, inputs: list[tf.Tensor], attrs: Attrs, outputs: Sequence[TensorSpec]
) -> Attrs:
    """Map the card's inputs and attributes to TensorFlow's arguments: an axis may be either."""
    names = [argument.name for argument in definition.input_arg]
    known = {*names, *(attr.name for attr in definition.attr)}
    arguments: Attrs = {}
    for name, value in attrs.items():
        if spelt := next((n for n in (name, *_SPELLINGS.get(name, ())) if n in known), None):
            arguments[spelt] = value
        elif name not in _IGNORED:
            message = f"{definition.name} has no attribute {show(name)}.{suggestion(name, known)}"
            raise AclError(Status.OP_ATTR_NOT_MATCH, message)
    remaining = [argument for argument in definition.input_arg if argument.name not in arguments]
    left = list(inputs)
    for position, argument in enumerate(remaining):
        count = len(left) - (len(remaining) - position - 1) if argument.number_attr else 1
        if not 0 < count <= len(left):
            raise ValueError(f"it takes the inputs {[each.name for each in remaining]}")
        arguments[argument.name] = left[:count] if argument.number_attr else left[0]
        del left[:count]
    if left:
        raise ValueError(f"it takes only the inputs {[each.name for each in remaining]}")

    arguments.pop("N", None)
    for name in known.intersection(_OUTPUT_TYPES) if outputs else ():
        dtype = outputs[0].dtype
        arguments[name] = tf.as_dtype(np.float32 if dtype == np.float16 else dtype)
    parameters = inspect.signature(getattr(tf.raw_ops, definition.name)).parameters
    # Python's wrappers call some arguments otherwise, such as an axis, but keep the inputs' order.
    renamed = dict(zip(names, parameters, strict=False))
    return {renamed.get(name, name): value for name, value in arguments.items()}


def _plus_bias(product: tf.Tensor, inputs: list[tf.Tensor], shape: list[int]) -> tf.Tensor:
    return product + tf.reshape(inputs[2], shape) if inputs[2:] else product


def _product(inputs: list[tf.Tensor], attrs: Attrs, described: Sequence[TensorSpec]) -> tf.Tensor:
    flips = [attrs.get(f"transpose_x{i}") or attrs.get(f"adj_x{i}", False) for i in (1, 2)]
    wide = [tf.cast(x, tf.int32) if x.dtype == tf.int8 else x for x in inputs]
    return _plus_bias(tf.matmul(wide[0], wide[1], *flips), wide, [-1])


def _gemm(inputs: list[tf.Tensor], attrs: Attrs, described: Sequence[TensorSpec]) -> tf.Tensor:
    a, b, c, alpha, beta = (tf.cast(x, inputs[2].dtype) for x in inputs)
    flips = (attrs.get(f"transpose_{side}", False) for side in "ab")
    # With a beta of 0, what the output held does not count, even if it is NaN.
    return alpha * tf.matmul(a, b, *flips) + tf.where_v2(tf.equal(beta, 0), beta, beta * c)


def _convolution(
    inputs: list[tf.Tensor], attrs: Attrs, described: Sequence[TensorSpec]
) -> tf.Tensor:
    layout = "NCHW" if described[0].format == FORMATS["NCHW"] else "NHWC"
    order = {FORMATS["NCHW"]: [2, 3, 1, 0], FORMATS["NHWC"]: [1, 2, 3, 0]}
    kernel = tf.transpose(inputs[1], order.get(described[1].format, [0, 1, 2, 3]))
    top, bottom, left, right = attrs.get("pads", [0] * 4)
    margins = {"N": [0, 0], "C": [0, 0], "H": [top, bottom], "W": [left, right]}
    padding = attrs.get("padding") or [margins[axis] for axis in layout]
    settings = {"data_format": layout, "dilations": attrs.get("dilations", 1)}
    result = tf.nn.conv2d(inputs[0], kernel, attrs["strides"], padding, **settings)
    return _plus_bias(result, inputs, [-1, 1, 1] if layout == "NCHW" else [-1])


def _softmax(function: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    def along_axis(inputs: list[tf.Tensor], attrs: Attrs, described: object) -> tf.Tensor:
        (x,), (axis,) = inputs, attrs.get("axes", [-1])
        return function(x, axis)

    return along_axis


def _gradient(function: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    return lambda inputs, *_: tf.gradients(function(inputs[1]), inputs[1], inputs[0])[0]


#: By the card's name, or by the family.
_SPECIAL: dict[str, Callable[[list[tf.Tensor], Attrs, Sequence[TensorSpec]], tf.Tensor]] = {
    "MatMul": _product,
    "BatchMatMul": _product,
    "GEMM": _gemm,
    "FullyConnection": lambda inputs, attrs, _: _product(
        [tf.layers.flatten(inputs[0]), *inputs[1:]],
        {"transpose_x2": not attrs.get("transpose")},
        (),
    ),
    "Conv2D": _convolution,
    "Softmax": _softmax(tf.nn.softmax),
    "LogSoftmax": _softmax(tf.nn.log_softmax),
    "Adds": lambda inputs, attrs, _: inputs[0] + tf.cast(attrs["value"], inputs[0].dtype),
    "Muls": lambda inputs, attrs, _: inputs[0] * tf.cast(attrs["value"], inputs[0].dtype),
    "Gelu": lambda inputs, *_: activations.gelu(*inputs),
    "GeluGrad": _gradient(activations.gelu),
    "FastGelu": lambda inputs, *_: activations.fast_gelu(*inputs),
    "FastGeluGrad": _gradient(activations.fast_gelu),
}
