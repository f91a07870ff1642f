"""A session on the emulated device: it plans each kind of run once, then runs it on a stream."""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge import runtime
from npu_bridge.compat.tf1.looping_hooks import LoopResult
from npu_bridge.engine.backend.errors import in_users_terms
from npu_bridge.engine.loop import Loops
from npu_bridge.engine.memory import MemoryLedger
from npu_bridge.engine.memory.inference import Shapes, infer_shapes
from npu_bridge.engine.observers import Observer, SkipWatcher
from npu_bridge.engine.passes.precision import Rounder, policy_for
from npu_bridge.engine.pipeline import Tapper
from npu_bridge.engine.planning import scheduling
from npu_bridge.engine.planning.mirror import Mirror
from npu_bridge.engine.planning.planner import Planner
from npu_bridge.engine.planning.signature import PLAIN, RunRequest, Signature, Step
from npu_bridge.engine.planning.subgraph import RunSubgraph
from npu_bridge.graph import facts
from npu_bridge.graph.nodes import node_name
from npu_bridge.ops import native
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
        rounder: Rounder | None = None,
        probes: Sequence[Tapper] = (),
        observers: Sequence[Observer] = (),
        enforce_memory: bool = True,
        own_matmul: bool = False,
        parallel_ops: bool = False,
    ) -> None:
        """With `parallel_ops`, no step runs in order. `own_matmul` is for serving."""
        self.options = options
        entries = config.graph_options.rewrite_options.custom_optimizers if config else ()
        self._is_the_adapters = any(entry.name == OPTIMIZER_NAME for entry in entries)
        policy, config = policy_for(options), _backend_config(config)
        device = device or runtime.get_device(runtime.select_device_id(options.session_device_id))
        self.device = device
        self._observers = list(observers)
        taps: Sequence[Tapper] = ()
        if options.is_observed:
            from npu_bridge.engine.observers.recording import Recorder  # Seldom needed.

            self._observers.append(recorder := Recorder(options, device.id))
            taps = recorder.taps
        if not target:
            # Observers need every op's output, so do not fuse. Results are identical.
            native.ask_for_kernels(config, fuses_ops=not (self._observers or probes))
        self._skips = SkipWatcher()
        self._observers.append(self._skips)
        self._mirror = mirror = Mirror(
            graph,
            target,
            config,
            policy=policy,
            rounder=rounder,
            hccl_timeout=options.hccl_timeout,
            own_matmul=own_matmul,
            probes=probes,
            taps=taps,
        )
        self._planner = Planner(
            mirror,
            self._observers,
            allows_order=not parallel_ops and scheduling.allows_order(target, config),
            is_deterministic=bool(options.deterministic),
        )
        self.loops = Loops(self._planner.step, options.iterations_per_loop)
        self.memory = MemoryLedger(device, options, mirror.lock, enforce=enforce_memory)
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
        return (stream or self.device.current_stream()).run(in_users_terms, plan, feeds, request)

    @property
    def last_loop(self) -> LoopResult | None:
        return self.loops.last

    def has_just_skipped(self) -> bool:
        """Whether loss scaling has skipped one of the last steps."""
        return self._skips.has_just_skipped()

    def prepare(self, signature: Signature) -> None:
        """Make the plan of a run ahead of it."""
        in_users_terms(self._plan, signature)

    def has_effect(self, signature: Signature) -> bool:
        """Whether such a run may change what a later one gives, or anything outside."""
        with self._mirror.lock:
            self._mirror.catch_up()
            ops = RunSubgraph(self._mirror, signature).ops.values()
        return any(node.op in facts.LEAVES_A_TRACE for node in ops)

    def infer_shapes(self, signature: Signature, given: Shapes) -> dict[str, tf.TensorShape]:
        with self._mirror.lock:
            self._mirror.catch_up()
            return infer_shapes(self._mirror.inlined, signature, given)

    def start_partial_run(self, signature: Signature) -> str:
        with self._mirror.lock:
            return self._planner.start_partial_run(self._admit(signature))

    def continue_partial_run(
        self, handle: str, feeds: Mapping[str, Any], fetches: Sequence[str]
    ) -> list[Any]:
        stream = self.device.current_stream()
        return stream.run(
            in_users_terms, self._planner.continue_partial_run, handle, feeds, fetches
        )

    def has_fixed_type_of(self, op: tf.Operation) -> bool:
        """Whether the script's precision mode has already been applied to `op`."""
        mirror = self._mirror
        return bool(mirror.precision) and mirror.graph is op.graph and op.name in mirror.nodes

    def close(self) -> None:
        _open_sessions.discard(self)
        self._mirror.backend.close()
        self._plans = {}
        for observer in self._observers:
            observer.close()
        self.memory.release()
        native.trim_pool()

    def _admit(self, signature: Signature) -> RunSubgraph:
        """Give what a run needs, once the device has room for it."""
        self._mirror.catch_up()
        for name in map(node_name, (*signature.roots, *signature.supplied)):
            if name not in self._mirror.nodes:  # Only a callable's names come unchecked.
                raise tf.errors.InvalidArgumentError(None, None, f"{name} is not in the graph.")
        subgraph = RunSubgraph(self._mirror, signature)
        self.memory.admit(subgraph)
        return subgraph

    def _plan(self, signature: Signature) -> Step:
        with self._mirror.lock:
            if signature not in self._plans:
                subgraph = self._admit(signature)
                plan = self.loops.plan(subgraph) or self._planner.step(subgraph)
                self._plans[signature] = self._with_first_run(plan, subgraph)
                if self._is_the_adapters:
                    _announce_compilation()
            return self._plans[signature]

    def _with_first_run(self, plan: Step, subgraph: RunSubgraph) -> Step:
        """The first run of a plan tells the ledger the shapes that it is fed.

        It may be the only one, as for initializers, so the pool does not keep what it used.
        """

        def first_run(feeds: Sequence[Any], request: RunRequest) -> list[Any]:
            self._plans[subgraph.signature] = plan
            shapes = zip(subgraph.signature.feeds, map(np.shape, feeds), strict=False)
            self.memory.observe(RunSubgraph(subgraph.mirror, subgraph.signature), dict(shapes))
            try:
                return plan(feeds, request)
            finally:
                native.trim_pool()

        return first_run


def open_sessions() -> list[DeviceSession]:
    return list(_open_sessions)


@functools.cache
def _announce_compilation() -> None:
    """Launch scripts search for these words, or for "tf_adapter", at any level of logging."""
    if sys.stderr is not None:
        sys.stderr.write(
            "I tf_adapter] The model has been compiled on the Ascend AI processor, "
            "which is emulated on the CPU by npu_bridge.\n"
        )


def _backend_config(config: tf.ConfigProto | None) -> tf.ConfigProto:
    """The script's own. What it has switched off, such as ``remapping``, stays off."""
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
