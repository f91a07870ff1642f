"""Translates the usual arguments of ``Session.run``, and remembers what their names stand for.

TensorFlow works that out anew in each call, which takes a third of a small step. Whatever is
unusual or wrong is left to TensorFlow, so the errors are its own.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf
from numpy.typing import NDArray

from npu_bridge.compat.tf1.internals import RefVariable, ResourceVariable, SymbolicTensor
from npu_bridge.engine.planning.signature import Signature

#: Not their subclasses, for which a script may register another way to fetch and feed.
_ELEMENTS = frozenset([str, tf.Operation, SymbolicTensor, RefVariable, ResourceVariable])
_VALUES = (np.ndarray, np.generic, int, float, list, tuple)
_NUMBERS = "biuf"


class _Meaning(NamedTuple):
    signature: Signature
    fed: list[tuple[tf.Tensor, np.dtype[Any]]]
    fetched_ops: list[tf.Operation]
    #: For each fetch, its position among the signature's. None for an op, which gives no value.
    positions: list[int | None]


class PlainCall(NamedTuple):
    signature: Signature
    arrays: list[NDArray[Any]]
    #: Takes the values of the signature's fetches, and gives the result of the call.
    pack: Callable[[Sequence[Any]], Any]


class PlainCalls:
    def __init__(self, graph: tf.Graph) -> None:
        self._graph = graph
        #: Each entry holds its elements too, so that no other object can get their ids.
        self._meanings: dict[tuple[Any, ...], tuple[_Meaning | None, list[Any]]] = {}

    def translate(self, fetches: Any, feed_dict: Any) -> PlainCall | None:
        feeds = {} if feed_dict is None else feed_dict
        if type(feeds) is not dict:
            return None
        meaning = self._meaning(list(_leaves(fetches)), list(feeds))
        if meaning is None or not all(map(self._graph.is_fetchable, meaning.fetched_ops)):
            return None
        arrays = []
        for (tensor, dtype), value in zip(meaning.fed, feeds.values(), strict=True):
            array = _as_array(value, dtype)
            if array is None or not self._takes(tensor, array):
                return None
            arrays.append(array)

        def pack(values: Sequence[Any]) -> Any:
            return _nested(fetches, (None if i is None else values[i] for i in meaning.positions))

        return PlainCall(meaning.signature, arrays, pack)

    def _takes(self, tensor: tf.Tensor, array: NDArray[Any]) -> bool:
        return tensor.shape.is_compatible_with(array.shape) and self._graph.is_feedable(tensor)

    def _meaning(self, fetches: list[Any], feeds: list[Any]) -> _Meaning | None:
        elements = fetches + feeds
        if not _ELEMENTS.issuperset(map(type, elements)):
            return None
        key = (len(feeds), *[each if type(each) is str else id(each) for each in elements])
        if key not in self._meanings:
            find = self._graph.as_graph_element
            try:
                fed = [find(feed, allow_operation=False) for feed in feeds]
                self._meanings[key] = _meaning_of(list(map(find, fetches)), fed), elements
            except (KeyError, TypeError, ValueError):
                return None
        return self._meanings[key][0]


def _meaning_of(fetched: list[Any], fed: list[tf.Tensor]) -> _Meaning | None:
    ops = [each if isinstance(each, tf.Operation) else each.op for each in fetched]
    tensors = dict.fromkeys(each.name for each in fetched if isinstance(each, tf.Tensor))
    targets = dict.fromkeys(each.name for each in fetched if isinstance(each, tf.Operation))
    feeds = tuple(tensor.name for tensor in fed)
    if (
        not fetched
        or len({*feeds, *tensors}) < len(feeds) + len(tensors)
        or any(op.type.startswith("GetSessionHandle") for op in ops)
        or not all(t.dtype.is_numpy_compatible and _dtype(t).kind in _NUMBERS for t in fed)
    ):
        return None
    positions = {name: position for position, name in enumerate(tensors)}
    return _Meaning(
        Signature(feeds, tuple(tensors), tuple(targets)),
        [(tensor, _dtype(tensor)) for tensor in fed],
        ops,
        [positions.get(each.name) for each in fetched],
    )


def _dtype(tensor: tf.Tensor) -> np.dtype[Any]:
    return np.dtype(tensor.dtype.as_numpy_dtype)


def _as_array(value: Any, dtype: np.dtype[Any]) -> NDArray[Any] | None:
    if not isinstance(value, _VALUES) or (given := np.asarray(value)).dtype.kind not in _NUMBERS:
        return None
    array = given.astype(dtype, copy=False)
    return None if isinstance(value, int) and array != value else array


def _leaves(fetches: Any) -> Iterator[Any]:
    if type(fetches) in (list, tuple, dict):
        for each in fetches.values() if type(fetches) is dict else fetches:
            yield from _leaves(each)
    else:
        yield fetches


def _nested(fetches: Any, values: Iterator[Any]) -> Any:
    """Put `values` into the structure of `fetches`. ``tf.nest`` cannot sort the keys of hooks."""
    if type(fetches) is dict:
        return {key: _nested(each, values) for key, each in fetches.items()}
    if type(fetches) in (list, tuple):
        return type(fetches)([_nested(each, values) for each in fetches])
    return next(values)
