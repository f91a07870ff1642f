"""Reports ops outside the input pipeline that only the host can run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import tensorflow.compat.v1 as tf

from npu_bridge.check.report.findings import ERROR, WARNING, Finding
from npu_bridge.check.rules.rule import Rule
from npu_bridge.check.rules.step_graph import StepGraph
from npu_bridge.graph import facts
from npu_bridge.graph.inlined import shown
from npu_bridge.graph.roles import Role
from npu_bridge.graph.source_lines import SourceLine

_STRING = tf.string.as_datatype_enum


class HostOpsRule(Rule):
    def watch(self, step: StepGraph) -> None:
        if self.checked.is_function:  # A card splits it between host and device, with no option.
            remedy = "Move the work into the dataset, or write it with numeric ops."
            self.found += (replace(f, grade=WARNING, remedy=remedy) for f in _host_ops(step))
        elif not self.options.mix_compile_mode:
            self.found += _host_ops(step)

    def watch_export(self, graph: StepGraph) -> None:
        """Report only calls of Python, which no export holds. A server may use other host ops."""
        known = {finding.op for finding in self.found}
        self.found += (f for f in _host_ops(graph, facts.CALLS_PYTHON) if f.op not in known)


def _host_ops(step: StepGraph, only: facts.Ops | None = None) -> Iterator[Finding]:
    """Yield one finding for each line of the script that builds such ops."""
    by_line: dict[SourceLine | None, list[tuple[str, str]]] = defaultdict(list)
    for name, node in step.nodes.items():
        if name in step.model and _is_host_only(step, node) and (only is None or node.op in only):
            by_line[step.source_line(name)].append((shown(name), node.op))
    for line, ops in by_line.items():
        name, types = ops[0][0], ", ".join(dict.fromkeys(op for _, op in ops))
        yield Finding(
            "host-op",
            ERROR,
            f"Only the host can run {types} ({name}), which is outside the input pipeline.",
            "Move the work into the dataset, write it with numeric ops, or set mix_compile_mode.",
            line,
            name,
        )


def _is_host_only(step: StepGraph, node: tf.NodeDef) -> bool:
    if node.op in facts.CALLS_PYTHON or node.op in facts.USES_TABLE:
        return True
    if Role.VARIES not in step.roles[node.name] or node.op in facts.MOVES or not node.input:
        return False
    schema = step.device_graph.schema
    return _STRING in (*schema.input_types(node), *schema.output_types(node))
