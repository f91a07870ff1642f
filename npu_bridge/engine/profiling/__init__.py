"""Profiling: times a session's steps, and traces the ops of the first ones."""

from npu_bridge.engine.profiling.profiler import Profiler, with_tracing

__all__ = ["Profiler", "with_tracing"]
