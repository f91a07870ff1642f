"""The classes that hand `NPURunConfig` a group of options. Each checks its values when made."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from npu_bridge.base.diagnostics import checking_options
from npu_bridge.base.messages import must_be, show, suggests_keywords
from npu_bridge.options import profiling
from npu_bridge.options.table import OPTIONS

G = TypeVar("G", bound="type[OptionGroup]")


class OptionGroup:
    """Arguments that each set one option of the table."""

    def __post_init__(self) -> None:
        self.option_values()

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            # Scripts read the vendor's private spelling, such as `_enable_dump`.
            if name.startswith("_") and name[1:] in vars(self):
                return vars(self)[name[1:]]
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    @classmethod
    def option_names(cls) -> dict[str, str]:
        """Return the name of the option that each argument sets."""
        return {
            argument: name
            for argument in getattr(cls, "__dataclass_fields__", ())
            for name in (argument, f"experimental_{argument}")
            if name in OPTIONS
        }

    def option_values(self) -> dict[str, Any]:
        """Check the attributes as they are now, and return them under their options' names."""
        return {
            name: OPTIONS[name].check(argument, getattr(self, argument))
            for argument, name in self.option_names().items()
        }


def group_values(argument: str, group: object, expected: type[OptionGroup]) -> dict[str, Any]:
    """Return the options of `group`, which is an `expected` or None."""
    if group is None:
        return {}
    if not isinstance(group, expected):
        raise ValueError(must_be(argument, f"None or an instance of {expected.__name__}", group))
    return group.option_values()


def _suggests_keywords(cls: G) -> G:
    checked = checking_options()(suggests_keywords(cls.__init__))
    cls.__init__ = checked  # type: ignore[method-assign]
    return cls


@_suggests_keywords
@dataclasses.dataclass
class ProfilingConfig(OptionGroup):
    """Whether to profile, and how. The options are checked only when profiling is enabled.

    `profiling_options` is a JSON object as text, or a dict, or in the older forms a list of
    traces or ``"task_trace:training_trace"``. The last three arguments belong to the older form.
    """

    enable_profiling: bool = False
    profiling_options: str | Mapping[str, Any] | Sequence[str] | None = None
    fp_point: str | None = None
    bp_point: str | None = None
    enable_options: Sequence[str] | None = dataclasses.field(default=None, kw_only=True)

    @classmethod
    def option_names(cls) -> dict[str, str]:
        return {"enable_profiling": "profiling_mode", "profiling_options": "profiling_options"}

    def option_values(self) -> dict[str, Any]:
        if not OPTIONS["profiling_mode"].check("enable_profiling", self.enable_profiling):
            return {}
        if self.profiling_options and self.enable_options:
            raise ValueError(
                "enable_options is the older form of profiling_options: give only one. "
                f"Received: {show(self.enable_options)} and {show(self.profiling_options)}"
            )
        options = self.profiling_options
        if not options and self.enable_options is not None:
            options = self.enable_options
        text = profiling.to_json(options, fp_point=self.fp_point, bp_point=self.bp_point)
        return {"profiling_mode": True, "profiling_options": text}


@_suggests_keywords
@dataclasses.dataclass
class DumpConfig(OptionGroup):
    """Which tensors to save: those of chosen steps, or those of ops that overflow."""

    enable_dump: bool = False
    dump_path: str | os.PathLike[str] | None = None
    dump_step: str | int | None = None
    dump_mode: str | None = "output"
    enable_dump_debug: bool = False
    dump_debug_mode: str | None = "all"
    dump_data: str | None = "tensor"
    dump_layer: str | None = None


@_suggests_keywords
@dataclasses.dataclass
class DynamicInputConfig(OptionGroup):
    """The fixed choice of shapes ("gears") for the inputs. Ignored if any argument is None."""

    input_shape: str | None
    dynamic_dims: str | None
    dynamic_node_type: int | None

    def option_values(self) -> dict[str, Any]:
        values = super().option_values()
        return {} if None in values.values() else values


@_suggests_keywords
@dataclasses.dataclass
class MemoryConfig(OptionGroup):
    """How a card's compiler lays memory out."""

    atomic_clean_policy: int = 0
    static_memory_policy: int = 0
    memory_optimization_policy: str | None = None


@_suggests_keywords
@dataclasses.dataclass
class GraphMemoryOptimizeConfig(OptionGroup):
    """How a card's compiler trades time for memory: ``"auto"``, ``"manual"`` or None."""

    recompute: str | None = None
    graph_slice: str | None = None

    def option_values(self) -> dict[str, Any]:
        try:
            return super().option_values()
        except TypeError as error:  # Here the vendor raises ValueError for a wrong type too.
            raise ValueError(str(error)) from None


@_suggests_keywords
@dataclasses.dataclass
class ExperimentalConfig(OptionGroup):
    """The vendor's experimental settings."""

    logical_device_cluster_deploy_mode: str = "LB"
    logical_device_id: str | None = None
    model_deploy_mode: str | None = None
    model_deploy_devicelist: str | None = None
    graph_memory_optimize_config: GraphMemoryOptimizeConfig | None = None
    enable_graph_parallel: bool | None = None
    graph_parallel_option_path: str | os.PathLike[str] | None = None
    graph_compiler_cache_dir: str | os.PathLike[str] | None = None
    resource_config_path: str | os.PathLike[str] | None = None
    accelerate_train_mode: str | None = None

    def option_values(self) -> dict[str, Any]:
        return super().option_values() | group_values(
            "graph_memory_optimize_config",
            self.graph_memory_optimize_config,
            GraphMemoryOptimizeConfig,
        )
