"""Recognizes loss scaling in a step's graph, also where the script has written its own."""

from __future__ import annotations

from collections.abc import Iterator

import tensorflow.compat.v1 as tf

from npu_bridge import runtime
from npu_bridge.check.report.findings import ERROR, WARNING, Finding
from npu_bridge.check.rules.authors import is_inside_library
from npu_bridge.check.rules.rule import CheckedSession
from npu_bridge.check.rules.step_graph import StepGraph
from npu_bridge.graph import facts
from npu_bridge.graph.inlined import shown
from npu_bridge.graph.nodes import data_inputs, node_name
from npu_bridge.graph.roles import Role
from npu_bridge.ops.float_status import STATUS_TAG

_PASSES_A_SCALE_ON = (facts.PASSES_ON - facts.MERGES) | facts.Ops("Cast ReadVariableOp")


class Scaling:
    def __init__(self, step: StepGraph) -> None:
        self._step = step
        gradients = [name for name in step.nodes if Role.GRADIENT in step.roles[name]]
        after_gradients = step.downstream(gradients)
        self._inf_tests = [
            name
            for name, node in step.nodes.items()
            if node.op in ("IsFinite", "IsInf") and name in after_gradients
            if Role.GRADIENT not in step.roles[name]
        ]
        self._reads_flag = any(
            STATUS_TAG in node.attr and node.attr[STATUS_TAG].s.startswith(b"get")
            for node in step.nodes.values()
        )
        #: The scale, if it is a variable and the step looks for overflow.
        self.dynamic_scale: tf.Tensor | None = None
        if self._inf_tests or self._reads_flag:
            self.dynamic_scale = next(self._variable_factors(gradients), None)

    def ineffective_tests(self, checked: CheckedSession) -> Iterator[Finding]:
        """Report a test for inf that never fires, because float16 gradients saturate."""
        # Without a scale to adjust, a library's test is none that the script relies on.
        is_scaled = self.dynamic_scale is not None
        tests = [n for n in self._inf_tests if is_scaled or not is_inside_library(self._step, n)]
        if tests and not self._reads_flag and not runtime.overflow_gives_inf():
            name, chip = tests[0], checked.session.chip
            remedy = checked.worded(
                "Use NPULossScaleOptimizer, or read npu_get_float_status_v2().",
                "Use npu_device.train.optimizer.NpuLossScaleOptimizer.",
            )
            if runtime.overflow_of(chip) is not runtime.Overflow.SATURATES:
                module = checked.worded("npu_plugin", "npu_device")
                remedy += f" On an Atlas A2 or A3, {module}.set_device_sat_mode(1) also does."
            yield self._step.finding(
                name,
                "loss-scaler",
                ERROR if checked.is_mode_certain and self.dynamic_scale is not None else WARNING,
                f"{shown(name)} tests gradients for inf, but on the device an overflow saturates "
                "at 65504. The test passes, the step is applied, and a loss scale never comes "
                "down.",
                remedy,
            )

    def _variable_factors(self, gradients: list[str]) -> Iterator[tf.Tensor]:
        """Yield the scalar variables, other than weights, that the backward pass multiplies by."""
        step = self._step
        for node in (step.nodes[name] for name in gradients):
            for source in data_inputs(node) if node.op == "Mul" else ():
                if self._is_non_weight_variable(source) and not step.is_in_function(source):
                    tensor = step.tensor(source)
                    if tensor.shape.rank == 0:
                        yield tensor

    def _is_non_weight_variable(self, source: str) -> bool:
        node = self._step.nodes.get(node_name(source))
        if node is not None and node.op in _PASSES_A_SCALE_ON:
            return self._is_non_weight_variable(node.input[0])
        is_variable = node is not None and node.op in facts.VARIABLES
        return is_variable and Role.LIVE not in self._step.roles[source]
