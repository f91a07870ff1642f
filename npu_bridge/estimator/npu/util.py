"""The vendor's path to the helpers for scripts that call ``Session.run``."""

from npu_bridge.training.sessions import (
    IterationPerLoop,
    keep_tensors_dtypes,
    set_graph_exec_config,
    set_iteration_per_loop,
    variable_initializer_in_host,
)

__all__ = [
    "IterationPerLoop",
    "keep_tensors_dtypes",
    "set_graph_exec_config",
    "set_iteration_per_loop",
    "variable_initializer_in_host",
]
