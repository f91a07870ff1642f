"""``Graph``: a named TensorFlow graph with its inputs and outputs, from wherever it came."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import must_be
from npu_bridge.ge import sources
from npu_bridge.ge.errors import as_ge_error

_NAME = re.compile(r"\w[\w.+-]*")
_MAX_BYTES = 160

#: Names, or the tensors, ops and variables that have them.
Elements = Sequence[Any] | None


class Graph:
    """A copy of what `outputs` need of a graph. Later changes to the original do not reach it.

    Args:
        name: Starts the names of its files, so it is a word: letters, digits and ``_.+-``.
        graph_def: A ``GraphDef``, a ``tf.Graph``, or the path of a frozen graph or a SavedModel.
        inputs: The tensors that `Session.run_graph` is given. By default the placeholders that are
            needed, or those of a SavedModel's signature.
        outputs: The tensors that it returns. An op among them, or ``"^name"``, is only run. By
            default the values that nothing reads, or those of the signature.
        signature: A SavedModel's signature, if not the default one.
    """

    @as_ge_error()
    def __init__(
        self,
        name: str,
        graph_def: tf.GraphDef | tf.Graph | str | bytes | os.PathLike[str],
        inputs: Elements = None,
        outputs: Elements = None,
        *,
        signature: str | None = None,
    ) -> None:
        self._name = _checked_name(name)
        input_names, output_names = _names("inputs", inputs), _names("outputs", outputs)
        if isinstance(graph_def, str | bytes | os.PathLike):
            self._source = sources.from_path(graph_def, input_names, output_names, signature)
        elif isinstance(graph_def, tf.GraphDef | tf.Graph) and signature is None:
            self._source = sources.from_graph(graph_def, input_names, output_names)
        else:
            rule = "a path" if signature else "a GraphDef, a tf.Graph or a model's path"
            raise TypeError(must_be("graph_def", rule, type(graph_def)))

    @property
    def name(self) -> str:
        return self._name

    @property
    def input_names(self) -> list[str]:
        return [argument.name for argument in self._source.program.inputs]

    def __repr__(self) -> str:
        return f"<Graph {self._name!r} of {len(self._source.program.nodes)} nodes>"


def _checked_name(name: object) -> str:
    if not (isinstance(name, str) and _NAME.fullmatch(name) and len(name.encode()) <= _MAX_BYTES):
        rule = f"up to {_MAX_BYTES} bytes of letters, digits and '_.+-', the first none of '.+-'"
        raise ValueError(must_be("A graph's name", rule, name))
    return name


def _names(argument: str, elements: Elements) -> list[str] | None:
    if elements is None:
        return None
    if not isinstance(elements, list | tuple):
        raise TypeError(must_be(argument, "a list", elements))
    names = []
    for element in elements:
        name = element if isinstance(element, str) else getattr(element, "name", None)
        if not isinstance(name, str):
            raise TypeError(must_be(f"Each of {argument}", "a name, a tensor or an op", element))
        names.append(f"^{name}" if isinstance(element, tf.Operation) else name)
    return names
