"""Replaces the newer ops and values of a written graph with older ones that compute the same.

No node is added, removed or renamed, so that a script finds each in its graph. What needs more
nodes is in building.py.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.ops.random_ops_util import Algorithm

from npu_bridge.compat.tf1.portable import registry

_INT32 = tf.int32.as_datatype_enum
_RECORD_BUFFER_BYTES = 256 * 1024


def _node_name(source: str) -> str:
    return source.partition(":")[0]


class _Nodes:
    """The nodes of a graph or of a function, with the `results` of the latter."""

    def __init__(self, nodes: Sequence[tf.NodeDef], results: Any) -> None:
        self._by_name = {node.name: node for node in nodes}
        self._results = results
        self._users: dict[str, list[tf.NodeDef]] = defaultdict(list)
        for node in nodes:
            for source in node.input:
                self._users[_node_name(source)].append(node)

    def producer(self, source: str, op: str) -> tf.NodeDef | None:
        """The node behind the tensor `source`, if that is an `op`."""
        node = self._by_name.get(_node_name(source))
        return node if node is not None and node.op == op else None

    def constant(self, source: str) -> Any:
        node = self.producer(source, "Const")
        return None if node is None else tf.make_ndarray(node.attr["value"].tensor)

    def use_count(self, node: tf.NodeDef) -> int:
        users = {user.name: user for user in self._users[node.name]}.values()
        sources = [*self._results.values(), *(source for user in users for source in user.input)]
        return sum(_node_name(source) == node.name for source in sources)

    def rename_output(self, node: tf.NodeDef, old: str, new: str) -> None:
        """Follow a change of op in a function, where a tensor has the name of the op's output."""
        renamed = {f"{node.name}:{old}:0": f"{node.name}:{new}:0"}
        for user in self._users[node.name]:
            user.input[:] = [renamed.get(source, source) for source in user.input]
        for key, source in list(self._results.items()):
            self._results[key] = renamed.get(source, source)


def _become(node: tf.NodeDef, op: str, inputs: Sequence[str] | None = None) -> None:
    """Change the node's op, and keep its tags, its control inputs and the attributes of `op`."""
    node.op, known = op, registry.attrs_of(op) or {}
    for name in [name for name in node.attr if name not in known and not name.startswith("_")]:
        del node.attr[name]
    if inputs is not None:
        node.input[:] = [*inputs, *(source for source in node.input if source.startswith("^"))]


def _data_inputs(node: tf.NodeDef) -> list[str]:
    return [source for source in node.input if not source.startswith("^")]


def _text(node: tf.NodeDef, name: str, default: str) -> str:
    return node.attr[name].s.decode() if name in node.attr else default


def _renamed(op: str, node: tf.NodeDef, nodes: _Nodes) -> None:
    _become(node, op)


def _left_out(node: tf.NodeDef, nodes: _Nodes) -> None:
    _become(node, "NoOp", [])


def _passed_on(node: tf.NodeDef, nodes: _Nodes) -> None:
    """Pass the dataset on. Options and rewrites only tune it."""
    _become(node, "Identity", node.input[:1])
    node.attr["T"].type = tf.variant.as_datatype_enum
    nodes.rename_output(node, "handle", "output")


def _with_sloppy(op: str, node: tf.NodeDef, nodes: _Nodes) -> None:
    if "ragged_keys" not in node.attr or not node.attr["ragged_keys"].list.s:
        node.attr["sloppy"].b = _text(node, "deterministic", "default") == "false"
        _become(node, op)


def _parallel_map(node: tf.NodeDef, nodes: _Nodes) -> None:
    """The older op takes the number of calls as an int32."""
    source = _data_inputs(node)[-1]
    calls = nodes.producer(source, "Const")
    if calls is not None and nodes.use_count(calls) == 1:
        value = tf.make_tensor_proto(int(nodes.constant(source)), tf.int32)
        calls.attr["value"].tensor.CopyFrom(value)
        calls.attr["dtype"].type = _INT32
        _with_sloppy("ParallelMapDataset", node, nodes)


def _interleave(node: tf.NodeDef, nodes: _Nodes) -> None:
    """Leave out the two sizes of buffers."""
    *first, _, _, calls = _data_inputs(node)
    node.attr["sloppy"].b = _text(node, "deterministic", "default") == "false"
    _become(node, "ParallelInterleaveDatasetV2", [*first, calls])


