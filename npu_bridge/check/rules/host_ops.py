"""Reports ops outside the input pipeline that only the host can run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

import tensorflow.compat.v1 as tf

from npu_bridge.check.report.findings import ERROR, WARNING
from npu_bridge.check.rules.rule import Rule
from npu_bridge.check.rules.step_graph import StepGraph
from npu_bridge.graph import facts
from npu_bridge.graph.inlined import shown
from npu_bridge.graph.roles import Role
from npu_bridge.graph.source_lines import SourceLine

_STRING = tf.string.as_datatype_enum


class HostOpsRule(Rule):
    def watch(self, step: StepGraph) -> None:
        if self.checked.is_function or not self.options.mix_compile_mode:
            for ops in _by_line(step, lambda node: _is_host_only(step, node)):
                self._report(step, ops, self._remedy(step, ops))

    def watch_export(self, graph: StepGraph) -> None:
        """Report only calls of Python, which no export holds. A server may use other host ops."""
        remedy = "Write it with numeric ops, or leave it out of the export, which holds no Python."
        for ops in _by_line(graph, lambda node: node.op in facts.CALLS_PYTHON):
            self._report(graph, ops, remedy)

    def _report(self, step: StepGraph, ops: list[tf.NodeDef], remedy: str) -> None:
        name, types = ops[0].name, ", ".join(dict.fromkeys(node.op for node in ops))
        message = (
            f"Only the host can run {types} ({shown(name)}), which is outside the input pipeline."
        )
        # A card splits a function between host and device, with no option.
        grade = WARNING if self.checked.is_function else ERROR
        self.found.append(step.finding(name, "host-op", grade, message, remedy))

    def _remedy(self, step: StepGraph, ops: list[tf.NodeDef]) -> str:
        before = step.upstream([node.name for node in ops], lambda n: n.op in facts.READS_INPUT)
        types = {step.nodes[name].op for name in before}
        if any(op in facts.USES_TABLE for op in types) and not self.checked.is_function:
            return (
                f"Set {self.checked.mixed_compilation}, or look the values up in Python and give "
                "the model their numbers. A table in a dataset needs that option too."
            )
        ways = ["write it with numeric ops"]
        if not any(op in facts.VARIABLES or op in facts.CUBE for op in types):
            ways.insert(0, "move the work into the dataset")
        else:  # A dataset comes before the model.
            ways.append("do it in Python on what the step returns")
        if not self.checked.is_function:
            ways.append(f"set {self.checked.mixed_compilation}")
        text = f"{', '.join(ways[:-1])}, or {ways[-1]}."
        return text[0].upper() + text[1:]


def _by_line(step: StepGraph, test: Callable[[tf.NodeDef], bool]) -> list[list[tf.NodeDef]]:
    """Group the model's ops that pass `test` by the line that builds them."""
    by_line: dict[SourceLine | None, list[tf.NodeDef]] = defaultdict(list)
    for name, node in step.nodes.items():
        if name in step.model and test(node):
            by_line[step.source_line(name)].append(node)
    return list(by_line.values())


def _is_host_only(step: StepGraph, node: tf.NodeDef) -> bool:
    if node.op in facts.CALLS_PYTHON or node.op in facts.USES_TABLE:
        return True
    if Role.VARIES not in step.roles[node.name] or node.op in facts.MOVES or not node.input:
        return False
    schema = step.device_graph.schema
    return _STRING in (*schema.input_types(node), *schema.output_types(node))
