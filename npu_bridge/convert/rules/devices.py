"""Replaces the GPUs in ``tf.device`` with the CPU, from which the adapter takes its ops."""

from __future__ import annotations

import re

import libcst as cst
from libcst import matchers

from npu_bridge.convert.calls import Rule, SourceCall, SourceFile

_GPU = re.compile(r"(?i)(?:device:)?(?:xla_)?gpu(?::(?:[0-9]+|\*))?(?![\w:])")
_STARTS_WITH_GPU = re.compile(r"(?i)/?(?:device:)?(?:xla_)?gpu:")
_FORMATTED = matchers.Call(func=matchers.Attribute(attr=matchers.Name("format")))


def _string_start(node: cst.CSTNode | None) -> str:
    """Return the literal start of a string, which may be formatted or concatenated."""
    if isinstance(node, cst.SimpleString):
        return node.raw_value
    if isinstance(node, cst.FormattedString) and node.parts:
        return node.parts[0].value if isinstance(node.parts[0], cst.FormattedStringText) else ""
    if isinstance(node, cst.BinaryOperation | cst.ConcatenatedString):
        return _string_start(node.left)
    if isinstance(node, cst.Call) and matchers.matches(node, _FORMATTED):
        return _string_start(cst.ensure_type(node.func, cst.Attribute).value)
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
    text = _string_start(value)
    if isinstance(value, cst.SimpleString):
        without = _GPU.sub("cpu:0", value.value)
        return cst.SimpleString(without, ported.lpar, ported.rpar) if _GPU.search(text) else ported
    if _STARTS_WITH_GPU.match(text):
        file.report(
            given,
            "All of these GPUs are now one device, so their towers run one after the other.",
            "To use several devices, build one tower, wrap its optimizer in "
            "NPUDistributedOptimizer, and start a rank for each.",
        )
        file.replaced.add(given)
        return cst.SimpleString('"/cpu:0"', ported.lpar, ported.rpar)
    is_host = "cpu" in text.lower() or matchers.matches(given, matchers.Name("None"))
    if not is_host:
        file.report(
            given,
            "This device is known only when the script runs. A GPU's name is then ignored.",
            "None, unless it picks one of several GPUs: a process has one device.",
        )
    return ported


def _device(file: SourceFile, call: SourceCall) -> cst.Call | None:
    if len(call.original.args) != 1 or call.has_star_args:
        return None
    (name,) = call.keywords
    call.set(name, _without_gpu(file, call.original.args[0].value, call.ported(name)))
    return call.node


RULES: dict[str, Rule] = dict.fromkeys(
    ("tf.device", "tf.Graph().device", "tf.get_default_graph().device"),
    ("device_name_or_function", _device),
)
