"""A placed program under construction, which keeps track of its tensors' shapes."""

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


class Known(NamedTuple):
    """A program, and what is known of its tensors."""

    program: Program
    tensors: Tensors


def fixed_info(dtype: tf.DType, shape: Sequence[int]) -> TensorInfo:
    return TensorInfo(dtype, *[tuple(shape)] * 3)


class Draft:
    """Starts with every node of a program. Those that end up unused are dropped."""

    def __init__(self, known: Known, scope: str) -> None:
        self._program = known.program
        self._scope = scope
        self._numbers = itertools.count()
        self._outputs = dict(known.tensors.outputs)
        self.nodes = dict(known.program.nodes)
        self.places = dict(known.program.places)
        self.tensors = Tensors(known.tensors.schema, self._outputs)

    def add(self, node: tf.NodeDef, outputs: list[TensorInfo], place: Shard | None) -> str:
        """Give the name of its first output. A floating node has no place."""
        self.nodes[node.name], self._outputs[node.name] = node, outputs
        if place is not None:
            self.places[node.name] = place
        return f"{node.name}:0"

    def name_for(self, purpose: str) -> str:
        return f"npu_{self._scope}/{purpose}_{next(self._numbers)}"

    def op(
        self, op: str, inputs: Sequence[str], output: TensorInfo, place: Shard, **attrs: Any
    ) -> str:
        """Add an op whose type ``T``, unless it is given, is that of its result."""
        node = make_node(self.name_for(op), op, inputs, **{"T": output.dtype.base_dtype, **attrs})
        return self.add(node, [output], place)

    def constant(self, value: Any, dtype: tf.DType = tf.int32) -> str:
        key = hashlib.sha256(f"{value!r} {dtype.name}".encode()).hexdigest()[:12]
        name = f"npu_{self._scope}/constant_{key}"
        if name not in self.nodes:
            self.add(make_const(name, value, dtype), [fixed_info(dtype, np.shape(value))], None)
        return f"{name}:0"

    def finish(self, **changes: Any) -> Known:
        program = dataclasses.replace(self._program, **changes)
        nodes = in_working_order(self.nodes, program.roots)
        places = {name: self.places[name] for name in nodes if name in self.places}
        return Known(dataclasses.replace(program, nodes=nodes, places=places), self.tensors)
