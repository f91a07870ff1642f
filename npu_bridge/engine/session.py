"""A session on the emulated device: it plans each kind of run once, then runs it on a stream."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge import runtime
from npu_bridge.engine import adapter
from npu_bridge.engine.backends import Chooser
from npu_bridge.engine.loop import Loop, LoopState, StepLimit, is_loop_op
from npu_bridge.engine.memory import MemoryLedger
from npu_bridge.engine.memory.inference import Shapes, infer_shapes
from npu_bridge.engine.mirror import Mirror
from npu_bridge.engine.precision import Rounder, policy_for
from npu_bridge.engine.signature import Signature, Step
from npu_bridge.engine.steps import StepCompiler
from npu_bridge.options import Options

#: A step, or a loop of steps.
Plan = Step

MAX_PLANS = 256


def _backend_config(config: tf.ConfigProto | None, options: Options) -> tf.ConfigProto:
    backend = tf.ConfigProto()
    if config is not None:
        backend.CopyFrom(config)
    # Results must not depend on the host, so the device stays on the CPU whatever a script names.
    backend.allow_soft_placement = True
    backend.device_count["GPU"] = 0
    rewrites = backend.graph_options.rewrite_options
    if not options.is_observed:
        rewrites.remapping = rewrites.DEFAULT  # Scripts turn fusing off, since a card does its own.
    optimizers = rewrites.custom_optimizers
    for index in reversed(range(len(optimizers))):
        if optimizers[index].name == "NpuOptimizer":
            del optimizers[index]
    return backend


def _run_and_copy(plan: Plan, feeds: Sequence[Any], metadata: Any) -> list[Any]:
    """What a callable fetches may share memory with a variable, a constant or a dataset's cache."""
    values = plan(feeds, metadata)
    return [value.copy() if isinstance(value, np.ndarray) else value for value in values]


class DeviceSession:
    """Runs `graph` on the device that `options` and the environment select. Thread-safe."""

    def __init__(
        self,
        graph: tf.Graph,
        options: Options,
        config: tf.ConfigProto | None = None,
        target: str = "",
        rounder: Rounder | None = None,
        enforce_memory: bool = True,
        *,
        device: runtime.Device | None = None,
        tunes: bool = True,
        own_kernels: bool = False,
    ) -> None:
        """Unless it `tunes`, it tries no other backend. `own_kernels` are then in every plan."""
        self.options = options
        policy = policy_for(options)
        device = device or runtime.get_device(runtime.select_device_id(options.session_device_id))
        self.device = device
        self._backend = adapter.Backend(target, _backend_config(config, options))
        self._mirror = Mirror(
            graph, self._backend, policy, rounder, options.hccl_timeout, own_kernels
        )
        self._planning = threading.RLock()
        self.chooser = Chooser(self._mirror, self._planning, bool(options.deterministic), tunes)
        self._steps = StepCompiler(self._mirror, options, self.device.id, self.chooser)
        self._loops = LoopState(self._mirror, options.iterations_per_loop)
        self._plans: dict[Signature, Plan] = {}
        self.memory = MemoryLedger(
            self.device, self._mirror, options, self._planning, enforce=enforce_memory
        )

    def run(
        self,
        signature: Signature,
        feeds: Sequence[Any],
        metadata: Any = None,
        stream: runtime.Stream | None = None,
    ) -> list[Any]:
        plan = self._plans.get(signature) or self._plan(signature, feeds)
        return (stream or self.device.current_stream()).run(_run_and_copy, plan, feeds, metadata)

    def prepare(self, signature: Signature) -> None:
        """Make the plan of a run ahead of it."""
        self._plan(signature, ())

    def infer_shapes(self, signature: Signature, given: Shapes) -> dict[str, tf.TensorShape]:
        with self._planning:
            self._mirror.catch_up()
            return infer_shapes(self._mirror, signature, given)

    def limit_steps(self, limit: StepLimit | None) -> None:
        """Keep every later loop from passing `limit`."""
        with self._planning:
            self._loops.limit = limit
            self._plans = {k: plan for k, plan in self._plans.items() if not isinstance(plan, Loop)}

    def start_partial_run(self, signature: Signature) -> str:
        with self._planning:
            self._admit(signature)
            return self._backend.start_partial_run(signature)

    def continue_partial_run(
        self, handle: str, feeds: Mapping[str, Any], fetches: Sequence[str]
    ) -> list[Any]:
        stream = self.device.current_stream()
        return stream.run(self._backend.continue_partial_run, handle, feeds, fetches)

    def close(self) -> None:
        self._plans = {}
        self._steps.close()
        self._backend.close()
        self.memory.release()

    def _admit(self, signature: Signature) -> list[tf.NodeDef]:
        """Give the nodes that a run needs, once the device has room for them."""
        self._mirror.catch_up()
        nodes = [self._mirror.nodes[name] for name in self._mirror.needed_by(signature)]
        self.memory.admit(signature, nodes)
        return nodes

    def _plan(self, signature: Signature, feeds: Sequence[Any]) -> Plan:
        with self._planning:
            if signature not in self._plans:
                plan = self._make_plan(signature)
                shapes = dict(zip(signature.feeds, map(np.shape, feeds), strict=False))
                self.memory.observe(signature, shapes)
                if len(self._plans) >= MAX_PLANS:
                    del self._plans[next(iter(self._plans))]
                self._plans[signature] = plan
            return self._plans[signature]

    def _make_plan(self, signature: Signature) -> Plan:
        nodes = self._admit(signature)
        loop_ops = sorted(node.name for node in nodes if is_loop_op(node))
        if loop_ops and self.options.iterations_per_loop > 1:
            return Loop(self._mirror, self._steps, signature, loop_ops[-1], self._loops)
        return self._steps.compile(signature)
