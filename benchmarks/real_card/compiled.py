"""Reads the ops, and the types of their tensors, from an ``.om`` file of the vendor's compiler.

The format has no published schema. The numbers below were worked out from two such files, by
matching their names, sizes and casts with the source graph. docs/real_card.md lists them.
"""

from __future__ import annotations

import struct
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

_MAGIC, _HEADER_BYTES = b"IMOD", 256
_COUNT, _PARTITION = struct.Struct("<I"), struct.Struct("<III")
_MODEL_PARTITION = 0

_MODEL_GRAPH, _GRAPH_OP = 7, 6
_OP_NAME, _OP_TYPE, _OP_SOURCE, _OP_ATTRIBUTE, _OP_INPUT, _OP_OUTPUT = 1, 2, 5, 10, 33, 34
_TENSOR_TYPE = 2
_ENTRY_KEY, _ENTRY_VALUE = 1, 2
_VALUE_LIST, _VALUE_TEXT = 1, 2
_FLOAT_TYPES = {1: "float32", 2: "float16"}
#: Inputs, weights, views, and the changes of type and layout that the compiler adds.
_PLUMBING = ("Data", "Const", "Reshape", "Squeeze", "ExpandDims", "Cast", "TransData")


class CompiledOp(NamedTuple):
    name: str
    type: str
    #: The op that gives each floating-point input, and the input's type.
    inputs: list[tuple[str, str]]
    #: The type of each floating-point output.
    outputs: list[str]
    #: The ops of the source graph that it stands for: several if they were fused.
    originals: list[str]

    @property
    def computes(self) -> bool:
        """Whether it is a kernel with a floating-point result, that the source graph asked for."""
        return bool(self.outputs) and self.type not in _PLUMBING


def read_ops(path: Path) -> list[CompiledOp]:
    """Return the model's ops, in the file's order, in which inputs come before their users."""
    try:
        (graph,) = _fields(_model_partition(path.read_bytes()), _MODEL_GRAPH)
        return [_op(op) for op in _fields(graph, _GRAPH_OP)]
    except (DecodeError, struct.error, ValueError) as error:
        raise ValueError(f"{path} is no model of the vendor's compiler: {error}") from None


def _model_partition(content: bytes) -> bytes:
    if not content.startswith(_MAGIC):
        raise ValueError(f"it does not start with {_MAGIC.decode()}")
    (count,) = _COUNT.unpack_from(content, _HEADER_BYTES)
    table = _HEADER_BYTES + _COUNT.size
    body = table + count * _PARTITION.size
    for kind, offset, size in _PARTITION.iter_unpack(content[table:body]):
        if kind == _MODEL_PARTITION and body + offset + size <= len(content):
            return content[body + offset : body + offset + size]
    raise ValueError("it has no whole partition with a graph")


def _op(op: bytes) -> CompiledOp:
    (name,), (op_type,) = _texts(op, _OP_NAME), _texts(op, _OP_TYPE)
    attributes = {
        _texts(entry, _ENTRY_KEY)[0]: b"".join(_fields(entry, _ENTRY_VALUE))
        for entry in _fields(op, _OP_ATTRIBUTE)
    }
    fused = b"".join(_fields(attributes.get("_datadump_original_op_names", b""), _VALUE_LIST))
    # An op that runs TensorFlow's own kernel on the AI CPU has a general type.
    wrapped = _texts(attributes.get("original_type", b""), _VALUE_TEXT)
    sources = (source.rpartition(":")[0] for source in _texts(op, _OP_SOURCE))
    inputs = zip(sources, map(_float_type, _fields(op, _OP_INPUT)), strict=False)
    return CompiledOp(
        name,
        wrapped[0] if wrapped else op_type,
        [(source, dtype) for source, dtype in inputs if source and dtype],
        [dtype for dtype in map(_float_type, _fields(op, _OP_OUTPUT)) if dtype],
        _texts(fused, _VALUE_TEXT) or [name],
    )


def _float_type(tensor: bytes) -> str | None:
    return next(map(_FLOAT_TYPES.get, _fields(tensor, _TENSOR_TYPE)), None)


def _texts(message: bytes, number: int) -> list[str]:
    return [value.decode() for value in _fields(message, number)]


def _fields(message: bytes, number: int) -> list[Any]:
    fields = UnknownFieldSet(Empty.FromString(message))
    return [field.data for field in fields if field.field_number == number]
