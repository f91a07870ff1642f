"""``tf.device`` no longer names a GPU. The adapter takes its ops from TensorFlow's CPU."""

from __future__ import annotations

import re

import libcst as cst
from libcst import matchers

from npu_bridge.convert.calls import Rule, SourceCall, SourceFile

_GPU = re.compile(r"(?i)(?:device:)?(?:xla_)?gpu(?::(?:[0-9]+|\*))?(?![\w:])")
_STARTS_WITH_GPU = re.compile(r"(?i)/?(?:device:)?(?:xla_)?gpu:")
_FORMATTED = matchers.Call(func=matchers.Attribute(attr=matchers.Name("format")))


def _first_text(node: cst.CSTNode | None) -> str:
    """How a string that is put together starts."""
    if isinstance(node, cst.SimpleString):
        return node.raw_value
    if isinstance(node, cst.FormattedString) and node.parts:
        return node.parts[0].value if isinstance(node.parts[0], cst.FormattedStringText) else ""
    if isinstance(node, cst.BinaryOperation | cst.ConcatenatedString):
        return _first_text(node.left)
    if isinstance(node, cst.Call) and matchers.matches(node, _FORMATTED):
        return _first_text(cst.ensure_type(node.func, cst.Attribute).value)
    return ""


def _without_gpu(
    file: SourceFile, given: cst.BaseExpression, ported: cst.BaseExpression
) -> cst.BaseExpression:
    if isinstance(given, cst.IfExp) and isinstance(ported, cst.IfExp):
        body = _without_gpu(file, given.body, ported.body)
        return ported.with_changes(
            body=body, orelse=_without_gpu(file, given.orelse, ported.orelse)
        )
    value = file.names.value(given)
    text = _first_text(value)
    if isinstance(value, cst.SimpleString):
        without = _GPU.sub("cpu:0", value.value)
        return cst.SimpleString(without, ported.lpar, ported.rpar) if _GPU.search(text) else ported
    if _STARTS_WITH_GPU.match(text):
        file.tell(
            given,
            "All of these GPUs are now one device, so their towers run one after the other.",
            "To use several devices, build one tower, wrap its optimizer in "
            "NPUDistributedOptimizer, and start a rank for each.",
        )
        file.replaced.add(given)
        return cst.SimpleString('"/cpu:0"', ported.lpar, ported.rpar)
    is_host = "cpu" in text.lower() or matchers.matches(given, matchers.Name("None"))
    if not is_host:
        file.tell(
            given,
            "This device is known only when the script runs. A GPU's name is then ignored.",
            "None, unless it picks one of several GPUs: a process has one device.",
        )
    return ported


def _device(file: SourceFile, original: cst.Call, node: cst.Call) -> cst.Call | None:
    call = SourceCall(original, "device_name_or_function", node)
    if len(original.args) != 1 or call.is_opaque:
        return None
    (name,) = call.keywords
    call.set(name, _without_gpu(file, original.args[0].value, call.ported(name)))
    return call.node


RULES: dict[str, Rule] = dict.fromkeys(
    ("tf.device", "tf.Graph().device", "tf.get_default_graph().device"), _device
)
