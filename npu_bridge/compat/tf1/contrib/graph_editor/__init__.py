"""``tf.contrib.graph_editor``: the part that selects, copies and rewires within one graph."""

from npu_bridge.compat.tf1.contrib.graph_editor.editing import (
    add_control_inputs,
    copy_with_input_replacements,
    reroute_ts,
    sgv,
)
from npu_bridge.compat.tf1.contrib.graph_editor.selection import (
    filter_ts,
    filter_ts_from_regex,
    get_backward_walk_ops,
    get_forward_walk_ops,
    select_ops,
)

__all__ = [
    "add_control_inputs",
    "copy_with_input_replacements",
    "filter_ts",
    "filter_ts_from_regex",
    "get_backward_walk_ops",
    "get_forward_walk_ops",
    "reroute_ts",
    "select_ops",
    "sgv",
]
