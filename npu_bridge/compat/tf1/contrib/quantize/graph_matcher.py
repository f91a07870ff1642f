"""Patterns of ops, by which scripts add quantization of their own."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import tensorflow.compat.v1 as tf


class MatchResult(dict[Any, tuple[tf.Operation, Any]]):
    """What each pattern matched, by the pattern and by its name."""

    def get_op(self, pattern_or_name: Any) -> tf.Operation | None:
        return self.get(pattern_or_name, (None, None))[0]

    def get_tensor(self, pattern_or_name: Any) -> tf.Tensor | None:
        return self.get(pattern_or_name, (None, None))[1]


class OpTypePattern:
    """Matches an op by its type and its inputs, if `inputs` are given.

    `op_type` is a type, several joined by ``|``, or ``*``.
    """

    def __init__(
        self,
        op_type: str,
        name: str | None = None,
        inputs: Sequence[Any] | None = None,
        ordered_inputs: bool = True,
    ) -> None:
        self.name = name
        self._types = op_type.split("|")
        self._inputs = [OpTypePattern(p) if isinstance(p, str) else p for p in inputs or ()]
        self._is_ordered = ordered_inputs

    def match(self, op: tf.Operation, tensor: tf.Tensor | None) -> MatchResult | None:
        fits = self._types == ["*"] or op.type in self._types
        if not fits or len(self._inputs) not in (0, len(op.inputs)):
            return None
        for order in [self._inputs] if self._is_ordered else itertools.permutations(self._inputs):
            parts = [p.match(x.op, x) for p, x in zip(order, op.inputs, strict=False)]
            if all(parts):
                result = MatchResult(item for part in filter(None, parts) for item in part.items())
                result.update(dict.fromkeys({self, self.name or self}, (op, tensor)))
                return result
        return None


class OneofPattern:
    def __init__(self, sub_patterns: Sequence[Any]) -> None:
        self._patterns = sub_patterns

    def match(self, op: tf.Operation, tensor: tf.Tensor | None) -> MatchResult | None:
        return next(filter(None, (pattern.match(op, tensor) for pattern in self._patterns)), None)


class GraphMatcher:
    def __init__(self, pattern: OpTypePattern | OneofPattern) -> None:
        self._pattern = pattern

    def match_op(self, op: tf.Operation) -> MatchResult | None:
        return self._pattern.match(op, None)

    def match_ops(self, ops: Iterable[tf.Operation]) -> Iterator[MatchResult]:
        return filter(None, map(self.match_op, ops))

    def match_graph(self, graph: tf.Graph) -> Iterator[MatchResult]:
        return self.match_ops(graph.get_operations())