def _records(node: tf.NodeDef, nodes: _Nodes) -> None:
    """State the default size of the buffer, for which -1 now stands."""
    size = nodes.producer(node.input[2], "Const")
    if size is not None and nodes.use_count(size) == 1 and nodes.constant(size.name) == -1:
        size.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(_RECORD_BUFFER_BYTES, tf.int64))


def _batch_norm_gradient(node: tf.NodeDef, nodes: _Nodes) -> None:
    """Leave the shapes of the two unused outputs open. 1.15 infers others, and compares."""
    if "_output_shapes" in node.attr:
        for shape in node.attr["_output_shapes"].list.shape[3:]:
            shape.CopyFrom(tf.TensorShape(None).as_proto())


def _csv(node: tf.NodeDef, nodes: _Nodes) -> None:
    *inputs, excluded = _data_inputs(node)
    if (columns := nodes.constant(excluded)) is not None and not columns.size:
        _become(node, "CSVDataset", inputs)


def _diagonal(op: str, position: int, node: tf.NodeDef, nodes: _Nodes) -> None:
    """The older op aligns several diagonals to the left. A single one needs no aligning."""
    band = nodes.constant(node.input[position])
    is_single = band is not None and np.unique(band).size == 1
    if is_single or _text(node, "align", "RIGHT_LEFT") == "LEFT_LEFT":
        _become(node, op)


def _stateless(op: str, node: tf.NodeDef, nodes: _Nodes) -> None:
    """The older op takes the seed, and derives from it the same key and counter for Philox."""
    shape, key, counter, algorithm, *bounds = _data_inputs(node)
    keys = nodes.producer(key, "StatelessRandomGetKeyCounter")
    is_philox = nodes.constant(algorithm) in (Algorithm.PHILOX.value, Algorithm.AUTO_SELECT.value)
    if keys is None or not is_philox or _node_name(counter) != keys.name:
        return
    node.attr["T"].type = node.attr["Tshape"].type or _INT32
    if "Tseed" in keys.attr:
        node.attr["Tseed"].CopyFrom(keys.attr["Tseed"])
    else:
        node.attr["Tseed"].type = tf.int64.as_datatype_enum
    _become(node, op, [shape, keys.input[0], *bounds])
    if not nodes.use_count(keys):
        _become(keys, "NoOp", [])
        keys.attr.pop("_output_shapes", None)


def _projective(node: tf.NodeDef, nodes: _Nodes) -> None:
    """The older op, which 1.15 has in ``tf.contrib.image``, fills with zeros."""
    *inputs, fill = _data_inputs(node)
    if _text(node, "fill_mode", "CONSTANT") == "CONSTANT" and nodes.constant(fill) == 0:
        _become(node, "ImageProjectiveTransformV2", inputs)


_REPLACEMENTS: dict[str, Callable[[tf.NodeDef, _Nodes], None]] = {
    "CSVDatasetV2": _csv,
    "DisableCopyOnRead": _left_out,
    "ImageProjectiveTransformV3": _projective,
    "MatrixDiagPartV3": functools.partial(_diagonal, "MatrixDiagPartV2", 1),
    "MatrixDiagV3": functools.partial(_diagonal, "MatrixDiagV2", 1),
    "MatrixSetDiagV3": functools.partial(_diagonal, "MatrixSetDiagV2", 2),
    "OptionsDataset": _passed_on,
    "RewriteDataset": _passed_on,
    "TFRecordDataset": _records,
    **{f"FusedBatchNormGrad{version}": _batch_norm_gradient for version in ("", "V2", "V3")},
    "ParallelInterleaveDatasetV4": _interleave,
    "ParallelMapDatasetV2": _parallel_map,
    "ParseExampleDatasetV2": functools.partial(_with_sloppy, "ParseExampleDataset"),
    "StatelessCase": functools.partial(_renamed, "Case"),
    **{
        f"Stateless{kind}V2": functools.partial(_stateless, f"Stateless{kind}")
        for kind in ("RandomNormal", "RandomUniform", "RandomUniformInt", "TruncatedNormal")
    },
}


def replace_newer_ops(nodes: Sequence[tf.NodeDef], results: Any) -> None:
    """Change `nodes` in place, and with them a function's `results`. A graph has none."""
    if newer := [node for node in nodes if node.op in _REPLACEMENTS]:
        known = _Nodes(nodes, results)
        for node in newer:
            _REPLACEMENTS[node.op](node, known)
