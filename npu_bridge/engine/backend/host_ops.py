"""Nodes of the engine's own that call back into Python."""

from __future__ import annotations

import secrets
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.compat.tf1.internals import register_py_func
from npu_bridge.graph.nodes import make_node, type_list

#: TensorFlow keeps only the text of what a callback raises, so the exception waits here, with a
#: text of its own. Of several callbacks that fail in one run, only one is asked for.
_failures: deque[tuple[str, BaseException]] = deque(maxlen=16)


class HostOps:
    """Makes the nodes, and keeps their functions alive: TensorFlow holds them only weakly."""

    def __init__(self) -> None:
        self._functions: list[Callable[..., Any]] = []

    def node(
        self,
        name: str,
        function: Callable[..., Any],
        inputs: Sequence[str] = (),
        input_types: Sequence[int] = (),
        output_types: Sequence[int] = (),
    ) -> tf.NodeDef:
        """Make a stateful node that calls `function` with its inputs as arrays."""

        def call(*arrays: Any) -> Any:
            try:
                return function(*arrays)
            except StopIteration:  # TensorFlow makes it an OutOfRangeError.
                raise
            except BaseException as failure:
                text = f"A callback of the engine has failed ({secrets.token_hex(8)})."
                _failures.append((text, failure))
                raise RuntimeError(text) from None

        self._functions.append(call)
        types = {"Tin": type_list(input_types), "Tout": type_list(output_types)}
        return make_node(name, "PyFunc", inputs, token=register_py_func(call), **types)


def failure_behind(error: Exception) -> BaseException | None:
    """Give what a callback raised, if that caused `error`. Ctrl-C can wipe its text."""
    for entry in tuple(_failures):
        text, failure = entry
        is_interrupt = isinstance(failure, KeyboardInterrupt) and isinstance(error, RuntimeError)
        if text in str(error) or is_interrupt:
            _failures.remove(entry)
            return failure
    return None
