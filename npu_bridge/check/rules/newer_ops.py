"""Reports ops that keep the script's files from loading on TensorFlow 1.15."""

from __future__ import annotations

from collections.abc import Iterator

from npu_bridge.base.messages import count
from npu_bridge.check.report.findings import NOTE, WARNING, Finding
from npu_bridge.check.rules.rule import CheckedSession, Rule
from npu_bridge.check.rules.step_graph import StepGraph
from npu_bridge.compat import tf1
from npu_bridge.compat.tf1.portable.gaps import gaps_in
from npu_bridge.graph.source_lines import source_line_of
from npu_bridge.graph.walks import needed_by

#: A direct call of ``apply_adam_w`` builds such an op here, and the vendor's own on a card.
_OWN_OP = "the op Npu"
_REMEDY = (
    "Write it with the ops and types of TensorFlow 1.15, or make these files on the card's host. "
    "A checkpoint's weights load there in any case."
)


class NewerOps(Rule):
    is_for_functions = False

    def __init__(self, checked: CheckedSession) -> None:
        super().__init__(checked)
        self._exported: list[str] = []

    def watch_export(self, graph: StepGraph) -> None:
        self._exported += graph.roots

    def findings(self) -> Iterator[Finding]:
        device_graph = self.checked.session.device_graph
        has_saver = any(node.op == "SaveV2" for node in list(device_graph.inlined.nodes.values()))
        if not (tf1.is_enabled() and (has_saver or self._exported)):
            return
        try:
            written = device_graph.graph.as_graph_def()
        except ValueError:  # The graph is over 2 GB, so no file holds it.
            return
        exported = needed_by({node.name: node for node in written.node}, self._exported)
        for gap, names in gaps_in(written).items():
            needed = [name for name in names if name in exported]
            if gap.startswith(_OWN_OP) or not (needed or has_saver):
                continue
            name = (needed or names)[0]
            files = "The exported graph" if needed else "A .meta file or SavedModel of this graph"
            message = (
                f"{name} needs {gap}, which TensorFlow 1.15 lacks. {files} does not load on a "
                f"card's host. This holds for {count(len(needed or names), 'op')} in all."
            )
            forward = device_graph.roles.gradients.forward_of(name) or name
            line = source_line_of(device_graph.graph, forward)
            yield Finding("newer-op", WARNING if needed else NOTE, message, _REMEDY, line, name)
