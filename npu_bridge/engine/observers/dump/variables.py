"""Reads reference variables before a step, since their updates may land before a tap has looked."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from npu_bridge.engine.observers.dump.taps import TAP_MARK
from npu_bridge.engine.planning.device_graph import DeviceGraph
from npu_bridge.engine.planning.signature import PLAIN, Compile, Signature
from npu_bridge.graph.nodes import make_node

_IS_SET = f"{TAP_MARK}_is_set"


class VariableReader:
    def __init__(
        self, device_graph: DeviceGraph, compile: Compile, variables: Sequence[str]
    ) -> None:
        self._variables = variables
        self._step = functools.cache(lambda tensors: compile(Signature(fetches=tensors)))
        nodes = device_graph.nodes
        device_graph.add(
            make_node(
                name + _IS_SET, "IsVariableInitialized", [name], dtype=nodes[name].attr["dtype"]
            )
            for name in variables
        )

    def __call__(self) -> dict[str, Any]:
        """Read the variables that are initialized."""
        are_set = self._fetch([name + _IS_SET for name in self._variables])
        names = [name for name, is_set in zip(self._variables, are_set, strict=True) if is_set]
        return dict(zip(names, self._fetch(names), strict=True))

    def _fetch(self, nodes: list[str]) -> list[Any]:
        return self._step(tuple(f"{name}:0" for name in nodes))((), PLAIN) if nodes else []
