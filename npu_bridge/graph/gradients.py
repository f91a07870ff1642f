"""Tells the nodes of the backward pass, and the forward node that each belongs to.

The tags of `gradient_records` say so. Only for nodes that were imported without them, it is read
from the name scopes that TensorFlow gives to gradients.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from npu_bridge.compat.gradient_records import GRADIENT_TAG, unrecorded_ops
from npu_bridge.graph.inlined import InlinedGraph, caller_of, prefix_of
from npu_bridge.graph.nodes import user_name

_GRADIENT_SCOPE = re.compile(r"(?:^|/)(?:gradients(?:_\d+)?|gradient_tape)/")
_GRADIENT_OF = re.compile(r"(.+?)_grad(?:_\d+)?/")


class Gradients:
    def __init__(self, inlined: InlinedGraph) -> None:
        self._inlined = inlined
        self._unrecorded = unrecorded_ops(inlined.schema.graph)

    def is_backward(self, name: str) -> bool:
        """Whether the node is in the backward pass, if only to carry a tensor there."""
        if self._tag(name) is not None:
            return True
        if user_name(name) in self._unrecorded and (
            _GRADIENT_SCOPE.search(name) or self.forward_of(name)
        ):
            return True
        return bool(caller := caller_of(name)) and self.is_backward(caller)

    def forward_of(self, name: str) -> str | None:
        """The node whose gradient the node `name` helps to compute, if there is one."""
        prefix, positions = prefix_of(name), self._inlined.positions
        for path, is_beside in self._forward_paths(name, name.removeprefix(prefix)):
            # In a body, a node whose name a result has taken gets a suffix.
            for start in [prefix] if is_beside else self._forward_prefixes(name):
                for forward in (start + path, f"{start}{path}_0")[: 1 + bool(start)]:
                    if positions.get(forward, len(positions)) < positions[name]:
                        return forward
        return None

    def _tag(self, name: str) -> str | None:
        attrs = self._inlined.original(name).attr if name in self._inlined.nodes else {}
        return attrs[GRADIENT_TAG].s.decode() if GRADIENT_TAG in attrs else None

    def _forward_paths(self, name: str, local_name: str) -> Iterator[tuple[str, bool]]:
        """The names that the forward node may have, and whether it is in the same graph or body."""
        if tag := self._tag(name):
            depth, _, path = tag.partition(":")
            # An import may have added scopes to both names, or an export removed some.
            added = local_name.count("/") - int(depth) if depth else 0
            parts = [*local_name.split("/")[: max(added, 0)], *path.split("/")[max(-added, 0) :]]
            yield "/".join(parts), bool(depth)
        elif tag is None and user_name(name) in self._unrecorded:
            # TensorFlow puts the gradient of ``a/b`` in the scope ``<any>/a/b_grad``.
            path = match[1] if (match := _GRADIENT_OF.match(local_name)) else ""
            if (scope := _GRADIENT_SCOPE.search(path)) and scope.start():  # Imported.
                yield f"{path[: scope.start()]}/{path[scope.end() :]}", True
            while path := path.partition("/")[2]:
                yield path, True
                yield path, False

    def _forward_prefixes(self, name: str) -> list[str]:
        """The prefixes of the bodies in which the forward node of a node in a body may be."""
        caller, part = caller_of(name), prefix_of(name).removeprefix(caller_of(name))
        call = self._inlined.calls.get(self.forward_of(caller) or "") if caller else None
        if call is None:
            return [prefix_of(caller)]
        # The same branch comes first, since two branches may use one name.
        return sorted(map(call.prefix, call.bodies), key=lambda prefix: not prefix.endswith(part))
