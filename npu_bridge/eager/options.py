"""``npu_device.global_options()``: the table's options as attributes, checked at the assignment.

It does not import TensorFlow.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from typing import Any

from npu_bridge import log
from npu_bridge.base import diagnostics
from npu_bridge.base.diagnostics import Kind
from npu_bridge.base.messages import must_be, show, suggestion
from npu_bridge.options import Options, profiling
from npu_bridge.options.config_proto import convert_field
from npu_bridge.options.rules import Choice, Flag, Integer
from npu_bridge.options.table import OPTIONS
from npu_bridge.options.validated import is_read

# The options that this adapter has, by group.
_LAYOUT = {
    "": """
        precision_mode precision_mode_v2 modify_mixlist customize_dtypes op_precision_mode
        fusion_switch_file graph_memory_max_size variable_memory_max_size hcom_parallel
        hcom_multi_mode is_tailing_optimization op_compiler_cache_mode op_compiler_cache_dir
        graph_compiler_cache_dir graph_run_mode overflow_flag deterministic enable_exception_dump
        enable_small_channel external_weight jit_compile ac_parallel_enable topo_sorting_mode
        stream_sync_timeout event_sync_timeout graph_exec_timeout op_debug_config debug_dir
        enable_scope_fusion_passes stream_max_parallel_num variable_format_optimize
        op_select_implmode optypelist_for_implmode op_debug_level
    """,
    "dump_config": """
        enable_dump enable_dump_debug dump_path dump_step dump_layer dump_mode dump_debug_mode
        dump_data
    """,
    "profiling_config": "enable_profiling profiling_options",
    "aoe_config": "aoe_mode work_path aoe_config_file",
    "memory_config": "atomic_clean_policy static_memory_policy",
    "experimental": "enable_graph_parallel graph_parallel_option_path resource_config_path",
    "experimental.multi_branches_config": "input_shape dynamic_dims dynamic_node_type",
    "experimental.graph_memory_optimize_config": "recompute graph_slice",
    "experimental.logical_device_deploy_config": (
        "logical_device_cluster_deploy_mode logical_device_id"
    ),
    "experimental.model_deploy_config": "model_deploy_mode model_deploy_devicelist",
}
_DEPRECATED = (
    "variable_format_optimize",
    "op_select_implmode",
    "optypelist_for_implmode",
    "op_debug_level",
)
# Where this adapter's defaults and lists of values differ from the table's.
_TRACES = dict.fromkeys(("training_trace", "task_trace", "hccl", "aicpu"), "on")
_DEFAULTS = {
    "enable_small_channel": False,
    "graph_exec_timeout": None,
    "hcom_multi_mode": None,
    "op_compiler_cache_mode": "enable",
    "profiling_options": json.dumps({"output": ".", **_TRACES, "aic_metrics": "PipeUtilization"}),
    "work_path": "./",
}
_CHOICES: dict[str, list[Any] | None] = {
    "aoe_mode": ["1", "2", "4"],
    "atomic_clean_policy": [0, 1],
    "dynamic_node_type": ["0"],
    "enable_small_channel": [True, False],
    "graph_slice": ["auto"],
    "hcom_multi_mode": None,
    "op_debug_level": [0, 1, 2, 3, 4],
    "op_select_implmode": ["high_performance", "high_precision"],
    "static_memory_policy": [0, 1, 2],
    "topo_sorting_mode": [0, 1, None],
}

_frozen: Options | None = None


class OptionValue:
    """One option: its `value` as text, its `default`, and its list of values, `optional`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.key = next(
            key for key in (name, f"experimental_{name}", "profiling_mode") if key in OPTIONS
        )
        self.default = _DEFAULTS.get(name, OPTIONS[self.key].default)
        self.optional = _CHOICES.get(name, _choices(self.key))
        self.value = _to_text(self.default)
        self.is_set = False

    def __repr__(self) -> str:
        return f"OptionValue({self.name}={self.value!r})"

    def check_listed(self, value: Any) -> None:
        if self.optional is None or value in self.optional:
            return
        message = must_be(self.name, "one of " + ", ".join(map(repr, self.optional)), value)
        if self.default is not None and not isinstance(value, type(self.default)):
            raise TypeError(message)
        hint = suggestion(value, map(str, self.optional)) if isinstance(value, str) else ""
        raise ValueError(message + (f".{hint}" if hint else ""))

    def parse(self, text: str | None) -> Any:
        """Check `text` by the table's rule, and return the value that `Options` takes."""
        declaration = OPTIONS[self.key]
        if self.key == "profiling_options":
            return profiling.to_json(text)
        if text and declaration.rule.field != "s":
            return declaration.check(
                self.name, convert_field(self.name, text, "s", declaration.rule)
            )
        return declaration.check(self.name, text)


