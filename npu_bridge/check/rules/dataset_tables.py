"""Reports a lookup table inside a dataset, which a card leaves uninitialized."""

from __future__ import annotations

from collections.abc import Iterator

from npu_bridge.check.report.findings import ERROR, Finding
from npu_bridge.check.rules.rule import Rule
from npu_bridge.check.rules.step_graph import StepGraph
from npu_bridge.graph import facts
from npu_bridge.graph.walks import needed_by, origin_of


class DatasetTables(Rule):
    is_for_functions = False

    def watch(self, step: StepGraph) -> None:
        if not self.options.mix_compile_mode:
            self.found += _lookups(step, self.checked.mixed_compilation)


def _lookups(step: StepGraph, option: str) -> Iterator[Finding]:
    nodes, library = step.device_graph.inlined.nodes, step.device_graph.inlined.library
    handles = (reader.input[0] for reader in step.readers if reader.op in facts.READS_ITERATOR)
    iterators = {origin_of(nodes, handle).name: origin_of(nodes, handle).op for handle in handles}
    # A handle that is fed may be that of any iterator.
    is_any = any(op not in facts.ITERATORS for op in iterators.values())
    starts = [
        name
        for name, node in list(nodes.items())
        if node.op == "MakeIterator"
        and (is_any or origin_of(nodes, node.input[1]).name in iterators)
    ]
    for name in step.device_graph.inlined.in_order(needed_by(nodes, [*starts, *iterators])):
        functions = library.behind([nodes[name]]) if nodes[name].op in facts.DATASETS else ()
        inside = (node.op for function in functions for node in library.body(function).nodes)
        if lookup := next((op for op in inside if op in facts.USES_TABLE), None):
            yield Finding(
                "table-in-dataset",
                ERROR,
                f"{name} runs {lookup}. Without mix_compile_mode, a card stops there with "
                '"Table not initialized".',
                f"Set {option}, or look the values up in Python, before the dataset is made.",
                step.source_line(name),
                name,
            )
