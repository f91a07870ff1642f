"""Finds the layers of a graph, and quantizes the tensors that an integer runtime would store."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

import tensorflow.compat.v1 as tf

from npu_bridge.compat.tf1.contrib.graph_editor.editing import reroute_ts
from npu_bridge.compat.tf1.contrib.quantize.ranges import Quantizer, scope_of

T = TypeVar("T")

LAYERS = ("Conv2D", "DepthwiseConv2dNative", "MatMul")
ADDS = ("Add", "AddV2")
_ARITHMETIC = (*ADDS, "Mul")
_RELUS = ("Relu", "Relu6")
_KEEP_VALUES = ("Reshape", "Identity", "BatchToSpaceND", "SpaceToBatchND", "MaxPool", "Max")


class _Layer(NamedTuple):
    op: tf.Operation
    weights: tf.Tensor
    output: tf.Operation
    #: The bias's sum, if a shortcut is added between it and the activation.
    before_shortcut: tf.Operation | None = None
    #: A shortcut's sum after the activation.
    shortcut: tf.Operation | None = None


def quantize(graph: tf.Graph, quantizer: Quantizer, scope: str) -> None:
    """Quantize the weights and activations of the ops whose names start with `scope`."""

    def insert(op: tf.Operation, name: str, using: Quantizer = quantizer) -> None:
        x, kind = op.outputs[0], name.rpartition("/")[2]
        consumers, is_weight = x.consumers(), kind == "weights_quant"
        affected = [*(() if is_weight else [op])]
        affected += consumers if kind in ("weights_quant", "conv_quant") else ()
        if all(each.name.startswith(scope) for each in affected) and not _will_be_quantized(x):
            reroute_ts(using(x, name, is_weight, from_zero=kind == "act_quant"), x, consumers)

    done = set()
    for layer in _layers(graph):
        prefix = scope_of(layer.op.name)
        insert(layer.weights.op, f"{prefix}weights_quant")
        outer = scope_of(prefix[:-1]) if layer.before_shortcut else prefix
        insert(layer.output, f"{outer}act_quant")
        if layer.before_shortcut:
            insert(layer.before_shortcut, f"{prefix}conv_quant")
        shortcut = layer.shortcut
        if shortcut and not any(c.type in _RELUS for c in shortcut.outputs[0].consumers()):
            insert(shortcut, f"{scope_of(shortcut.name)}post_activation_bypass_quant")
            done.add(shortcut)
        done |= {layer.output, layer.before_shortcut}
    for op in graph.get_operations():
        if _mixes_quantized(op, done):
            insert(op, f"{op.name}/activation_{op.type}_quant", quantizer._replace(symmetric=False))


def _layers(graph: tf.Graph) -> list[_Layer]:
    """Find the layers, each with as much of its bias, activation and shortcut as it has."""
    found: dict[tf.Operation, _Layer] = {}
    for form in (_with_shortcut, _activated, _biased, _feeding_a_layer):
        for layer in filter(None, map(form, graph.get_operations())):
            found.setdefault(layer.op, layer)
    return list(found.values())


def _first(find: Callable[[tf.Operation], T | None], ops: Iterable[tf.Operation]) -> T | None:
    return next(filter(None, map(find, ops)), None)


def _sources(op: tf.Operation, *types: str) -> Iterator[tf.Operation]:
    """The producers of the inputs of `op`, if it has one of `types`."""
    return (tensor.op for tensor in op.inputs if op.type in types)


def _is_variable(op: tf.Operation) -> bool:
    if op.type in ("Identity", "ConcatV2"):
        return _is_variable(op.inputs[0].op)
    return op.type in ("Variable", "VariableV2")


def _plain_layer(op: tf.Operation) -> _Layer | None:
    if op.type == "BatchToSpaceND":
        return _plain_layer(op.inputs[0].op)
    for tensor in reversed(op.inputs) if op.type in LAYERS else ():
        if tensor.op.type in ("ReadVariableOp", "Mul") or _is_variable(tensor.op):
            return _Layer(op, tensor, op)
    return None


def _biased(op: tf.Operation) -> _Layer | None:
    layer = _first(_plain_layer, _sources(op, *ADDS, "BiasAdd")) or _with_folded_norm(op)
    return layer and layer._replace(output=op)


def _with_folded_norm(op: tf.Operation) -> _Layer | None:
    products = (mul for add in _sources(op, *ADDS) for mul in _sources(add, *ADDS))
    return _first(_plain_layer, (source for mul in products for source in _sources(mul, "Mul")))


def _normalized(op: tf.Operation) -> _Layer | None:
    is_passed_on = op.type == "Identity" and _with_folded_norm(op.inputs[0].op)
    return _biased(op.inputs[0].op if is_passed_on else op)


def _activated(op: tf.Operation) -> _Layer | None:
    if op.type not in (*_RELUS, "Identity"):
        return None
    consumers = [consumer.type for consumer in op.outputs[0].consumers()]
    if op.type == "Identity" and consumers in (["FusedBatchNorm"], ["FusedBatchNormV3"]):
        return None
    source = op.inputs[0].op
    if layer := _normalized(source) or (source.type in LAYERS and _plain_layer(source)):
        return layer._replace(output=op)
    layer = _first(_normalized, _sources(source, *ADDS))
    return layer and layer._replace(output=op, before_shortcut=layer.output)


def _with_shortcut(op: tf.Operation) -> _Layer | None:
    layer = _first(_activated, reversed(list(_sources(op, *ADDS))))
    return layer and layer._replace(shortcut=op)


def _feeding_a_layer(op: tf.Operation) -> _Layer | None:
    """Match a layer whose output goes straight into `op`, as in a separable convolution."""
    return _first(_plain_layer, _sources(op, *LAYERS))


def _will_be_quantized(x: tf.Tensor) -> bool:
    return any(
        op.type.startswith("FakeQuantWithMinMax")
        or (op.type in ("Reshape", "Identity") and _will_be_quantized(op.outputs[0]))
        for op in x.consumers()
    )


def _mixes_quantized(op: tf.Operation, done: set[tf.Operation | None]) -> bool:
    """Whether `op` is arithmetic on a quantized tensor, with no activation to quantize after."""
    if op.type not in _ARITHMETIC or op in done:
        return False
    consumers = op.outputs[0].consumers()
    if len(consumers) == 1 and consumers[0].type in _RELUS:
        return False
    for source in _sources(op, op.type):
        while source.type in _KEEP_VALUES:
            source = source.inputs[0].op
        if source.type == "FakeQuantWithMinMaxVars" or "/delayed_quant/Merge" in source.name:
            return True
        if any(_mixes_quantized(earlier, done) for earlier in _sources(source, *_ARITHMETIC)):
            return True
    return False
