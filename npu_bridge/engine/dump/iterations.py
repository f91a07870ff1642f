"""Counters for v1 loops. Iterations run side by side, so a tap has to be told which one it sees."""

from __future__ import annotations

from collections.abc import Collection

import tensorflow.compat.v1 as tf

from npu_bridge.engine.mirror import Mirror
from npu_bridge.engine.nodes import make_const, make_node, node_name

_INT = tf.int64


class IterationCounters:
    """Each counter is a vector: the iteration of every loop around a node, outermost first."""

    def __init__(self, mirror: Mirror, needed: Collection[str], suffix: str) -> None:
        #: The nodes to add to the mirror.
        self.nodes: list[tf.NodeDef] = []
        self._suffix = suffix
        self._frames: dict[str, tuple[bytes, ...]] = {}
        self._entries: dict[bytes, tf.NodeDef] = {}
        self._conditions: dict[bytes, str] = {}
        self._counters: dict[bytes, str] = {}
        for name, node in mirror.originals.items():
            if name in needed and mirror.loop_depths[name]:
                self._note(node)

    def counter_for(self, name: str) -> str | None:
        frames = self._frames.get(name, ())
        return self._counter(frames) if frames else None

    def _note(self, node: tf.NodeDef) -> None:
        frames = max((self._frames.get(node_name(source), ()) for source in node.input), key=len)
        if node.op.endswith("Enter"):
            frames = (*frames, node.attr["frame_name"].s)
            if node.op == "Enter" and not node.attr["is_constant"].b:
                self._entries.setdefault(frames[-1], node)
        elif node.op.endswith("Exit"):
            frames = frames[:-1]
        elif node.op == "LoopCond":
            self._conditions[frames[-1]] = node.name
        self._frames[node.name] = frames

    def _counter(self, frames: tuple[bytes, ...]) -> str | None:
        frame = frames[-1]
        if frame not in self._counters and frame in self._entries and frame in self._conditions:
            outer = self._counter(frames[:-1]) if frames[:-1] else None
            if outer or not frames[:-1]:
                self._counters[frame] = self._build(frame, outer, len(frames))
        return self._counters.get(frame)

    def _build(self, frame: bytes, outer: str | None, depth: int) -> str:
        entry, condition = self._entries[frame], self._conditions[frame]
        prefix = f"{condition}{self._suffix}"

        def add(label: str, op: str, *inputs: str, **attrs: object) -> str:
            self.nodes.append(make_node(f"{prefix}/{label}", op, inputs, **attrs))
            return f"{prefix}/{label}"

        def constant(label: str, value: object, after: str, dtype: tf.DType = _INT) -> str:
            self.nodes.append(make_const(f"{prefix}/{label}", value, dtype, after))
            return f"{prefix}/{label}"

        # It starts just when one of the loop's own variables does, be that fed or in a branch.
        begun = add("begun", "Identity", *entry.input, T=entry.attr["T"])
        start = constant("zero", [0], begun)
        if outer:
            axis = constant("axis", 0, begun, tf.int32)
            start = add("start", "ConcatV2", outer, start, axis, N=2, T=_INT, Tidx=tf.int32)
        settings = {key: entry.attr[key] for key in ("frame_name", "parallel_iterations")}
        entered = add("enter", "Enter", start, T=_INT, **settings)
        counter = add("count", "Merge", entered, f"{prefix}/next", N=2, T=_INT)
        switch = add("switch", "Switch", counter, condition, T=_INT)
        body = add("body", "Identity", f"{switch}:1", T=_INT)
        stride = constant("stride", [0] * (depth - 1) + [1], body)
        add("next", "NextIteration", add("add", "AddV2", body, stride, T=_INT), T=_INT)
        return counter
