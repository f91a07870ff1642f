"""A session on the emulated device: it plans each kind of run once, then runs it on a stream."""

from __future__ import annotations

import dataclasses
import functools
import sys
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge import runtime
from npu_bridge.compat.tf1.looping_hooks import LoopResult
from npu_bridge.engine.backend.adapter import SessionBackend
from npu_bridge.engine.backend.errors import in_users_terms
from npu_bridge.engine.loop import Loops
from npu_bridge.engine.memory.inference import Shapes, infer_run_shapes
from npu_bridge.engine.observers import Observer, SkipWatcher, StepHook
from npu_bridge.engine.passes.precision import mode_of, policy_for
from npu_bridge.engine.pipeline import PassSettings
from npu_bridge.engine.planning import scheduling
from npu_bridge.engine.planning.device_graph import DeviceGraph, variables_in_collections
from npu_bridge.engine.planning.planner import Planner
from npu_bridge.engine.planning.signature import PLAIN, RunRequest, Signature, Step
from npu_bridge.engine.planning.subgraph import RunSubgraph
from npu_bridge.engine.shared import FrontEnd, SharedState
from npu_bridge.graph import facts
from npu_bridge.graph.nodes import node_name
from npu_bridge.options import OPTIMIZER_NAME, Options

_open_sessions: weakref.WeakSet[DeviceSession] = weakref.WeakSet()


