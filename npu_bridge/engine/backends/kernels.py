"""Builds a step whose matrix multiplies and pooling gradients are this package's own."""

from __future__ import annotations

import itertools

from npu_bridge.engine.backends.partition import NotCompilableError, Partition
from npu_bridge.engine.mirror import Mirror
from npu_bridge.engine.nodes import copy_into, node_name, tensor_name
from npu_bridge.engine.own_kernels import kernel_for
from npu_bridge.engine.signature import Signature
from npu_bridge.ops import native

_numbers = itertools.count()


def with_own_kernels(mirror: Mirror, signature: Signature, parts: Partition) -> Signature:
    """Copy the step's arithmetic in the mirror, and give what runs it on the same state."""
    nodes = [node for node in (*parts.inside, *parts.after.values()) if node.input]
    if not native.available() or not any(map(kernel_for, nodes)):
        raise NotCompilableError("there is no native kernel for it")
    scope, copied = f"npu_kernels_{next(_numbers)}", {node.name for node in nodes}

    def moved(source: str) -> str:
        if node_name(source) not in copied or tensor_name(source) in signature.feeds:
            return source
        return f"^{scope}/{source[1:]}" if source[0] == "^" else f"{scope}/{source}"

    swapped = [kernel_for(node) or node for node in nodes]
    mirror.add([copy_into(scope, node, map(moved, node.input)) for node in swapped])
    shapes = {tensor_name(node.input[0]) for node in parts.shaped_inside}
    return signature._replace(
        fetches=tuple(map(moved, signature.fetches)),
        targets=tuple(moved(f"^{target}")[1:] for target in signature.targets),
        connections=tuple((moved(shape), shape) for shape in shapes if moved(shape) != shape),
    )
