"""An ONNX node as the function for its op sees it, and the registry of those functions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import onnx
import tensorflow.compat.v1 as tf
from numpy.typing import NDArray

from npu_bridge.base.messages import show
from npu_bridge.compat.tf1.internals import tag_scope

Array = NDArray[Any]
#: A tensor for each output of a node. None stands for one that the node does not ask for.
Results: TypeAlias = tf.Tensor | Sequence[tf.Tensor | None]
#: On a part that takes an input past the node's entry.
UNROUNDED_TAG = "_npu_onnx_unrounded"


class UnsupportedError(Exception):
    """The node cannot be imported. The text names what is lacking, as in "mode='cubic'"."""


class Values(Protocol):
    """What the importer knows of a graph's values, by their ONNX names."""

    def tensor(self, name: str) -> tf.Tensor: ...

    def constant(self, name: str) -> Array | None: ...

    def weight(self, name: str, array: Array) -> tf.Tensor: ...

    def subgraph(self, graph: onnx.GraphProto) -> list[tf.Tensor]: ...


class Node:
    """One node. Sizes of its inputs may be open, and so in rare cases may their ranks."""

    def __init__(self, proto: onnx.NodeProto, opset: int, values: Values) -> None:
        self.type: str = proto.op_type
        self.opset = opset
        self._proto, self._values = proto, values
        self._schema = onnx.defs.get_schema(proto.op_type, opset)
        self._unread = {attribute.name for attribute in proto.attribute}

    @property
    def input_count(self) -> int:
        return len(self._proto.input)

    @property
    def output_count(self) -> int:
        return len(self._proto.output)

    @property
    def inputs(self) -> list[tf.Tensor]:
        return [self.input(position) for position in range(self.input_count)]

    def has_input(self, position: int) -> bool:
        return position < self.input_count and bool(self._proto.input[position])

    def has_output(self, position: int) -> bool:
        return position < self.output_count and bool(self._proto.output[position])

    def input(self, position: int) -> tf.Tensor:
        """Give an input as data, which a precision mode rounds."""
        return self._values.tensor(self._proto.input[position])

    def unrounded(self, position: int) -> tf.Tensor:
        """Give an input that this node does not round, such as one on which sizes depend."""
        data = self.input(position)
        with tag_scope(UNROUNDED_TAG, "yes"):
            return tf.identity(data)

    def constant(self, position: int) -> Array | None:
        """Give an input's value, if it is there and known before the model runs."""
        has_it = self.has_input(position)
        return self._values.constant(self._proto.input[position]) if has_it else None

    def required_constant(self, position: int) -> Array:
        if (value := self.constant(position)) is None:
            name = self._schema.inputs[position].name
            raise UnsupportedError(f"an input {show(name)} that is not constant")
        return value

    def weight(self, position: int, array: Array) -> tf.Tensor:
        """Give `array`, a rearranged form of a constant input, as data.

        An array that goes straight into a TensorFlow op is never rounded, and must be small.
        """
        return self._values.weight(self._proto.input[position], array)

    def attribute(self, name: str, default: Any = None) -> Any:
        """Give an attribute's value, else its default in this opset, else `default`."""
        self._unread.discard(name)
        given = (each for each in self._proto.attribute if each.name == name)
        found = next(given, None) or self._default(name)
        return default if found is None else _value_of(found)

    def subgraph(self, name: str) -> list[tf.Tensor]:
        """Build the graph in an attribute, which takes no inputs, and give its outputs."""
        return self._values.subgraph(self.attribute(name))

    def ignored_attributes(self) -> Iterator[str]:
        """Yield each attribute that was never read, though it is not at its default."""
        for given in self._proto.attribute:
            if given.name in self._unread:
                default = self._default(given.name)
                if default is None or _value_of(default) != _value_of(given):
                    yield f"{given.name}={show(_value_of(given))}"

    def _default(self, name: str) -> onnx.AttributeProto | None:
        declared = self._schema.attributes.get(name)
        return declared.default_value if declared and declared.default_value.type else None


class OpFunction(NamedTuple):
    build: Callable[[Node], Results]
    #: The family in the card's op table that decides its precision. None: it is never rounded.
    card_family: str | None


#: By the type of op, and then by the first opset that each is for.
FUNCTIONS: dict[str, dict[int, OpFunction]] = {}


def op(
    types: str, card_family: str | None, since: int = 1
) -> Callable[[Callable[[Node], Results]], Callable[[Node], Results]]:
    """Register a function for each of `types`, from an opset on and until the next function's."""

    def register(build: Callable[[Node], Results]) -> Callable[[Node], Results]:
        for op_type in types.split():
            FUNCTIONS.setdefault(op_type, {})[since] = OpFunction(build, card_family)
        return build

    return register


def function_for(op_type: str, opset: int) -> OpFunction | None:
    versions = FUNCTIONS.get(op_type, {})
    return versions.get(max((since for since in versions if since <= opset), default=0))


def _value_of(attribute: onnx.AttributeProto) -> Any:
    """Give text as `str`, and a tensor as an array."""
    value = onnx.helper.get_attribute_value(attribute)
    if attribute.type == attribute.STRINGS:
        return [text.decode(errors="replace") for text in value]
    if attribute.type == attribute.TENSOR:
        return onnx.numpy_helper.to_array(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else value
