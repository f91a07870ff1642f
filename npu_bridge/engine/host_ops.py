"""Nodes of the engine's own that call back into Python."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.engine.nodes import make_node, type_list
from npu_bridge.tf1.internals import register_py_func


class HostOps:
    """Makes the nodes, and keeps their functions alive: TensorFlow holds them only weakly."""

    def __init__(self) -> None:
        self._functions: list[Callable[..., Any]] = []

    def node(
        self,
        name: str,
        function: Callable[..., Any],
        inputs: Sequence[str] = (),
        input_types: Sequence[int] = (),
        output_types: Sequence[int] = (),
    ) -> tf.NodeDef:
        """A stateful node that calls `function` with its inputs as arrays."""
        self._functions.append(function)
        types = {"Tin": type_list(input_types), "Tout": type_list(output_types)}
        return make_node(name, "PyFunc", inputs, token=register_py_func(function), **types)
