"""How the nodes of an imported ONNX model lie in a TensorFlow graph.

Each ONNX node has one *own* node there, which gives its outputs, and whose name spells the ONNX
name in TensorFlow's alphabet. If one op will not do, *parts* come before it. Users never see those.
An op of the card's with parts has an *entry* too, through which its float32 inputs pass: it is
rounded there and at its own node, and nowhere between.
"""

from __future__ import annotations

import json
import re
import urllib.parse
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import tensorflow.compat.v1 as tf

#: On each node and part: the ONNX type. On an own node: the tensors that it takes, and its entry.
TYPE_TAG, INPUTS_TAG, ENTRY_TAG = "_npu_onnx_type", "_npu_onnx_inputs", "_npu_onnx_entry"
#: Follows an own node's name in that of each part.
PART_MARK = "/_onnx/"
_PREFIX = "onnx.."
_FOREIGN = re.compile(r"[^A-Za-z0-9_./]|(?<=/)_|/$")
_ENDS_NODE, _ENDS_TAG = "onnx.ends", "_npu_onnx_ends"


class End(NamedTuple):
    """An input or an output of the model."""

    name: str
    tensor: str
    #: As AscendCL reports it.
    card_name: str


class Ends(NamedTuple):
    """A model's inputs and outputs in their order, which one more node of its graph records."""

    inputs: list[End]
    outputs: list[End]

    def write(self, node: tf.NodeDef) -> None:
        node.name, node.op = _ENDS_NODE, "NoOp"
        node.attr[_ENDS_TAG].s = json.dumps(self).encode()

    @classmethod
    def read(cls, nodes: Mapping[str, tf.NodeDef]) -> Ends | None:
        if _ENDS_NODE not in nodes:
            return None
        sides = json.loads(nodes[_ENDS_NODE].attr[_ENDS_TAG].s)
        return cls(*([End(*fields) for fields in side] for side in sides))


def encoded(name: str) -> str:
    """Give the name in the graph of what ONNX calls `name`."""
    return _PREFIX + _FOREIGN.sub(lambda c: "".join(f"-{b:02X}" for b in c[0].encode()), name)


def decoded(name: str) -> str:
    """Give the ONNX name of an imported node, part or tensor. Any other name stays as it is."""
    if not is_imported(name):
        return name
    node, colon, index = name.partition(":")
    return urllib.parse.unquote(owner(node)[len(_PREFIX) :].replace("-", "%")) + colon + index


def decoded_in(text: str) -> str:
    """Put the ONNX names into a message of TensorFlow's."""
    return re.sub(rf"{re.escape(_PREFIX)}[\w./-]+", lambda name: decoded(name[0]), text)


def is_imported(name: str) -> bool:
    return name.startswith(_PREFIX)


def owner(name: str) -> str:
    """Give the own node of a part, or else `name`."""
    return name.partition(PART_MARK)[0] if is_imported(name) else name


def is_part(name: str) -> bool:
    return owner(name) != name


def is_hidden(node: tf.NodeDef) -> bool:
    """Whether the node is a part, or only serves to keep a weight or the model's ends."""
    is_storage = node.op == "VarHandleOp" or "/npu_weight/" in node.name
    return is_part(node.name) or node.name == _ENDS_NODE or (is_imported(node.name) and is_storage)


def is_entry(node: tf.NodeDef) -> bool:
    return entry_of(node) == node.name


def entry_of(node: tf.NodeDef) -> str | None:
    """Give the name of the entry, if `node` is one or is the own node behind one."""
    return node.attr[ENTRY_TAG].s.decode() if ENTRY_TAG in node.attr else None


def is_own(node: tf.NodeDef) -> bool:
    return INPUTS_TAG in node.attr


def inputs_of(node: tf.NodeDef) -> list[str]:
    """Give the tensors that an imported node takes, with its parts. A weight takes none."""
    return [name.decode() for name in node.attr[INPUTS_TAG].list.s] if is_own(node) else []


def shown_type(node: tf.NodeDef) -> str:
    """Give a node's type for users."""
    if TYPE_TAG in node.attr:
        return str(node.attr[TYPE_TAG].s.decode())
    if is_imported(node.name):
        return "Input" if node.op == "Placeholder" else "Constant"
    return str(node.op)
