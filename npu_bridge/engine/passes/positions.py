"""Adds nodes that tell a dump's tap its step and iteration, since several may run at once.

A *position* is a vector: the number of the step, and then the iteration of every loop around a
node, outermost first. A step that is not fed a number has -1.
"""

from __future__ import annotations

import tensorflow.compat.v1 as tf

from npu_bridge.engine.passes.calls import CallExtension, ExtraTensor
from npu_bridge.engine.passes.scope import Scope
from npu_bridge.graph import facts
from npu_bridge.graph.inlined import Call, InlinedGraph, caller_of, prefix_of
from npu_bridge.graph.nodes import make_const, make_node
from npu_bridge.graph.walks import Frames, needed_by

#: The position outside the v1 loops of a graph or a body. In a graph, it is the tensor to feed.
START = "npu/_npu_position"
TYPE = tf.int64


def start(added: list[tf.NodeDef]) -> None:
    """Add the node `START` of a graph."""
    default = make_const(f"{START}/default", [-1], TYPE)
    shape = tf.AttrValue(shape=tf.TensorShape([1]).as_proto())
    fed = make_node(START, "PlaceholderWithDefault", [default.name], dtype=TYPE, shape=shape)
    added += [default, fed]


def position_of(name: str, inlined: InlinedGraph, added: list[tf.NodeDef]) -> str:
    """Give the tensor with the position of the inlined node `name`, as its own scope names it."""
    return _counter(name, inlined.frames.get(name, ()), inlined, added)


def through_call(call: Call, scope: Scope, extension: CallExtension) -> None:
    name, dtype = call.node.name.removeprefix(scope.prefix), TYPE.as_datatype_enum
    position = position_of(call.node.name, scope.inlined, extension.outside)
    if call.is_loop:
        after = position if scope.is_in_loop(name) else None
        position = _begun(f"{name}/_npu_position", position, after, extension.outside)
        length = _length(call.node.name, scope.inlined) + 1
        following = _advanced(START, START, length, extension.inside.setdefault("body", []))
        extension.results.append(
            ExtraTensor(dtype, f"{name}/_npu_position/end", {"body": following})
        )
    extension.arguments.append(ExtraTensor(dtype, position, dict.fromkeys(call.bodies, START)))


def _length(name: str, inlined: InlinedGraph, frames: Frames | None = None) -> int:
    own = len(inlined.frames.get(name, ()) if frames is None else frames)
    if caller := caller_of(name):
        return own + inlined.calls[caller].is_loop + _length(caller, inlined)
    return own + 1


def _counter(name: str, frames: Frames, inlined: InlinedGraph, added: list[tf.NodeDef]) -> str:
    prefix = prefix_of(name)
    if not frames:
        if not prefix:
            start(added)
        return START

    def add(label: str, op: str, *inputs: str, **attrs: object) -> str:
        added.append(make_node(f"{stem}/{label}", op, inputs, **attrs))
        return f"{stem}/{label}"

    condition = inlined.conditions[prefix, frames]
    entry, stem = _entry(condition, inlined), f"{condition.removeprefix(prefix)}/_npu_position"
    # It starts just when one of the loop's own variables does, be that fed or in a branch.
    sources = (source.replace(prefix, "", 1) for source in entry.input)
    begun = add("begun", "Identity", *sources, T=entry.attr["T"])
    first = _begun(stem, _counter(name, frames[:-1], inlined, added), begun, added)
    settings = {k: v for k, v in entry.attr.items() if k in ("frame_name", "parallel_iterations")}
    entered = add("enter", "Enter", first, T=TYPE, **settings)
    counter = add("count", "Merge", entered, f"{stem}/next", N=2, T=TYPE)
    switch = add("switch", "Switch", counter, condition.removeprefix(prefix), T=TYPE)
    body = add("body", "Identity", f"{switch}:1", T=TYPE)
    add(
        "next",
        "NextIteration",
        _advanced(stem, body, _length(name, inlined, frames), added),
        T=TYPE,
    )
    return counter


def _entry(condition: str, inlined: InlinedGraph) -> tf.NodeDef:
    """Find the first ``Enter`` of a loop's variables that its condition depends on."""
    frames = inlined.frames[condition]

    def is_outside(node: tf.NodeDef) -> bool:
        return inlined.frames.get(node.name, ())[: len(frames)] != frames

    inside = needed_by(inlined.nodes, [condition], stop=is_outside)
    nodes = (inlined.nodes[name] for name in inlined.in_order(inside))
    return next(
        node
        for node in nodes
        if node.op in facts.ENTERS
        and inlined.frames[node.name] == frames
        and not inlined.schema.attr(node, "is_constant").b
    )


def _begun(stem: str, outer: str, after: str | None, added: list[tf.NodeDef]) -> str:
    zero = make_const(f"{stem}/zero", [0], TYPE, after)
    axis = make_const(f"{stem}/axis", 0, tf.int32, after)
    inputs = [outer, zero.name, axis.name]
    added += [
        zero,
        axis,
        make_node(f"{stem}/start", "ConcatV2", inputs, N=2, T=TYPE, Tidx=tf.int32),
    ]
    return f"{stem}/start"


def _advanced(stem: str, position: str, length: int, added: list[tf.NodeDef]) -> str:
    stride = make_const(f"{stem}/stride", [0] * (length - 1) + [1], TYPE, position)
    added += [stride, make_node(f"{stem}/advanced", "AddV2", [position, stride.name], T=TYPE)]
    return f"{stem}/advanced"
