"""`Options`, and the rules that tie one option to another."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

from npu_bridge.base import diagnostics
from npu_bridge.base.diagnostics import Kind
from npu_bridge.base.messages import must_be, show
from npu_bridge.options import profiling
from npu_bridge.options.rules import InputFile
from npu_bridge.options.table import OPTIONS, OptionTable

_CHANGE_ONE = "Change one of the two options."
_GEAR_OPTIONS = ("input_shape", "dynamic_dims", "dynamic_node_type")
_EXCLUSIVE_PAIRS = (
    ("precision_mode", "precision_mode_v2"),
    ("enable_compress_weight", "compress_weight_conf"),
    ("mix_compile_mode", "dynamic_dims"),
)


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Options(OptionTable):
    """A checked, hashable set of options, with an attribute for each ``parameter_map`` key.

    Values are in their normal form, and those of a feature that is off have their defaults, so
    sets that mean the same are equal.
    """

    @diagnostics.checking_options()
    def __post_init__(self) -> None:
        values = {name: spec.check(name, getattr(self, name)) for name, spec in OPTIONS.items()}
        for name, spec in OPTIONS.items():
            if not is_read(name, values):
                values[name] = spec.default
        values["profiling_options"] = profiling.to_json(values["profiling_options"])
        vars(self).update(values)
        self._check_pairs()
        self._check_gears()
        self._check_folders()
        self._warn_of_card_limits()

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self.changed().items())
        return f"Options({settings})"

    @property
    def is_observed(self) -> bool:
        """Whether profiling or a dump is on. Either needs each op to run as a kernel of its own."""
        return self.profiling_mode or self.enable_dump or self.enable_dump_debug

    def changed(self) -> dict[str, Any]:
        """Return the options that differ from their defaults."""
        return {
            name: value
            for name, spec in OPTIONS.items()
            if (value := getattr(self, name)) != spec.default
        }

    def _check_pairs(self) -> None:
        for first, second in _EXCLUSIVE_PAIRS:
            if getattr(self, first) and getattr(self, second):
                raise ValueError(
                    f"{first} and {second} cannot be used together. "
                    f"Received: {self._describe(first, second)}"
                )
        if self.optypelist_for_implmode and not self.op_select_implmode:
            raise ValueError(
                "optypelist_for_implmode needs op_select_implmode. "
                f"Received: {self._describe('optypelist_for_implmode', 'op_select_implmode')}"
            )

    def _check_gears(self) -> None:
        if len({getattr(self, name) is None for name in _GEAR_OPTIONS}) > 1:
            raise ValueError(
                "input_shape, dynamic_dims and dynamic_node_type must be set together. "
                f"Received: {self._describe(*_GEAR_OPTIONS)}"
            )
        if self.input_shape and self.dynamic_dims:
            shapes = [entry.rpartition(":")[2] for entry in self.input_shape.split(";")]
            unknowns = sum(shape.count("-1") for shape in shapes)
            if any(gear.count(",") + 1 != unknowns for gear in self.dynamic_dims.split(";")):
                raise ValueError(
                    "Each gear of dynamic_dims must have one value for each -1 of input_shape, "
                    f"which has {unknowns}. Received: {self._describe(*_GEAR_OPTIONS[:2])}"
                )

    def _check_folders(self) -> None:
        if self.enable_dump or self.enable_dump_debug:
            path = self.dump_path
            if not path or (os.path.exists(path) and not os.path.isdir(path)):
                raise ValueError(must_be("dump_path", "a folder when a dump is enabled", path))
            _warn_if_missing("dump_path", path)
        if self.profiling_mode:
            output = profiling.to_settings(self.profiling_options).output
            _warn_if_missing("profiling_options['output']", output)
        if self.aoe_mode and self.work_path:
            _warn_if_missing("work_path", self.work_path)

    def _warn_of_card_limits(self) -> None:
        for name, value in self.changed().items():
            if isinstance(OPTIONS[name].rule, InputFile) and not os.path.isfile(value):
                diagnostics.warn(
                    Kind.MISSING_FILE,
                    f"{name} is ignored, because there is no file {show(value)}.",
                    "Correct the path, which starts from the working folder, or remove the option.",
                    about=name,
                )
        mode = self.precision_mode or self.precision_mode_v2 or ""
        if self.modify_mixlist and "mix" not in mode:
            diagnostics.warn(
                Kind.OPTION_CONFLICT,
                "A card refuses modify_mixlist without a mixed precision_mode. Here its black list "
                "holds in every mode.",
                _CHANGE_ONE,
                about="modify_mixlist",
            )
        if self.iterations_per_loop > 1 and self.dynamic_graph_execute_mode == "lazy_recompile":
            diagnostics.warn(
                Kind.OPTION_CONFLICT,
                "iterations_per_loop above 1 works here with dynamic_graph_execute_mode="
                "'lazy_recompile', but a card would refuse it.",
                _CHANGE_ONE,
                about="iterations_per_loop",
            )

    def _describe(self, *names: str) -> str:
        return ", ".join(f"{name}={show(getattr(self, name))}" for name in names)


def _warn_if_missing(option: str, folder: str) -> None:
    if not os.path.isdir(folder):
        diagnostics.warn(
            Kind.OPTION,
            f"{option} {show(folder)} does not exist. That works here, but a card would refuse it.",
            "Create the folder first.",
            about=option.partition("[")[0],
        )


def is_read(name: str, values: Mapping[str, Any]) -> bool:
    """Whether the option's feature is on, given the checked values of its switches."""
    switches = OPTIONS[name].only_with
    return not switches or any(values.get(switch) for switch in switches)
