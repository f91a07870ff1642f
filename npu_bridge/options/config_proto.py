"""Options as the ``NpuOptimizer`` entry of a `ConfigProto`."""

from __future__ import annotations

import difflib
import os
import re
from typing import Any

from npu_bridge.base import diagnostics
from npu_bridge.base.diagnostics import Kind
from npu_bridge.base.messages import must_be, show, suggestion
from npu_bridge.options.rules import Flag, IntegerFlag, ValueRule
from npu_bridge.options.table import KEYWORDS, OPTIONS
from npu_bridge.options.validated import Options, is_read

OPTIMIZER_NAME = "NpuOptimizer"


@diagnostics.checking_options()
def from_config_proto(config: Any) -> Options | None:
    """Return the options of a `ConfigProto`, or None if it does not ask for the device.

    Of several entries, the later wins. An unknown key, or a value in the wrong field, gets a
    warning; any other bad value a `ValueError` or `TypeError`.
    """
    if config is None:
        return None
    optimizers = config.graph_options.rewrite_options.custom_optimizers
    for name in (entry.name for entry in optimizers if entry.name != OPTIMIZER_NAME):
        is_close = difflib.get_close_matches(name.lower(), [OPTIMIZER_NAME.lower()], cutoff=0.85)
        if is_close or name.lower().startswith("npu"):
            diagnostics.warn(
                Kind.MISSPELT_ENTRY,
                f"The config has an optimizer entry named {show(name)}, which nothing reads, so "
                f"all of its options are lost. The device's is named {OPTIMIZER_NAME!r}.",
                about=name,
            )
    entries = [entry for entry in optimizers if entry.name == OPTIMIZER_NAME]
    if not entries:
        return None
    # Merely reading `parameter_map[key]` leaves an empty value behind.
    attrs = {
        key: attr
        for entry in entries
        for key, attr in entry.parameter_map.items()
        if attr.WhichOneof("value") is not None
    }
    if "use_off_line" in attrs and not _read("use_off_line", attrs["use_off_line"]):
        return None
    for key in sorted(attrs.keys() - OPTIONS.keys()):
        diagnostics.warn(
            Kind.OPTION,
            f"{OPTIMIZER_NAME} has no option {show(key)}, so it is ignored."
            + suggestion(key, OPTIONS),
            about=key,
        )
    values: dict[str, Any] = {}
    # In the table a feature's switch comes before its options.
    for name in OPTIONS:
        if name in attrs and is_read(name, values):
            values[name] = _read(name, attrs[name])
    return Options(**values)


def append_to_config_proto(options: Options, config: Any) -> None:
    """Add an ``NpuOptimizer`` entry that holds `options` to a `ConfigProto`, in place.

    As with the vendor's NPUEstimator, ``use_off_line`` and the keywords of `NPURunConfig` are
    written even at their defaults, unless None, and so override an earlier entry. Other options
    are written only where they differ from their defaults.
    """
    entry = config.graph_options.rewrite_options.custom_optimizers.add()
    entry.name = OPTIMIZER_NAME
    for name in ("use_off_line", *KEYWORDS, *options.changed()):
        value = getattr(options, name)
        if value is not None:
            field = OPTIONS[name].rule.field
            stored = os.fsencode(str(value)) if field == "s" else value
            setattr(entry.parameter_map[name], field, stored)


def _read(name: str, attr: Any) -> Any:
    spec = OPTIONS[name]
    field, wanted = attr.WhichOneof("value"), spec.rule.field
    value = getattr(attr, field)
    if field == wanted:
        return spec.check(name, value)
    if field not in ("b", "i", "f", "s"):
        raise TypeError(f"{name} must be set in the field .{wanted}. Received the field .{field}")
    checked = spec.check(name, convert_field(name, value, field, spec.rule))
    diagnostics.warn(
        Kind.OPTION,
        f"{name} belongs in the field .{wanted}, not .{field}. It is read here as "
        f"{show(checked)}, but a card would misread or refuse it.",
        about=name,
    )
    return checked


def convert_field(name: str, value: Any, field: str, rule: ValueRule) -> bool | int | str:
    """Return what `value`, found in `field`, means in the rule's own field."""
    wanted = rule.field
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    word = (os.fsdecode(value) if field == "s" else str(value)).strip().lower()
    if wanted == "s":
        return word
    # As in NPURunConfig, a bool may stand for a switch and never for a count.
    if isinstance(rule, Flag | IntegerFlag):
        word = {"true": "1", "false": "0"}.get(word, word)
    if not re.fullmatch(r"-?[0-9]{1,19}", word):
        expected = f"{rule.description}, in the field .{wanted} and not .{field}"
        raise ValueError(must_be(name, expected, value))
    return bool(int(word)) if wanted == "b" else int(word)
