"""Builds a sharded program node by node, and keeps track of its tensors' shapes."""

from __future__ import annotations

import dataclasses
import hashlib
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.ge.program import Program, Shard, in_working_order
from npu_bridge.ge.tensors import TensorInfo, Tensors
from npu_bridge.graph.nodes import make_const, make_node


class TypedProgram(NamedTuple):
    """A program, and what is known of its tensors."""

    program: Program
    tensors: Tensors


def fixed_info(dtype: tf.DType, shape: Sequence[int]) -> TensorInfo:
    return TensorInfo(dtype, *[tuple(shape)] * 3)


class ProgramBuilder:
    """Adds nodes to a copy of a program. Those that end up unused are dropped."""

    def __init__(self, typed: TypedProgram, scope: str) -> None:
        self._program = typed.program
        self._scope = scope
        self._numbers = itertools.count()
        self._outputs = dict(typed.tensors.outputs)
        self.nodes = dict(typed.program.nodes)
        self.shards = dict(typed.program.shards)
        self.tensors = Tensors(typed.tensors.schema, self._outputs)

    def add(self, node: tf.NodeDef, outputs: list[TensorInfo], shard: Shard | None) -> str:
        """Add a node, and return its first output. A floating node has no shard."""
        self.nodes[node.name], self._outputs[node.name] = node, outputs
        if shard is not None:
            self.shards[node.name] = shard
        return f"{node.name}:0"

    def name_for(self, purpose: str) -> str:
        return f"npu_{self._scope}/{purpose}_{next(self._numbers)}"

    def op(
        self, op: str, inputs: Sequence[str], output: TensorInfo, shard: Shard, **attrs: Any
    ) -> str:
        """Add an op whose type ``T``, unless it is given, is that of its result."""
        node = make_node(self.name_for(op), op, inputs, **{"T": output.dtype.base_dtype, **attrs})
        return self.add(node, [output], shard)

    def constant(self, value: Any, dtype: tf.DType = tf.int32) -> str:
        key = hashlib.sha256(f"{value!r} {dtype.name}".encode()).hexdigest()[:12]
        name = f"npu_{self._scope}/constant_{key}"
        if name not in self.nodes:
            self.add(make_const(name, value, dtype), [fixed_info(dtype, np.shape(value))], None)
        return f"{name}:0"

    def finish(self, **changes: Any) -> TypedProgram:
        program = dataclasses.replace(self._program, **changes)
        nodes = in_working_order(self.nodes, program.roots)
        shards = {name: self.shards[name] for name in nodes if name in self.shards}
        return TypedProgram(dataclasses.replace(program, nodes=nodes, shards=shards), self.tensors)
