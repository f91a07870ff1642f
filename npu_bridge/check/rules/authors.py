"""Tells the ops that a script has asked for from those that a library builds for its own ends."""

from __future__ import annotations

import itertools
import re
from pathlib import PurePath

from npu_bridge.check.rules.step_graph import StepGraph
from npu_bridge.graph import imported
from npu_bridge.graph.source_lines import is_users, traceback_of

#: Wrappers that a call passes through on its way to the function that the script has named.
_WRAPPERS = re.compile(
    r"tensorflow/python/(util|autograph)/|npu_bridge/compat/(patches|tf1/behaviour)\.py|^<"
)
#: The modules whose functions each stand for one op, or only carry the script's own code.
_PLAIN = re.compile(
    r"""tensorflow/python/(framework|eager|data)/
    | tensorflow/python/ops/(gen_\w+|(array|clip|control_flow|functional|linalg|math|nn|random)_ops
        |array_ops_stack|cond|cond_v2|map_fn|tensor_\w+_overrides?|variable_scope|variables
        |weak_tensor_ops|while_loop|while_v2)\.py
    | keras/src/backend\.py""",
    re.VERBOSE,
)
#: These build again the ops that a script has named earlier, or in another program.
_REBUILDS = re.compile(r"framework/importer\.py|keras/src/layers/core/tf_op_layer\.py")


def is_inside_library(step: StepGraph, name: str) -> bool:
    """Whether the op is a part of something larger, such as a layer, a metric or an optimizer."""
    if imported.is_part(name):
        return True
    forward = step.roles.gradients.forward_of(name) or name
    files = [frame.filename for frame in traceback_of(step.device_graph.graph, forward)]
    inner = itertools.takewhile(lambda file: not is_users(file), reversed(files))
    paths = [PurePath(file).as_posix() for file in inner]
    called = (p for p in reversed(paths) if not _WRAPPERS.search(p) and "__autograph_" not in p)
    first = next(called, None)
    return not (first is None or _PLAIN.search(first) or any(map(_REBUILDS.search, paths)))