class DeviceSession:
    """Runs `graph` on the device that `options` and the environment select. Thread-safe."""

    def __init__(
        self,
        graph: tf.Graph,
        options: Options,
        config: tf.ConfigProto | None = None,
        target: str = "",
        *,
        device: runtime.Device | None = None,
        observers: Sequence[Observer] = (),
        hook: StepHook | None = None,
        enforce_memory: bool = True,
        parallel_ops: bool = False,
        front_end: FrontEnd | None = None,
        chip: runtime.Chip | None = None,
        allows_hf32: bool | None = None,
    ) -> None:
        """Open the session. With `parallel_ops`, every step runs on TensorFlow's thread pool.

        It computes as `chip`, by default as the device's own.
        """
        device = device or runtime.get_device(runtime.select_device_id(options.session_device_id))
        self.device = device
        self.chip = chip = chip or runtime.chip_of(device)
        if chip and not options.precision_mode_v2:
            options = dataclasses.replace(options, precision_mode=mode_of(options, chip))
        self.options, self.hook, self.front_end = options, hook, front_end
        entries = config.graph_options.rewrite_options.custom_optimizers if config else ()
        self._announces = bool(front_end) or any(e.name == OPTIMIZER_NAME for e in entries)
        config, policy = _backend_config(config), policy_for(options, chip, allows_hf32)
        self._shared = shared = front_end.shared if front_end else SharedState()
        shared.start(options, device, enforce_memory)
        self.memory = shared.memory
        self._skips = SkipWatcher()
        self._observers = [hook, *observers] if hook else list(observers)
        taps = shared.recorder.taps if shared.recorder else {}
        rewrites = config.graph_options.rewrite_options
        settings = PassSettings(
            policy,
            (hook and hook.rounder) or (shared.rounder() if policy else None),
            is_local=not target,
            inlines_calls=not rewrites.disable_meta_optimizer
            and rewrites.function_optimization != rewrites.OFF,
            cancels_transposes=not rewrites.disable_meta_optimizer
            and rewrites.arithmetic_optimization != rewrites.OFF,
            keeps_functions=bool(front_end),
            hccl_timeout=options.hccl_timeout,
            probes=hook.probes if hook else {},
            taps={**front_end.dump_passes, **taps} if front_end and taps else taps,
        )
        declare = front_end.declare if front_end else variables_in_collections
        self.device_graph = known = DeviceGraph(graph, settings, declare)
        self._backend: Any = (
            front_end.backend(known) if front_end else SessionBackend(known, target, config)
        )
        is_free_to_order = not (parallel_ops or front_end)
        self._planner = Planner(
            known,
            self._backend,
            [*self._observers, *filter(None, [shared.recorder]), self._skips],
            allows_order=is_free_to_order and scheduling.allows_order(target, config),
            is_deterministic=bool(options.deterministic),
        )
        self.loops = Loops(self._planner.step, self._backend, options.iterations_per_loop)
        #: Like TensorFlow's own executors, which are far larger, plans last as long as the session.
        self._plans: dict[Signature, Step] = {}
        _open_sessions.add(self)

    def run(
        self,
        signature: Signature,
        feeds: Sequence[Any],
        request: RunRequest = PLAIN,
        stream: runtime.Stream | None = None,
    ) -> list[Any]:
        plan = self._plans.get(signature) or in_users_terms(self._plan, signature)
        stream = stream or self.device.current_stream()
        if self.hook is None:
            return stream.run(in_users_terms, plan, feeds, request)
        with self.hook.running(self.loops):
            return stream.run(in_users_terms, plan, feeds, request)

    @property
    def last_loop(self) -> LoopResult | None:
        return self.loops.last

    def has_just_skipped(self) -> bool:
        """Whether loss scaling has skipped one of the last steps."""
        return self._skips.has_just_skipped()

    def prepare(self, signature: Signature) -> Step:
        """Give the plan of a run, which is made if there is none yet."""
        return in_users_terms(self._plan, signature)

    def has_effect(self, signature: Signature) -> bool:
        """Whether such a run may change what a later one gives, or anything outside."""
        with self.device_graph.lock:
            self.device_graph.catch_up()
            ops = RunSubgraph(self.device_graph, signature).ops.values()
        return any(node.op in facts.LEAVES_A_TRACE for node in ops)

    def infer_shapes(self, signature: Signature, given: Shapes) -> dict[str, tf.TensorShape]:
        with self.device_graph.lock:
            self.device_graph.catch_up()
            return infer_run_shapes(self.device_graph.inlined, signature, given)

    def start_partial_run(self, signature: Signature) -> str:
        with self.device_graph.lock:
            extended = self._planner.partial_run_signature(self._admit(signature))
            return self._backend.start_partial_run(extended)

    def continue_partial_run(
        self, handle: str, feeds: Mapping[str, Any], fetches: Sequence[str]
    ) -> list[Any]:
        def run() -> list[Any]:
            converted = self._planner.partial_run_feeds(feeds)
            return self._backend.continue_partial_run(handle, converted, fetches)

        return self.device.current_stream().run(in_users_terms, run)

    def has_fixed_type_of(self, op: tf.Operation) -> bool:
        """Whether the script's own precision mode has already been applied to `op`."""
        known = self.device_graph
        lowers = known.precision and not (self.hook and self.hook.assumed_mode)
        return bool(lowers) and known.graph is op.graph and op.name in known.nodes

    def close(self) -> None:
        _open_sessions.discard(self)
        self._backend.close()
        self._plans = {}
        for observer in self._observers:
            observer.close()
        if self.front_end is None:
            self._shared.close()
        elif self.hook is None:
            self.memory.forget_shapes(self.device_graph)

    def _admit(self, signature: Signature) -> RunSubgraph:
        """Give what a run needs, once the device has room for it."""
        self.device_graph.catch_up()
        for name in map(node_name, (*signature.roots, *signature.supplied)):
            if name not in self.device_graph.nodes:  # Only a callable's names come unchecked.
                raise tf.errors.InvalidArgumentError(None, None, f"{name} is not in the graph.")
        subgraph = RunSubgraph(self.device_graph, signature)
        self.memory.admit(subgraph)
        return subgraph

    def _plan(self, signature: Signature) -> Step:
        with self.device_graph.lock:
            if signature not in self._plans:
                subgraph = self._admit(signature)
                plan = self.loops.plan(subgraph) or self._planner.step(subgraph)
                self._plans[signature] = self._with_first_run(plan, subgraph)
                if self._announces:
                    _announce_compilation()
            return self._plans[signature]

    def _with_first_run(self, plan: Step, subgraph: RunSubgraph) -> Step:
        """Wrap a plan so that its first run tells the memory account the shapes that it is fed."""

        def first_run(feeds: Sequence[Any], request: RunRequest) -> list[Any]:
            self._plans[subgraph.signature] = plan
            shapes = zip(subgraph.signature.feeds, map(np.shape, feeds), strict=False)
            self.memory.observe(
                RunSubgraph(subgraph.device_graph, subgraph.signature), dict(shapes)
            )
            return plan(feeds, request)

        return first_run


def open_sessions() -> list[DeviceSession]:
    return list(_open_sessions)


@functools.cache
def _announce_compilation() -> None:
    """Print the adapter's line once. Launch scripts search for it at any level of logging."""
    if sys.stderr is not None:
        sys.stderr.write(
            "I tf_adapter] The model has been compiled on the Ascend AI processor, "
            "which is emulated on the CPU by npu_bridge.\n"
        )


def _backend_config(config: tf.ConfigProto | None) -> tf.ConfigProto:
    """Copy the script's config for the backend. What it has switched off stays off."""
    backend = tf.ConfigProto()
    if config is not None:
        backend.CopyFrom(config)
    # Results must not depend on the host, so the device stays on the CPU whatever a script names.
    backend.allow_soft_placement = True
    backend.device_count["GPU"] = 0
    backend.experimental.optimize_for_static_graph = False  # Overlays make the graph grow.
    optimizers = backend.graph_options.rewrite_options.custom_optimizers
    for index in reversed(range(len(optimizers))):
        if optimizers[index].name == OPTIMIZER_NAME:
            del optimizers[index]
    return backend
