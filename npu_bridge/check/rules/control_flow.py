"""Reports TensorFlow 1 control flow on shapes that change from step to step."""

from __future__ import annotations

from npu_bridge.base import environment
from npu_bridge.check.report.findings import ERROR, WARNING, Finding
from npu_bridge.check.rules.declared_shapes import Inputs
from npu_bridge.check.rules.input_shapes import watch_inputs
from npu_bridge.check.rules.rule import Rule, Watch
from npu_bridge.check.rules.step_graph import StepGraph
from npu_bridge.graph.inlined import shown
from npu_bridge.graph.nodes import node_name

_REMEDY = (
    "Call tf.enable_control_flow_v2() before building the graph, export ENABLE_FORCE_V2_CONTROL=1, "
    "or pad the input to one shape."
)


class ControlFlow(Rule):
    is_for_functions = False

    def watch(self, step: StepGraph) -> Watch | None:
        switches = step.shape_switches
        if not switches or environment.variable("ENABLE_FORCE_V2_CONTROL") == "1":
            return None
        first: dict[str, list[int]] = {}

        def receive(fed: Inputs, read: Inputs) -> None:
            for tensor, shape in (*fed, *read):
                if first.setdefault(tensor, list(shape)) != list(shape) and not self.found:
                    reached = step.downstream([node_name(tensor)])
                    if name := next((name for name in switches if name in reached), None):
                        change = f"{tensor}, which changes from {first[tensor]} to {list(shape)}"
                        self.found.append(self._describe(step, name, change))

        return watch_inputs(step, receive)

    def _describe(self, step: StepGraph, name: str, change: str) -> Finding:
        options = self.options
        is_compiled_once = options.dynamic_graph_execute_mode == "dynamic_execute"
        kind = "while_loop" if name in step.device_graph.inlined.frames else "cond"
        message = (
            f"{shown(name)} is part of a v1 {kind}, and depends on {change}. A card cannot run v1 "
            "control flow on shapes that change, even with dynamic_input."
        )
        grade = ERROR if options.dynamic_input and is_compiled_once else WARNING
        return step.finding(name, "v1-control-flow", grade, message, _REMEDY)