class OptionNamespace:
    """A group of options. Reading an attribute gives an `OptionValue`, or an inner group."""

    def __init__(self, path: str = "") -> None:
        members = vars(self)
        members.update({name: OptionValue(name) for name in _LAYOUT[path].split()})
        for inner in filter(None, _LAYOUT):
            parent, _, name = inner.rpartition(".")
            if parent == path:
                members[name] = OptionNamespace(inner)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(_unknown(name, self))

    @diagnostics.checking_options()
    def __setattr__(self, name: str, value: Any) -> None:
        option = vars(self).get(name)
        if option is None:
            raise ValueError(_unknown(name, self))
        if isinstance(option, OptionNamespace):
            raise ValueError(f"{name} is a group of options: set one of {_names(option)} in it.")
        option.check_listed(value)
        text = _to_text(value)
        # The options of a feature that is still off are checked by `freeze`, if it is on by then.
        if is_read(option.key, {other.key: other.value == "1" for other in _options_of(self)}):
            option.parse(text)
        is_repeat = option.is_set and option.value == text
        if _frozen is not None and not is_repeat and option in _options_of(_global):
            diagnostics.warn(
                Kind.OPTION,
                f"{name} is set after npu_device.open(), which has read the options. A card "
                "would ignore it, and so it has no effect here.",
                "Set it before the first call of npu_device.open().",
                about=name,
            )
        option.value, option.is_set = text, True

    def as_dict(self) -> dict[str, str]:
        """Return the options that are not None, those of inner groups too, as text."""
        return {each.name: each.value for each in _options_of(self) if each.value is not None}


class RunContextOptions(OptionNamespace):
    """The options of one `npu_run_context`. They have no effect on a CPU."""


def global_options() -> OptionNamespace:
    """Return the process's options. Set them before the first `npu_device.open`."""
    return _global


def run_context_options() -> RunContextOptions:
    """Return new options for `npu_run_context`."""
    return RunContextOptions()


@diagnostics.checking_options()
def freeze() -> Options:
    """Return the global options as they were at the first call that did not raise."""
    global _frozen
    if _frozen is None:
        options = list(_options_of(_global))
        switches = {option.key: option.value == "1" for option in options}
        given = [each for each in options if each.is_set or each.name == "profiling_options"]
        _frozen = Options(
            **{each.key: each.parse(each.value) for each in given if is_read(each.key, switches)}
        )
        for option in given:
            if option.name in _DEPRECATED:
                log.warn_once(f"The option {option.name} is deprecated on a card.")
    return _frozen


def _options_of(group: OptionNamespace) -> Iterator[OptionValue]:
    for member in vars(group).values():
        yield from _options_of(member) if isinstance(member, OptionNamespace) else (member,)


def _choices(key: str) -> list[Any] | None:
    rule = OPTIONS[key].rule
    if isinstance(rule, Choice):
        return list(rule.choices)
    if isinstance(rule, Flag):
        return [True, False]
    if isinstance(rule, Integer) and rule.high < 10:
        return list(range(rule.low, rule.high + 1))
    return None


def _to_text(value: Any) -> str | None:
    if value is None:
        return None
    if isinstance(value, str | bytes | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, dict):
        return json.dumps(value, default=str)
    is_whole = isinstance(value, float) and value.is_integer()
    return str(int(value) if is_whole or str(value) in ("True", "False") else value)


def _names(group: OptionNamespace) -> str:
    return ", ".join(sorted(vars(group)))


def _unknown(name: str, group: OptionNamespace) -> str:
    homes = [f"{path}.{name}".lstrip(".") for path in _LAYOUT if name in _LAYOUT[path].split()]
    hint = f" It is global_options().{homes[0]}." if homes else suggestion(name, vars(group))
    return f"This group has no option {show(name)}.{hint} It has: {_names(group)}"


_global = OptionNamespace()
