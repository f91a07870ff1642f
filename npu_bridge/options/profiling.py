"""The forms that ``profiling_options`` takes, and their checks."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from npu_bridge.base import diagnostics
from npu_bridge.base.diagnostics import Kind
from npu_bridge.base.messages import must_be, show, suggestion
from npu_bridge.options.files import parse_json
from npu_bridge.options.rules import Choice, Path, Text, ValueRule

_OLD_TRACES = ("training_trace", "task_trace", "op_trace")
_SWITCHES = (*_OLD_TRACES, "task_time", "hccl", "aicpu", "l2", "msproftx", "runtime_api")
_KEYS: dict[str, ValueRule] = {
    "output": Path("the path of a folder"),
    **dict.fromkeys(_SWITCHES, Choice("on", "off")),
    **dict.fromkeys(("fp_point", "bp_point", "aic_metrics", "storage_limit"), Text()),
}


class ProfilingSettings(NamedTuple):
    """What the profiler is to record, and where."""

    output: str
    #: Whether to write the timeline and the table of ops.
    task_trace: bool
    #: Whether to write the table of steps.
    training_trace: bool
    fp_point: str
    bp_point: str


def to_settings(text: str | None) -> ProfilingSettings:
    """Read the result of `to_json`. If no trace is "on", all that are not "off" are recorded."""
    settings = json.loads(text or "{}")
    task = {settings.get(key) for key in ("task_trace", "op_trace", "task_time")}
    training = {settings.get("training_trace")}
    is_chosen = "on" in task | training
    task_trace, training_trace = (
        "on" in switches if is_chosen else "off" not in switches for switches in (task, training)
    )
    fp_point, bp_point = ((settings.get(key) or "").strip() for key in ("fp_point", "bp_point"))
    return ProfilingSettings(
        settings.get("output") or ".", task_trace, training_trace, fp_point, bp_point
    )


def to_json(options: object, **points: str | None) -> str | None:
    """Check the options, in any of their forms, and return them as JSON text; None if blank.

    `points` are the older form's ``fp_point`` and ``bp_point``, which became keys.
    """
    settings = {**_to_mapping(options), **{key: op for key, op in points.items() if op}}
    checked = {key: _check_setting(key, value) for key, value in settings.items()}
    output = checked.get("output")
    if output and os.path.exists(output) and not os.path.isdir(output):
        raise ValueError(must_be("profiling_options['output']", "a folder, not a file", output))
    return json.dumps(checked, default=str) if checked else None


def _to_mapping(options: object) -> Mapping[Any, Any]:
    if options is None:
        return {}
    if isinstance(options, Mapping):
        return options
    if isinstance(options, list | tuple):
        return _from_traces(options)
    if not isinstance(options, str | bytes):
        raise TypeError(must_be("profiling_options", "a JSON object as text, or a dict", options))
    text = os.fsdecode(options)
    if not text.strip():
        return {}
    words = [word.strip() for word in text.split(":")]
    if all(word.isidentifier() for word in words) and any("trace" in word for word in words):
        return _from_traces(words)
    settings = parse_json(text, "profiling_options", strict=True)
    if not isinstance(settings, dict):
        raise ValueError(must_be("profiling_options", "a JSON object", text))
    return settings


def _from_traces(traces: Sequence[Any]) -> dict[str, str]:
    if not traces or any(trace not in _OLD_TRACES for trace in traces):
        rule = "one or more of " + ", ".join(map(repr, _OLD_TRACES))
        raise ValueError(must_be("profiling_options in the older form", rule, traces))
    return dict.fromkeys(traces, "on")


def _check_setting(key: object, value: object) -> Any:
    if not isinstance(key, str):
        raise ValueError(must_be("A key of profiling_options", "text", key))
    if key not in _KEYS:
        diagnostics.warn(
            Kind.OPTION,
            f"profiling_options has an unknown key {show(key)}, which is ignored."
            + suggestion(key, _KEYS),
            about="profiling_options",
        )
        return value
    try:
        return _KEYS[key].check(f"profiling_options[{show(key)}]", value)
    except TypeError as error:  # The argument's own type was right.
        raise ValueError(str(error)) from None
