"""``tf.contrib.tfprof``, which became ``tf.profiler``."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterable
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.client.session import BaseSession

from npu_bridge.base.messages import must_be
from npu_bridge.compat import patches

SUBMODULES = {"model_analyzer": __name__}

_options = tf.profiler.ProfileOptionBuilder
_VIEWS = {
    "code": "profile_python",
    "graph": "profile_graph",
    "op": "profile_operations",
    "scope": "profile_name_scope",
}

FLOAT_OPS_OPTIONS = _options.float_operation()
TRAINABLE_VARS_PARAMS_STAT_OPTIONS = _options.trainable_variables_parameter()


def print_model_analysis(
    graph: tf.Graph,
    run_meta: tf.RunMetadata | None = None,
    op_log: Any = None,
    tfprof_cmd: str = "scope",
    tfprof_options: dict[str, Any] = TRAINABLE_VARS_PARAMS_STAT_OPTIONS,
) -> Any:
    return tf.profiler.profile(graph, run_meta, op_log, tfprof_cmd, tfprof_options)


class ProfileContext(contextlib.ExitStack):
    """Counts each ``Session.run`` inside it as a step, traces some, and writes ``profile_STEP``."""

    def __init__(
        self,
        profile_dir: str | None,
        trace_steps: Iterable[int] | None = None,
        dump_steps: Iterable[int] | None = None,
        enabled: bool = True,
        debug: bool = False,
    ) -> None:
        super().__init__()
        if enabled and not profile_dir:
            raise ValueError(must_be("profile_dir", "a folder", profile_dir))
        self._folder, self._enabled = profile_dir or "", enabled
        self._traced = set(range(11, 100, 5) if trace_steps is None else trace_steps)
        self._dumped = set([100] if dump_steps is None else dump_steps)
        self._wanted: list[tuple[str, Any, set[int]]] = []
        self._views: dict[str, dict[int, Any]] = {}
        self._profiler: Any = None
        self._step = 0

    @property
    def profiler(self) -> Any:
        if self._enabled and self._profiler is None:
            self._profiler = tf.profiler.Profiler(tf.get_default_graph())
        return self._profiler

    def add_auto_profiling(self, cmd: str, options: Any, profile_steps: Iterable[int]) -> None:
        if cmd not in _VIEWS:
            raise ValueError(must_be("cmd", f"one of {', '.join(_VIEWS)}", cmd))
        self._wanted.append((cmd, options, steps := set(profile_steps)))
        self._traced |= steps

    def get_profiles(self, cmd: str) -> dict[int, Any]:
        if cmd not in self._views:
            raise ValueError(must_be("cmd", f"one that has run: {sorted(self._views)}", cmd))
        return self._views[cmd]

    def trace_next_step(self) -> None:
        self._traced.add(self._step)

    def dump_next_step(self) -> None:
        self._dumped.add(self._step)

    def __enter__(self) -> ProfileContext:
        if self._enabled:
            self.enter_context(patches.wrapped(BaseSession, "run", self._run))
            self.callback(setattr, self, "_profiler", None)  # A process can have only one.
        return self

    def _run(
        self,
        run: Callable[..., Any],
        session: tf.Session,
        fetches: Any,
        feed_dict: Any = None,
        options: tf.RunOptions | None = None,
        run_metadata: tf.RunMetadata | None = None,
    ) -> Any:
        step, self._step = self._step, self._step + 1
        if step in self._traced:
            given, options = options, tf.RunOptions()
            options.MergeFrom(given or tf.RunOptions())
            options.trace_level = tf.RunOptions.FULL_TRACE
            run_metadata = run_metadata or tf.RunMetadata()
        result = run(session, fetches, feed_dict, options, run_metadata)
        if step in self._traced:
            self.profiler._graph = session.graph
            self.profiler.add_step(step, run_metadata)
        if step in self._dumped:
            os.makedirs(self._folder, exist_ok=True)
            self.profiler._write_profile(os.fsencode(f"{self._folder}/profile_{step}"))
        for cmd, view_options, steps in self._wanted:
            if step in steps:
                view = getattr(self.profiler, _VIEWS[cmd])(view_options)
                self._views.setdefault(cmd, {})[step] = view
        return result
