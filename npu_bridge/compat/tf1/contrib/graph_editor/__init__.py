"""``tf.contrib.graph_editor``: the part that selects, copies and rewires within one graph."""

# ruff: noqa: F403
from npu_bridge.compat.tf1.contrib.graph_editor.editing import *
from npu_bridge.compat.tf1.contrib.graph_editor.selection import *

__all__ = ()  # A star import binds only 1.15's names.
