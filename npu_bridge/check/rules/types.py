"""Reports ops of the model that compute in a type that the card's op lacks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import count
from npu_bridge.check.report.findings import ERROR, WARNING, Finding
from npu_bridge.check.rules.authors import is_inside_library
from npu_bridge.check.rules.rule import CheckedSession, Rule
from npu_bridge.check.rules.step_graph import StepGraph
from npu_bridge.graph import card_ops, facts, tags
from npu_bridge.graph.nodes import data_inputs, node_name
from npu_bridge.graph.roles import Role
from npu_bridge.graph.traversal import reachable
from npu_bridge.graph.walks import origin_of

_UNSUPPORTED = ("float64", "complex64", "complex128")
_COMPUTES_NOTHING = facts.MOVES | facts.READS_NO_VALUES | facts.STATEFUL | facts.Ops("Cast")
#: On the card these give int32, whatever the graph says.
_GIVES_INT32 = facts.Ops("ArgMax ArgMin")
_INPUTS = facts.VARIABLES | facts.PLACEHOLDERS | facts.READS_INPUT


class Types(Rule):
    is_for_converted_models = True

    def __init__(self, checked: CheckedSession) -> None:
        super().__init__(checked)
        self._by_type: dict[str, dict[str, StepGraph]] = defaultdict(dict)
        modes = f"{self.options.precision_mode} {self.options.precision_mode_v2}"
        self._keeps_origin_dtype = "origin" in modes
        self._chip = chip = checked.session.chip
        self._lacks_bfloat16 = chip is not None and not chip.has_bfloat16

    def watch(self, step: StepGraph) -> None:
        for name, node in step.nodes.items():
            is_on_device = name in step.model and tags.HOST_TAG not in node.attr
            dtype = self._unsupported_type(step, node) if is_on_device else None
            if dtype and _is_up_to_the_script(step, name, dtype):
                self._by_type[dtype].setdefault(name, step)

    def watch_export(self, graph: StepGraph) -> None:
        self.watch(graph)

    def findings(self) -> Iterator[Finding]:
        for dtype, ops in self._by_type.items():
            name, step = next(iter(ops.items()))
            row = card_ops.of(step.nodes[name].op, self._chip)
            has = f" Its kernel takes {', '.join(row.types)}." if row and row.types else ""
            grade, remedy = WARNING, _cast_advice(dtype, row)
            where = "It would run on the card's AI CPU, which is far slower than its AI Core."
            if dtype == "float32":
                grade, where = ERROR, "A card refuses such an op under must_keep_origin_dtype."
                remedy = "Use precision_mode='allow_fp32_to_fp16', which lowers only what it must."
                remedy += " Remove precision_mode_v2." * bool(self.options.precision_mode_v2)
            elif dtype == "bfloat16" and self._lacks_bfloat16:
                grade, where = ERROR, "This chip has no bfloat16 at all."
                remedy = "Use float32 with a precision_mode, or choose an Atlas A2 or A3."
            elif dtype in _UNSUPPORTED:
                is_trained = any(Role.GRADIENT in s.roles[n] for n, s in ops.items())
                may_use_host = self.options.mix_compile_mode or self.checked.is_function
                grade = ERROR if is_trained and not may_use_host else WARNING
                where = (
                    "No AI Core op has it. It would run on the card's AI CPU where that has the "
                    "op, and otherwise only on the host"
                ) + self.checked.worded(", with mix_compile_mode.", ".")
                remedy = "Use float32. NumPy makes float64 by default."
                if dtype != "float64":
                    remedy = "Compute the real and the imaginary part apart, in float32."
            message = (
                f"{step.label(name)} computes in {dtype}, which the card's op lacks.{has} "
                f"{where} This holds for {count(len(ops), 'op')} in all."
            )
            yield step.finding(name, "unsupported-type", grade, message, remedy)

    def _unsupported_type(self, step: StepGraph, node: tf.NodeDef) -> str | None:
        if node.op in _COMPUTES_NOTHING or Role.LIVE not in step.roles[node.name]:
            return None
        if "T" not in node.attr or not node.attr["T"].type:
            return None
        dtype, row = tf.as_dtype(node.attr["T"].type).name, card_ops.of(node.op, self._chip)
        if dtype in _UNSUPPORTED or (dtype == "bfloat16" and self._lacks_bfloat16):
            return dtype
        if row is None or row.has(dtype) or dtype in ("string", "bool"):
            return None
        if dtype in ("float16", "float32"):  # The card casts between these by itself.
            return dtype if dtype == "float32" and self._keeps_origin_dtype else None
        if self.checked.is_function and Role.AFTER_GRADIENT in step.roles[node.name]:
            return None  # Keras's optimizers count their steps in int64.
        sources = (origin_of(step.device_graph.inlined.nodes, s) for s in data_inputs(node))
        return None if any(source.op in _GIVES_INT32 for source in sources) else dtype


def _cast_advice(dtype: str, row: card_ops.CardOp | None) -> str:
    """Name the type that loses least. float16 would change large whole numbers."""
    wanted = ("float32",) if "float" in dtype else ("int32", "float32")
    if best := next((each for each in wanted if row and row.has(each)), None):
        return f"Cast to {best}."
    return "Cast to one of those types if the values fit it, or leave the op on the AI CPU."


def _is_up_to_the_script(step: StepGraph, name: str, dtype: str) -> bool:
    """Whether the script builds the op itself, or hands a library floats of that type."""
    if dtype == "float32" or not is_inside_library(step, name):
        return True
    if dtype not in _UNSUPPORTED:  # Libraries pick their own integers, whatever they are given.
        return False
    schema, wanted = step.device_graph.schema, (tf.as_dtype(dtype), tf.resource)

    def sources(user: str) -> list[str]:
        node = step.nodes.get(user)
        typed = zip(node.input, schema.input_types(node), strict=False) if node else ()
        return [node_name(s) for s, each in typed if tf.as_dtype(each).base_dtype in wanted]

    def is_given(source: str) -> bool:
        if source not in step.nodes or not is_inside_library(step, source):
            return True
        return step.nodes[source].op in _INPUTS and Role.LIVE in step.roles[source]

    return any(map(is_given, reachable([name], sources)))
