"""Builds a step around one call of an XLA function."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.engine.backends import xla_rounding
from npu_bridge.engine.backends.partition import Partition
from npu_bridge.engine.functions import make_function
from npu_bridge.engine.mirror import Mirror
from npu_bridge.engine.nodes import (
    copy_into,
    data_inputs,
    make_const,
    make_node,
    needed_by,
    node_name,
    split_input,
    tensor_name,
    type_list,
)
from npu_bridge.engine.signature import Signature

_numbers = itertools.count()


class CompiledStep:
    """Adds to the mirror a second way to compute `signature`, with the same state.

    The function changes nothing, so it can be compiled and tried without taking a step.
    """

    def __init__(self, mirror: Mirror, signature: Signature, parts: Partition) -> None:
        self._mirror = mirror
        self._scope = f"npu_xla_{next(_numbers)}"
        self._fed = frozenset(signature.feeds)
        self._inside = {node.name: node for node in parts.inside}
        self._after = parts.after
        self._postponed = parts.postponed
        self._before_postponed = needed_by(mirror.nodes, parts.postponed, self._fed)
        self._call = f"{self._scope}/call"
        self._done = f"{self._scope}/done"
        self._results: dict[str, int] = {}

        copies = [self._copied(node) for node in parts.after.values()]
        fetches = tuple(map(self._moved, signature.fetches))
        targets = [
            node_name(self._moved(f"^{target}"))
            for target in (*signature.targets, *parts.postponed)
        ]
        nodes = self._main_call()
        shape_nodes, connections = self._shape_call(parts.shaped_inside)
        trials = [
            tf.NodeDef(
                name=f"{call.name}/trial", op=call.op, input=data_inputs(call), attr=call.attr
            )
            for call in (nodes[0], *shape_nodes)
        ]
        self._trials = tuple(trial.name for trial in trials)
        self._arguments = tuple(dict.fromkeys(name for trial in trials for name in trial.input))
        taps = [
            make_node(
                f"{self._scope}/argument_{i}", "Identity", [name], T=tf.as_dtype(self._type(name))
            )
            for i, name in enumerate(self._arguments)
        ]
        mirror.add([*nodes, *shape_nodes, *trials, *taps, *copies])
        #: What to fetch to see the values that XLA takes.
        self.arguments = tuple(f"{tap.name}:0" for tap in taps)
        #: What to run in place of `signature`.
        self.signature = signature._replace(
            fetches=fetches,
            targets=tuple(dict.fromkeys([*targets, self._done])),
            connections=connections,
        )

    def warm_up(self, values: Sequence[Any]) -> None:
        """Compile, by a call on `values` of the `arguments` whose results go nowhere."""
        self._mirror.compile(Signature(self._arguments, (), self._trials))(values)

    def _is_inside(self, source: str) -> bool:
        is_fed = source[0] != "^" and tensor_name(source) in self._fed
        return not is_fed and node_name(source) in self._inside

    def _moved(self, source: str) -> str:
        """Where a node after the call finds the input `source`."""
        name, index = split_input(source)
        if index is not None and tensor_name(source) in self._fed:
            return source
        if name in self._after:
            return f"^{self._scope}/{name}" if index is None else f"{self._scope}/{name}:{index}"
        if name not in self._inside or not self._inside[name].input:
            return source
        if index is None:
            return f"^{self._done}"
        return f"{self._call}:{self._results.setdefault(tensor_name(source), len(self._results))}"

    def _copied(self, node: tf.NodeDef) -> tf.NodeDef:
        moved = list(map(self._moved, node.input))
        if any(source.startswith((f"{self._call}:", f"^{self._done}")) for source in moved):
            moved.append(f"^{self._done}")
            if node.name not in self._before_postponed:
                moved += [self._moved(f"^{name}") for name in self._postponed]
        inputs = [*(s for s in moved if s[0] != "^"), *{s for s in moved if s[0] == "^"}]
        return copy_into(self._scope, node, inputs)

    def _main_call(self) -> list[tf.NodeDef]:
        results = {name: self._type(name) for name in self._results}
        body = []
        peaks: dict[int, list[str]] = {}
        for node in self._inside.values():
            if node.op not in xla_rounding.ROUNDING_OPS:
                body.append(node)
                continue
            nodes, peak = xla_rounding.expand(node)
            body += nodes
            if peak is not None:
                peaks.setdefault(node.attr["type"].type, []).append(peak)

        # The largest magnitude is rounded outside, by the kernel that raises the flag.
        flags = []
        for dtype, names in peaks.items():
            name = f"npu_peak_{dtype}"
            body += [
                make_node(f"{name}/all", "Pack", names, T=tf.float32, N=len(names)),
                make_const(f"{name}/axis", 0, tf.int32),
                make_node(name, "Max", [f"{name}/all", f"{name}/axis"], T=tf.float32),
            ]
            source = [f"{self._call}:{len(results)}"]
            flags.append(
                make_node(f"{self._scope}/{name}", "NpuRound", source, type=tf.as_dtype(dtype))
            )
            results[f"{name}:0"] = tf.float32.as_datatype_enum

        call = self._call_of(self._call, body, results)
        waits = {s for node in self._inside.values() for s in node.input if s[0] == "^"}
        waits = {s for s in waits if not self._is_inside(s) and s[1:] not in self._postponed}
        done = make_node(self._done, "NoOp", [f"^{node.name}" for node in (call, *flags)])
        call.input.extend(sorted(waits))
        return [call, *flags, done]

    def _shape_call(
        self, random_ops: list[tf.NodeDef]
    ) -> tuple[list[tf.NodeDef], tuple[tuple[str, str], ...]]:
        """A second function gives the shapes of random ops. XLA folds it to constants."""
        if not random_ops:
            return [], ()
        stand_ins: dict[str, tf.NodeDef] = {}
        for node in random_ops:
            dtype = tf.as_dtype(node.attr["dtype"].type)
            zero = make_const(f"{node.name}/_npu_zero", 0, dtype)
            attrs = {"T": dtype, "index_type": node.attr["T"]}
            fill = make_node(node.name, "Fill", [node.input[0], zero.name], **attrs)
            stand_ins |= {zero.name: zero, fill.name: fill}
        for node in self._inside.values():
            is_rounding = node.op in xla_rounding.ROUNDING_OPS
            plain = make_node(node.name, "Identity", node.input, T=tf.float32)
            stand_ins[node.name] = plain if is_rounding else node
        shapes = {tensor_name(node.input[0]): node.attr["T"].type for node in random_ops}
        call = self._call_of(f"{self._scope}/shapes", list(stand_ins.values()), shapes)
        return [call], tuple((f"{call.name}:{i}", shape) for i, shape in enumerate(shapes))

    def _call_of(self, name: str, nodes: list[tf.NodeDef], results: dict[str, int]) -> tf.NodeDef:
        """Make a function of those `nodes` that `results` need, and give a node that calls it."""
        pure = {}
        for node in nodes:
            pure[node.name] = tf.NodeDef(name=node.name, op=node.op, input=data_inputs(node))
            for key, value in node.attr.items():
                if key[0] != "_":
                    pure[node.name].attr[key].CopyFrom(value)
        sources = {tensor_name(source) for node in pure.values() for source in node.input}
        outer = {s for s in sources if s in self._fed or node_name(s) not in pure}
        needed = needed_by(pure, results, outer)
        body = [node for node in pure.values() if node.name in needed]
        used = (tensor_name(source) for node in body for source in node.input)
        arguments = {source: self._type(source) for source in used if source in outer}

        function = make_function(
            name.replace("/", "_"), body, arguments, results, self._mirror.schema
        )
        function.attr["_XlaMustCompile"].b = function.attr["_noinline"].b = True
        self._mirror.add_functions([function])
        return make_node(
            name,
            "PartitionedCall",
            arguments,
            f=tf.AttrValue(func=tf.NameAttrList(name=function.signature.name)),
            Tin=type_list(arguments.values()),
            Tout=type_list(results.values()),
            _XlaMustCompile=True,
        )

    def _type(self, tensor: str) -> int:
        name, index = split_input(tensor)
        return self._mirror.schema.output_types(self._mirror.nodes[name])[index or 0]
